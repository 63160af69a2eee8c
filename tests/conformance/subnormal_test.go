package conformance

import (
	"slices"
	"testing"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// Nearly all of a real Q6_K matrix's scales may be subnormal halves. A device that flushed them would give zeros.
func TestSubnormalHalves(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		for typ, halfAt := range map[dtype.Type]int{dtype.F16: 0, dtype.Q80: 0, dtype.Q6K: 208} {
			s.inEachPhase(t, trial{build: building(func(m maker) []*graph.Value {
				w := m.matrix(typ, 256, vocabulary)
				for block := range slices.Chunk(w.Source.(graph.Memory).Data, typ.BlockBytes()) {
					block[halfAt+1] &= 0x83
				}
				return []*graph.Value{m.Embed(w), m.MatMul(m.rows(256), w)}
			})}, []int{35}, []int{1, 6}, []int{3, 4})
		}
		for _, cache := range []string{"", "q8_0"} {
			s.inEachPhase(t, trial{keys: cache, values: cache, build: building(func(m maker) []*graph.Value {
				scale := map[string]float32{"": 1e-5, "q8_0": 1e-3}[cache]
				stored := m.Store(m.Scale(m.rows(64), scale), m.Scale(m.rows(64), scale), graph.KVCache{Heads: 1, HeadSize: 64})
				return []*graph.Value{m.Attend(m.rows(64), stored, 0.125/scale)}
			})}, []int{11}, []int{1, 6}, []int{3, 4})
		}
	})
}

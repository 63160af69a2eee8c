package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/features/halfproduct"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// sampledOn lists the types that only the slow run tries on every simulated GPU, each with the one that always gets it, if any.
// A kernel takes about a second to build there.
var sampledOn = map[dtype.Type]string{
	dtype.IQ1M: "cuda", dtype.IQ3S: "hip", dtype.TQ10: "metal", dtype.NVFP4: "vulkan",
	dtype.IQ1S: "", dtype.IQ2XS: "", dtype.IQ2S: "", dtype.IQ3XXS: "", dtype.TQ20: "",
}

// sample leaves a test of a type to the slow run, unless it is this subject's turn.
func (s subject) sample(t *testing.T, typ dtype.Type) {
	t.Helper()
	if api, sampled := sampledOn[typ]; sampled && *hardware == "" && s.device.API != "cpu" && s.device.API != api {
		testenv.Slow(t)
	}
}

// Neighbouring rows lie far above and far below binary16's range, and are brought back to one size to be compared.
func TestHalfProductsOfMXFP4BeyondBinary16(t *testing.T) {
	const cols, rows = 96, 45
	doublings := func(row int) int { return []int{70, -90, 0}[row%rows%3] }
	onEachUnit(t, true, func(t *testing.T, s subject) {
		if *hardware == "" && s.device.API != "cuda" {
			testenv.Slow(t)
		}
		s.checkRounded(t, halfproduct.New(), trial{steps: []int{19}}, func(m maker) []*graph.Value {
			spread := func(shape ...int) *graph.Weight {
				w := m.matrix(dtype.MXFP4, shape...)
				for i, block := range slices.Collect(slices.Chunk(w.Source.(graph.Memory).Data, dtype.MXFP4.BlockBytes())) {
					block[0] += byte(doublings(i / (cols / 32)))
				}
				return w
			}
			x := m.rows(cols)
			sums, row := m.Concat(m.MatMul(x, spread(cols, rows)), m.ExpertMatMul(x, m.TopK(m.rows(3), 2), spread(cols, rows, 3))), -1
			back := m.filled(func() float32 { row++; return float32(math.Ldexp(1, -doublings(row))) }, sums.Width, 1)
			return []*graph.Value{m.Mul(sums, m.Periodic(back))}
		})
	})
}

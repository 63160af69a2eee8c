package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/features/halfproduct"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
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

// A GPU mends these as it loads them: a scale with a sign, the NaN among the scales, and a negative zero among the codes.
func TestEveryByteOfNVFP4(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		s.sample(t, dtype.NVFP4)
		s.check(t, trial{phase: graph.ExactPrefill, steps: []int{2}, build: building(func(m maker) []*graph.Value {
			w := m.matrix(dtype.NVFP4, 256*64, vocabulary)
			// Within a row, each place of a block takes each value.
			for i := range w.Source.(graph.Memory).Data {
				w.Source.(graph.Memory).Data[i] = byte(i/36 + i%36*7)
			}
			return []*graph.Value{m.Embed(w)}
		})})
	})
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

// Low-bit files give each matrix of a layer its own type. Those that are alike still share a launch.
func TestFusionsOfMixedLowBitTypesKeepEveryBit(t *testing.T) {
	const cols = 5 * 256
	build := building(func(m maker) (results []*graph.Value) {
		for _, types := range [][3]dtype.Type{{dtype.IQ2S, dtype.IQ2S, dtype.Q4K}, {dtype.IQ1S, dtype.IQ3S, dtype.IQ3S}, {dtype.NVFP4, dtype.NVFP4, dtype.NVFP4}, {dtype.MXFP4, dtype.MXFP4, dtype.TQ10}} {
			x := m.RMSNorm(m.rows(cols), m.gaussian(cols), 1e-5)
			for i, rows := range []int{256, 32, 21} {
				results = append(results, m.MatMul(x, m.matrix(types[i], cols, rows)))
			}
		}
		for _, types := range [][3]dtype.Type{{dtype.IQ1S, dtype.IQ1S, dtype.IQ3XXS}, {dtype.IQ2XS, dtype.IQ1M, dtype.TQ20}, {dtype.MXFP4, dtype.MXFP4, dtype.MXFP4}} {
			x, choices := m.rows(cols), m.TopK(m.rows(3), 2)
			expert := func(i int) *graph.Value { return m.ExpertMatMul(x, choices, m.matrix(types[i], cols, 256, 3)) }
			results = append(results, m.ExpertMatMul(m.Mul(m.GELU(expert(0)), expert(1)), choices, m.matrix(types[2], 256, 7, 3)))
		}
		return results
	})
	onEach(t, func(t *testing.T, s subject) {
		if *hardware == "" {
			testenv.Slow(t)
		}
		for phase, steps := range map[graph.Phase][]int{graph.FastPrefill: {9, 2}, graph.ExactPrefill: {1, 6}} {
			tr := trial{build: build, phase: phase, steps: steps}
			want := s.open(t, tr).run(t, steps, nil)
			tr.features = allFusions()
			modeltest.RequireSameBits(t, want, s.open(t, tr).run(t, steps, nil), phase)
		}
	})
}

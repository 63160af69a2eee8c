package conformance

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/amd"
	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/flashattention"
	"github.com/jacquard/jacquard/features/halfproduct"
	"github.com/jacquard/jacquard/features/tq4mmq"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/standin"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// halfTolerance is four roundings to binary16, each of at most 2^-11, all in one direction.
const halfTolerance = 4.0 / 2048

// rocm64 is the first runtime that loads RDNA 4's kernels.
const rocm64 = 60443482

// onEachUnit runs a test on the subjects that have a matrix unit, which is all but the CPU and a Mac's Radeon.
// Two more stand-ins have units of their own. Lavapipe takes seconds to compile each such kernel, so it may be left to the slow run.
func onEachUnit(t *testing.T, lavapipeIsSlow bool, test func(t *testing.T, s subject)) {
	onEach(t, func(t *testing.T, s subject) {
		err := gpu.CheckUnit(s.device)
		if err != nil && (*hardware != "" || s.device.API == "cpu" || s.device.Arch == "amdgpu_gfx906") {
			t.Skip(err)
		}
		require.NoError(t, err)
		if lavapipeIsSlow && *hardware == "" && s.device.API == "vulkan" {
			testenv.Slow(t)
		}
		test(t, s)
	})
	for chip, wave := range map[string]int{"gfx942": 64, "gfx1201": 32} {
		if *hardware == "" {
			t.Run(chip, func(t *testing.T) {
				testenv.Slow(t)
				test(t, probe(t, amd.New(standin.HIP(t, wave, standin.Options{Archs: []string{chip}, Version: rocm64})), 0))
			})
		}
	}
}

// roundingError is the worst token's distance under a trial's features from the portable kernels, which have only those that the CPU has.
func (s subject) roundingError(t *testing.T, f plugin.Feature, tr trial, results func(m maker) []*graph.Value) (worst float64) {
	t.Helper()
	tr.build, tr.phase, tr.features = building(results), graph.FastPrefill, []plugin.Feature{f}
	reference := portable(t)
	if tr.keys != "" { // the CPU rounds the query to eight bits for quantised keys, which would hide a tenfold error
		reference = s
	}
	plain := tr
	if !portable(t).hasKernels(f) {
		plain.features = nil
	}
	want, o := reference.open(t, plain).run(t, tr.steps, nil), s.open(t, tr)
	got, width := o.run(t, tr.steps, nil), o.graph.Logits.Width
	for at := 0; at < len(want); at += width {
		worst = max(worst, floattest.RelativeError(want[at:at+width], got[at:at+width]))
	}
	assert.Positive(t, o.executor.Calls()[f.Spec().Name])
	return worst
}

func (s subject) checkRounded(t *testing.T, f plugin.Feature, tr trial, results func(m maker) []*graph.Value) {
	t.Helper()
	worst := s.roundingError(t, f, tr, results)
	assert.Less(t, worst, halfTolerance)
	assert.Positive(t, worst, "nothing was rounded, so another kernel ran")
}

// productsOf has rows that end within a tile, and a row that ends within a stage or a chunk. 77 rows are no whole quads.
// One stack of experts shares its input, and one does not.
func productsOf(typ dtype.Type) func(m maker) []*graph.Value {
	cols := map[int]int{1: 75, 32: 224, 64: 192, 256: 512}[typ.BlockValues()]
	return func(m maker) []*graph.Value {
		x, choices := m.rows(cols), m.TopK(m.rows(3), 2)
		return []*graph.Value{
			m.MatMul(x, m.matrix(typ, cols, 77)), m.MatMul(x, m.matrix(typ, cols, 132)),
			m.ExpertMatMul(x, choices, m.matrix(typ, cols, 19, 3)), m.ExpertMatMul(m.rows(2*cols), choices, m.matrix(typ, cols, 37, 3)),
		}
	}
}

// Tokens end within a tile, an expert's fill more than one list, and the last step is too small for the unit.
func TestHalfProducts(t *testing.T) {
	onEachUnit(t, false, func(t *testing.T, s subject) {
		for _, typ := range dtype.All() {
			if typ == dtype.F32 || typ.Rotated() {
				continue
			}
			t.Run(typ.String(), func(t *testing.T) {
				// Each unit gets one type, and one unit gets all that it samples.
				s.sample(t, typ)
				if *hardware == "" && s.device.API != "cuda" && typ != dtype.Q4K {
					testenv.Slow(t)
				}
				s.checkRounded(t, halfproduct.New(), trial{steps: []int{107, 3}}, productsOf(typ))
			})
		}
	})
}

func TestIntegerProductsInHalves(t *testing.T) {
	onEachUnit(t, true, func(t *testing.T, s subject) {
		for _, bits := range []int{7, 8} {
			s.checkRounded(t, tq4mmq.New(), trial{steps: []int{75, 13}, params: plugin.Params{"variant": "halves", "centroid_bits": bits}}, productsOf(dtype.TQ41S))
		}
	})
}

func TestHalfProductsOfActivationsBeyondBinary16(t *testing.T) {
	onEachUnit(t, true, func(t *testing.T, s subject) {
		for _, size := range []float32{1e7, 1e-12} {
			s.checkRounded(t, halfproduct.New(), trial{steps: []int{9}}, func(m maker) []*graph.Value {
				x := m.Scale(m.rows(256), size)
				return []*graph.Value{m.MatMul(x, m.matrix(dtype.Q4K, 256, 40))}
			})
			s.checkRounded(t, halfproduct.New(), trial{steps: []int{9}}, func(m maker) []*graph.Value {
				return []*graph.Value{m.MatMul(m.Scale(m.rows(96), size), m.matrix(dtype.F16, 96, 40))}
			})
		}
	})
}

// The fusions have the same program write three results, apply an activation, multiply, or add a residual.
func TestHalfProductsWithinFusions(t *testing.T) {
	onEachUnit(t, true, func(t *testing.T, s subject) {
		tr := trial{build: tiny(t, "qwen3", dtype.Q40), phase: graph.FastPrefill, steps: []int{35}, features: []plugin.Feature{halfproduct.New()}}
		alone := s.open(t, tr)
		tr.features = append(tr.features, allFusions()...)
		fused := s.open(t, tr)
		modeltest.RequireSameBits(t, alone.run(t, tr.steps, nil), fused.run(t, tr.steps, nil))
		for _, kind := range []string{"half_product", "fuse_gate_up", "fuse_qkv", "fuse_residual"} {
			assert.Positive(t, fused.executor.Calls()[kind], kind)
		}
	})
}

// Steps begin and end within a block of rows, and the longest context passes a window's ring.
func TestFlashAttention(t *testing.T) {
	onEachUnit(t, false, func(t *testing.T, s subject) {
		for _, c := range []struct {
			heads, keyHeads, size, window int
			steps                         []int
		}{
			{6, 2, 64, 0, []int{21, 1, 70}},
			{2, 2, 128, 0, []int{67, 40}},
			{2, 1, 256, 5, []int{45, 2}},
			{1, 1, 64, 40, slices.Repeat([]int{67}, 5)},
			{16, 1, 18, 0, []int{19, 16}},
			{4, 1, 80, 0, []int{35}},
		} {
			t.Run(fmt.Sprint(c.size), func(t *testing.T) {
				if c.size > 64 && *hardware == "" && s.device.API == "vulkan" {
					testenv.Slow(t)
				}
				s.checkRounded(t, flashattention.New(), trial{steps: c.steps}, func(m maker) []*graph.Value {
					return []*graph.Value{lo.Ternary(c.window > 0, sinking, attending)(m, c.heads, c.keyHeads, c.size, c.window)}
				})
			})
		}
	})
}

// A turbo type pads a head of 80 to 128, and the others to 96. The plain kernel, which is the reference here, is held to the CPU's elsewhere.
func TestFlashAttentionOverEveryTypeOfCache(t *testing.T) {
	names := panel.CacheNames()
	onEachUnit(t, true, func(t *testing.T, s subject) {
		for i, keys := range names {
			values := names[(i+2)%len(names)]
			t.Run(keys+" and "+values, func(t *testing.T) {
				s.checkRounded(t, flashattention.New(), trial{keys: keys, values: values, steps: []int{37, 9}}, func(m maker) []*graph.Value {
					return []*graph.Value{sinking(m, 4, 2, 80, 0), sinking(m, 1, 1, 64, 7), attending(m, 2, 1, 256, 0)}
				})
			})
		}
	})
}

// A session that is taken back leaves rows in its cache beyond its end.
func TestFlashAttentionIgnoresRowsThatItDoesNotSee(t *testing.T) {
	onEachUnit(t, true, func(t *testing.T, s subject) {
		o := s.open(t, trial{phase: graph.FastPrefill, steps: []int{9, 30}, features: []plugin.Feature{flashattention.New()}, build: building(func(m maker) []*graph.Value {
			return []*graph.Value{attending(m, 1, 1, 64, 0)}
		})})
		want, sequence := o.run(t, []int{9}, nil), lo.Must(o.executor.NewSequence())
		spoil := func(r plugin.Row) { r.Elements[0] = float32(math.NaN()) }
		assert.NoError(t, o.executor.Run(t.Context(), plugin.Step{Spans: []plugin.Span{spanOf(sequence, 0, 30)}, Watch: spoil}))
		assert.NoError(t, o.executor.Run(t.Context(), plugin.Step{Spans: []plugin.Span{spanOf(sequence, sequence.Rewind(0), 9)}}))
		modeltest.RequireSameBits(t, want[8*64:], o.executor.Logits(8))
	})
}

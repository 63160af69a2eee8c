package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/flashattention"
	"github.com/jacquard/jacquard/features/halfproduct"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// halfTolerance is four roundings to binary16, each of at most 2^-11, all in one direction.
const halfTolerance = 4.0 / 2048

// onEachWith runs a test on the subjects that can run a feature, which must include CUDA's stand-in.
func onEachWith(t *testing.T, f plugin.Feature, test func(t *testing.T, s subject)) {
	onEach(t, func(t *testing.T, s subject) {
		err := f.Spec().Requires(s.device, nil, capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16"})
		if err != nil && (*hardware != "" || s.device.API != "cuda") {
			t.Skip(err)
		}
		assert.NoError(t, err)
		test(t, s)
	})
}

// checkRounded holds each token's results under a feature to those of the portable kernels without it.
func (s subject) checkRounded(t *testing.T, f plugin.Feature, tr trial, results func(m maker) []*graph.Value) {
	t.Helper()
	tr.build, tr.phase = building(results), graph.FastPrefill
	want := portable(t).open(t, tr).run(t, tr.steps, nil)
	tr.features = []plugin.Feature{f}
	o := s.open(t, tr)
	got, width := o.run(t, tr.steps, nil), o.graph.Logits.Width
	for at := 0; at < len(want); at += width {
		if !assert.Less(t, floattest.RelativeError(want[at:at+width], got[at:at+width]), halfTolerance, "token %d", at/width) {
			return
		}
	}
	assert.Positive(t, o.executor.Calls()[f.Spec().Name])
}

// Rows and tokens end within a tile, a row may end within a chunk, and 77 rows are no whole quads.
func TestHalfProducts(t *testing.T) {
	onEachWith(t, halfproduct.New(), func(t *testing.T, s subject) {
		for _, typ := range dtype.All() {
			if !typ.Quantized() || typ.Rotated() || typ == dtype.MXFP4 {
				continue
			}
			t.Run(typ.String(), func(t *testing.T) {
				cols := map[int]int{32: 224, 256: 512}[typ.BlockValues()]
				s.checkRounded(t, halfproduct.New(), trial{steps: []int{141, 3}}, func(m maker) []*graph.Value {
					x := m.rows(cols)
					return []*graph.Value{m.MatMul(x, m.matrix(typ, cols, 77)), m.MatMul(x, m.matrix(typ, cols, 132))}
				})
			})
		}
	})
}

func TestHalfProductsOfActivationsBeyondBinary16(t *testing.T) {
	onEachWith(t, halfproduct.New(), func(t *testing.T, s subject) {
		for _, size := range []float32{1e7, 1e-12} {
			s.checkRounded(t, halfproduct.New(), trial{steps: []int{9}}, func(m maker) []*graph.Value {
				return []*graph.Value{m.MatMul(m.Scale(m.rows(96), size), m.matrix(dtype.Q80, 96, 40))}
			})
		}
	})
}

// The fusions have the same program write three results, apply an activation, multiply, or add a residual.
func TestHalfProductsWithinFusions(t *testing.T) {
	onEachWith(t, halfproduct.New(), func(t *testing.T, s subject) {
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
	onEachWith(t, flashattention.New(), func(t *testing.T, s subject) {
		for _, c := range []struct {
			heads, keyHeads, size, window int
			steps                         []int
		}{
			{6, 2, 64, 0, []int{21, 1, 70}},
			{2, 2, 128, 0, []int{67, 40}},
			{2, 1, 256, 5, []int{45, 2}},
			{1, 1, 64, 40, slices.Repeat([]int{67}, 5)},
		} {
			s.checkRounded(t, flashattention.New(), trial{steps: c.steps}, func(m maker) []*graph.Value {
				return []*graph.Value{attending(m, c.heads, c.keyHeads, c.size, c.window)}
			})
		}
	})
}

// A session that is taken back leaves rows in its cache beyond its end.
func TestFlashAttentionIgnoresRowsThatItDoesNotSee(t *testing.T) {
	onEachWith(t, flashattention.New(), func(t *testing.T, s subject) {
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

package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/amd"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/fusions"
	"github.com/jacquard/jacquard/features/sparsev"
	"github.com/jacquard/jacquard/features/tq4mmq"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

// integerProducts has rows and tokens that end within a tile of any shape, and runs that end within a stage.
func integerProducts(params plugin.Params, steps ...int) trial {
	const cols = 7 * 32
	return trial{phase: graph.FastPrefill, steps: steps, features: []plugin.Feature{tq4mmq.New()}, params: params, build: building(func(m maker) []*graph.Value {
		x, choices := m.rows(cols), m.TopK(m.rows(3), 2)
		return []*graph.Value{
			m.MatMul(x, m.matrix(dtype.TQ41S, cols, 277)),
			m.ExpertMatMul(x, choices, m.matrix(dtype.TQ41S, cols, 19, 3)), m.ExpertMatMul(m.rows(2*cols), choices, m.matrix(dtype.TQ41S, cols, 5, 3)),
		}
	})}
}

// checkVariants checks every variant and shape that the device accepts, and returns those.
func (s subject) checkVariants(t *testing.T) (ran []string) {
	t.Helper()
	var first []float32
	for _, variant := range []string{"portable", "mfma", "wmma"} {
		for _, rows := range []int{64, 128, 256} {
			tr, name := integerProducts(plugin.Params{"variant": variant, "tile_rows": rows}, 53, 13), fmt.Sprint(variant, " ", rows)
			if tq4mmq.New().Spec().Accepts(s.device, tr.params) != nil {
				continue
			}
			if first == nil {
				s.check(t, tr)
				first = s.open(t, tr).run(t, tr.steps, nil)
			}
			o := s.open(t, tr)
			modeltest.RequireSameBits(t, first, o.run(t, tr.steps, nil), name)
			assert.EqualValues(t, 2, o.executor.Calls()["tq4_mmq"], name)
			assert.EqualValues(t, 4, o.executor.Calls()["tq4_mmq_experts"], name)
			ran = append(ran, name)
		}
	}
	return ran
}

func TestIntegerProducts(t *testing.T) {
	units := map[string]string{"gfx90a": "mfma", "gfx942": "mfma", "gfx1100": "wmma", "gfx1151": "wmma"}
	onEach(t, func(t *testing.T, s subject) {
		want := []string{"portable 64", "portable 128"}
		if unit := units[s.device.Arch]; unit != "" && s.device.API == "hip" {
			want = append(want, unit+" 64", unit+" 128", unit+" 256")
		}
		assert.Subset(t, s.checkVariants(t), want)
		// A GPU takes the smaller step through its vector kernel, which must round alike.
		for _, tokens := range []int{3, 13} {
			calls := s.check(t, integerProducts(plugin.Params{"min_batch": 2, "centroid_bits": 7}, tokens))
			assert.EqualValues(t, 1, calls["tq4_mmq"])
		}
	})
}

// The fusions have the same programs apply an activation, or add a residual, as they write.
func TestIntegerProductsWithinFusions(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		tr := trial{build: tiny(t, "gemma4-experts", dtype.TQ41S), phase: graph.FastPrefill, steps: []int{35}, features: []plugin.Feature{tq4mmq.New()}}
		alone := s.open(t, tr)
		for _, p := range fusions.New() {
			tr.features = append(tr.features, p.(plugin.Feature))
		}
		fused := s.open(t, tr)
		modeltest.RequireSameBits(t, alone.run(t, tr.steps, nil), fused.run(t, tr.steps, nil))
		for _, kind := range []string{"tq4_mmq", "tq4_mmq_experts", "fuse_gate_up", "fuse_qkv"} {
			assert.Positive(t, fused.executor.Calls()[kind], kind)
		}
	})
}

// Its instruction is not that of CDNA 2.
func TestIntegerProductsOnCDNA3(t *testing.T) {
	if *hardware != "" {
		t.Skip("this is for a stand-in")
	}
	s := probe(t, amd.New(standin.HIP(t, 64, standin.Options{Archs: []string{"gfx942"}})), 0)
	assert.Contains(t, s.checkVariants(t), "mfma 256")
}

// sparse keeps its keys in binary16. The CPU rounds a query for quantised ones, which would tip rows across the threshold.
func sparse(feature int, values string, results func(m maker) []*graph.Value) trial {
	return trial{
		build: building(results), phase: graph.ExactPrefill, keys: "f16", values: values,
		features: []plugin.Feature{sparsev.New()[feature].(plugin.Feature)},
		params:   plugin.Params{"threshold": 0.3, "tau": 0.4, "sink": 2, "recent": 3},
	}
}

// checkSkips also requires that as many rows are skipped as on the CPU. It returns the logits.
func (s subject) checkSkips(t *testing.T, tr trial) []float32 {
	t.Helper()
	assert.Positive(t, s.check(t, tr)[tr.features[0].Spec().Name])
	reference, o := portable(t).open(t, tr), s.open(t, tr)
	reference.run(t, tr.steps, nil)
	logits := o.run(t, tr.steps, nil)
	want, got := reference.executor.Counters(), o.executor.Counters()
	assert.Equal(t, want["v_rows_seen"], got["v_rows_seen"])
	assert.Positive(t, got["v_rows_skipped"])
	// Scores differ in their sixth digit, so about one row in a million lies on the other side.
	assert.InDelta(t, want["v_rows_skipped"], got["v_rows_skipped"], 1)
	return logits
}

// A key head has more query heads than a work group takes, or so few that it takes several tokens.
func oddHeads(m maker) []*graph.Value {
	return []*graph.Value{attending(m, 11, 1, 6, 0), attending(m, 6, 2, 80, 9)}
}

func TestSparseV(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		for feature, values := range []string{"q8_0", "turbo3"} {
			tr := sparse(feature, values, oddHeads)
			tr.steps = []int{1, 13, 7}
			logits := s.checkSkips(t, tr)
			tr.phase, tr.steps = graph.Decode, slices.Repeat([]int{1}, 21)
			modeltest.RequireSameBits(t, logits, s.open(t, tr).run(t, tr.steps, nil), "decode")
		}
	})
}

// inAnyPhase lets a feature into fast prefill, where a GPU does not split attention.
type inAnyPhase struct{ plugin.Feature }

func (f inAnyPhase) Spec() plugin.Spec {
	spec := f.Feature.Spec()
	spec.Phases |= graph.FastPrefill
	return spec
}

// The context passes a tile of rows and a window's ring, so a row's peak may lie in another tile.
func TestSparseVAtDepth(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		tr := sparse(1, "q4_0", func(m maker) []*graph.Value {
			return []*graph.Value{attending(m, 2, 1, 18, 0), attending(m, 1, 1, 6, 40)}
		})
		tr.steps = slices.Repeat([]int{59}, 5)
		s.checkSkips(t, tr)
		// One group takes both tiles in turn, as it otherwise does only past 8,192 positions.
		tr.phase, tr.features = graph.FastPrefill, []plugin.Feature{inAnyPhase{tr.features[0]}}
		s.checkSkips(t, tr)
	})
}

// With so long a context a GPU holds the scores of only two tokens at once.
func TestSparseVInRounds(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		tr := sparse(0, "q8_0", func(m maker) []*graph.Value { return []*graph.Value{attending(m, 24, 1, 6, 0)} })
		tr.params, tr.steps = plugin.Params{"threshold": 0.95}, []int{5, 4}
		config := s.config(t, tr)
		config.Run.Context = 1 << 17
		executor, err := s.backend.Open(t.Context(), config)
		require.NoError(t, err)
		defer func() { assert.NoError(t, executor.Close()) }()
		long := &opened{tr, config.Graphs[0], executor}
		modeltest.RequireSameBits(t, s.open(t, tr).run(t, tr.steps, nil), long.run(t, tr.steps, nil))
	})
}

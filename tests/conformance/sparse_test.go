package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/sparsev"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// sparse keeps its keys in binary16. The CPU rounds a query for quantised ones, which would tip rows across the threshold.
func sparse(feature int, values string, results func(m maker) []*graph.Value) trial {
	return trial{
		build: building(results), phase: graph.ExactPrefill, keys: "f16", values: values,
		features: []plugin.Feature{sparsev.New()[feature].(plugin.Feature)},
		params:   plugin.Params{"threshold": 0.3, "tau": 0.4, "spread": 1, "sink": 2, "recent": 3},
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
	return []*graph.Value{sinking(m, 11, 1, 6, 0), attending(m, 6, 2, 80, 9), latent(m, 2, 40, 32)}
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
		tr.features = append(tr.features, sparsev.New()[0].(plugin.Feature)) // for the window
		tr.steps = slices.Repeat([]int{59}, 5)
		s.checkSkips(t, tr)
		// One group takes both tiles in turn, as it otherwise does only past 8,192 positions.
		tr.phase, tr.features = graph.FastPrefill, []plugin.Feature{inAnyPhase{tr.features[0]}, inAnyPhase{tr.features[1]}}
		s.checkSkips(t, tr)
	})
}

// With so long a context a GPU holds the scores of only two tokens at once.
func TestSparseVInRounds(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		tr := sparse(1, "q8_0", func(m maker) []*graph.Value { return []*graph.Value{attending(m, 24, 1, 6, 0)} })
		tr.params, tr.steps = plugin.Params{"tau": 5.0, "spread": 1, "sink": 0, "recent": 0}, []int{5, 4} // so that no row is certain
		config := s.config(t, tr)
		config.Run.Context = 1 << 17
		executor, err := s.backend.Open(t.Context(), config)
		require.NoError(t, err)
		defer func() { assert.NoError(t, executor.Close()) }()
		long := &opened{tr, config.Graphs[0], executor}
		modeltest.RequireSameBits(t, s.open(t, tr).run(t, tr.steps, nil), long.run(t, tr.steps, nil))
	})
}

// sampledAttention is sparse_v_tau as docs/features.md words it, in float64, for one key head and the last token.
func sampledAttention(queries, keys, values [][]float32, scale, tau, spread float64, sink, recent int) (result []float32) {
	chances, weights := make([]float64, len(keys)), make([][]float64, len(queries))
	for head, q := range queries {
		weights[head] = lo.Map(keys, func(k []float32, _ int) float64 {
			return math.Exp(scale * lo.Sum(lo.ZipBy2(q, k, func(a, b float32) float64 { return float64(a) * float64(b) })))
		})
		peak := min(slices.Max(weights[head]), lo.Sum(weights[head])/spread)
		for row, weight := range weights[head] {
			chances[row] = max(chances[row], min(1, weight/peak/tau))
			if row < sink || row >= len(keys)-recent {
				chances[row] = 1
			}
		}
	}
	for _, own := range weights {
		var tail, sample float64
		sum, certain, sampled := 0.5, make([]float64, len(values[0])), make([]float64, len(values[0]))
		for row, chance := range chances {
			into, weight := certain, own[row]
			if chance < 1 {
				tail, sum = tail+weight, sum+chance
				if sum < 1 {
					continue
				}
				into, weight, sum = sampled, weight/chance, sum-1
				sample += weight
			}
			for i, v := range values[row] {
				into[i] += weight * float64(v)
			}
		}
		for i := range certain {
			result = append(result, float32((certain[i]+sampled[i]*tail/sample)/lo.Sum(own)))
		}
	}
	return result
}

// cached is a row as a cache of that type gives it back.
func cached(t dtype.Type, row []float32) []float32 {
	stored, back := make([]byte, t.Bytes(len(row))), make([]float32, len(row))
	quant.Encode(t, stored, row)
	quant.Decode(t, back, stored)
	return back
}

// The context has three tiles, and a key head has more query heads than a work group takes.
func TestTheTailIsSampledAsDocumented(t *testing.T) {
	const heads, size, checked, scale = 9, 32, 3, 0.25
	onEach(t, func(t *testing.T, s subject) {
		var q, k, v, attended *graph.Value
		tr := sparse(1, "q8_0", func(m maker) []*graph.Value {
			q, k, v = m.rows(heads*size), m.rows(size), m.rows(size)
			attended = m.Attend(q, m.Store(k, v, graph.KVCache{Heads: 1, HeadSize: size}), scale)
			return []*graph.Value{attended}
		})
		tr.steps, tr.params["tau"], tr.params["spread"] = []int{530, 1, 1, 1}, 0.9, 20
		o, rows := s.open(t, tr), map[*graph.Value][][]float32{}
		o.run(t, tr.steps, func(r plugin.Row) { rows[r.Value] = append(rows[r.Value], slices.Clone(r.Elements)) })
		keys := lo.Map(rows[k], func(row []float32, _ int) []float32 { return cached(dtype.F16, row) })
		values := lo.Map(rows[v], func(row []float32, _ int) []float32 { return cached(dtype.Q80, row) })
		for end := len(keys) - checked; end <= len(keys); end++ {
			want := sampledAttention(lo.Chunk(rows[q][end-1], size), keys[:end], values[:end], scale, 0.9, 20, 2, 3)
			// Float32 sums of hundreds of terms. One other row in the sample would make it 1e-2.
			assert.Less(t, floattest.RelativeError(want, rows[attended][end-1]), 1e-5, end)
		}
		counters := o.executor.Counters()
		assert.Greater(t, 3*counters["v_rows_skipped"], counters["v_rows_seen"], "there is a tail to sample")
	})
}

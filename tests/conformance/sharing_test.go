package conformance

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/flashattention"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// A mix has, for each step, how many tokens each sequence brings. With 0 it sits the step out.
type mix [][]int

// eightReplies are at different positions when they meet, and the last step lacks some.
func eightReplies() mix {
	return mix{{1, 0, 1, 0, 0, 1, 0, 0}, {1, 0, 0, 1, 0, 1, 0, 0}, {1, 1, 1, 0, 0, 1, 0, 0}, {1, 1, 1, 1, 1, 1, 1, 1}, {0, 1, 1, 1, 0, 1, 0, 1}}
}

// promptsAndReplies has spans that start within any work group's tokens, and within blocks and on their last positions.
func promptsAndReplies() mix { return mix{{3, 0, 6}, {1, 9, 1}, {2, 1, 5}} }

// sized gives a trial room for the mix.
func (m mix) sized(tr trial) trial {
	tr.steps = []int{1}
	for _, step := range m {
		tokens := 0
		for _, each := range step {
			tokens += each
		}
		tr.steps = append(tr.steps, tokens)
	}
	return tr
}

// play returns the logits in the order of the mix. Each sequence has tokens of its own, and a span of several wants only some outputs.
// Unless they go together, each span has a step to itself.
func (o *opened) play(t *testing.T, m mix, together bool, watch func(plugin.Row)) (logits []float32) {
	t.Helper()
	random, next := rand.New(rand.NewPCG(3, 3)), make([]plugin.Span, len(m[0]))
	for i := range next {
		next[i].Sequence = o.sequence(t)
	}
	for _, step := range m {
		var spans []plugin.Span
		for i, tokens := range step {
			span := next[i]
			for range tokens {
				span.Tokens = append(span.Tokens, random.Int32N(vocabulary))
			}
			span.Outputs = (tokens + 1) / 2
			next[i].Position += tokens
			if tokens > 0 {
				spans = append(spans, span)
			}
		}
		size := 1
		if together {
			size = len(spans)
		}
		for some := range slices.Chunk(spans, size) {
			logits = append(logits, o.watched(t, watch, some...)...)
		}
	}
	return logits
}

// checkSharing requires that the spans of a mix have the bits together that they have alone.
func (s subject) checkSharing(t *testing.T, tr trial, m mix) {
	t.Helper()
	o := s.open(t, m.sized(tr))
	modeltest.RequireSameBits(t, o.play(t, m, false, nil), o.play(t, m, true, nil), tr.phase)
}

// Between them the models have windows, a cache that layers share, experts, carried states, and compressed rows that are selected.
func TestARowsBitsDoNotDependOnItsNeighbours(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		for name, typ := range map[string]dtype.Type{"gemma4-experts": dtype.Q40, "qwen35": dtype.Q80, "deepseek4": dtype.F16} {
			t.Run(name, func(t *testing.T) {
				s.checkSharing(t, trial{build: tiny(t, name, typ), phase: graph.Decode, features: allFusions()}, eightReplies())
				s.checkSharing(t, trial{build: tiny(t, name, typ), phase: graph.ExactPrefill, features: allFusions()}, promptsAndReplies())
			})
		}
	})
}

func TestThePlainGraphsStatesAreKeptApartInAnyPhase(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		for _, phase := range []graph.Phase{graph.Decode, graph.ExactPrefill, graph.FastPrefill} {
			s.checkSharing(t, trial{build: building(stateful), phase: phase}, promptsAndReplies())
		}
	})
}

// The gate and the other matrix are staged once for a lone row, and in pieces for eight. The ninth row has a work group of its own.
func TestLongRowsShareAProduct(t *testing.T) {
	const cols = 9 * 256
	onEach(t, func(t *testing.T, s subject) {
		s.checkSharing(t, trial{phase: graph.Decode, features: allFusions(), build: building(func(m maker) (results []*graph.Value) {
			for _, typ := range []dtype.Type{dtype.Q4K, dtype.Q40, dtype.F16} {
				x := m.rows(cols)
				results = append(results, m.Mul(m.SiLU(m.MatMul(x, m.matrix(typ, cols, 32))), m.MatMul(x, m.matrix(typ, cols, 32))))
			}
			return results
		})}, mix{{1, 1, 1, 1, 1, 1, 1, 1, 1}, {1, 1, 1}, {1, 1, 1, 1, 1}})
	})
}

// Each expert has more rows than a work group takes, and the step has more than the 256 that one looks through.
func TestRowsWithOneExpertShareItsProduct(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		tr := trial{phase: graph.ExactPrefill, steps: []int{1, 90}, features: allFusions(), build: building(func(m maker) []*graph.Value {
			x, choices := m.rows(32), m.TopK(m.rows(5), 3)
			expert := func() *graph.Value { return m.ExpertMatMul(x, choices, m.matrix(dtype.Q40, 32, 32, 5)) }
			return []*graph.Value{m.ExpertMatMul(m.Mul(m.SiLU(expert()), expert()), choices, m.matrix(dtype.Q80, 32, 7, 5))}
		})}
		o := s.open(t, tr)
		modeltest.RequireSameBits(t, o.run(t, slices.Repeat([]int{1}, 90), nil), o.run(t, []int{90}, nil))
	})
}

// With the long context a GPU holds the scores of four tokens at once, so spans start within rounds and go on past them.
func TestSparseVKeepsSequencesApart(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		m := promptsAndReplies()
		s.checkSharing(t, sparse(0, "q8_0", oddHeads), m)

		tr := m.sized(sparse(1, "q8_0", func(m maker) []*graph.Value { return []*graph.Value{attending(m, 4, 1, 6, 0)} }))
		config := s.config(t, tr)
		config.Run.Context = 1 << 19
		executor, err := s.backend.Open(t.Context(), config)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, executor.Close()) })
		long := &opened{tr, config.Graphs[0], executor}
		modeltest.RequireSameBits(t, s.open(t, tr).play(t, m, false, nil), long.play(t, m, true, nil))
	})
}

// Spans start within a warp's tokens, and one is longer than a work group's.
func TestFlashAttentionKeepsSequencesApart(t *testing.T) {
	onEachUnit(t, true, func(t *testing.T, s subject) {
		s.checkSharing(t, trial{phase: graph.FastPrefill, features: []plugin.Feature{flashattention.New()}, build: building(func(m maker) []*graph.Value {
			return []*graph.Value{attending(m, 2, 1, 64, 0), attending(m, 1, 1, 64, 5)}
		})}, mix{{5, 11, 0, 20}, {1, 70, 1, 3}})
	})
}

// A GPU's tiled products take the short spans too, so the bits are not those that they have alone.
func TestPromptsShareFastPrefill(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		for _, name := range []string{"qwen35moe", "deepseek4"} {
			m := promptsAndReplies()
			tr := m.sized(trial{build: tiny(t, name, dtype.F16), phase: graph.FastPrefill})
			// As for a lone sequence.
			assert.Less(t, floattest.RelativeError(portable(t).open(t, tr).play(t, m, false, nil), s.open(t, tr).play(t, m, true, nil)), 1.0/2048, name)
		}
	})
}

func TestAWatcherIsShownEachSpansRowsInOrder(t *testing.T) {
	onEach(t, func(t *testing.T, s subject) {
		m := promptsAndReplies()
		shown := func(s subject) (rows [][2]int) {
			o := s.open(t, m.sized(trial{build: building(stateful), phase: graph.ExactPrefill}))
			names := o.results()
			logits := o.play(t, m, true, func(r plugin.Row) { rows = append(rows, [2]int{names[r.Value].node, r.Position}) })
			modeltest.RequireSameBits(t, o.play(t, m, true, nil), logits)
			return rows
		}
		require.Equal(t, shown(portable(t)), shown(s))
	})
}

// turnedAttention is what fuse_heads takes whole in decode.
func turnedAttention(m maker, heads, keyHeads, size, window int) *graph.Value {
	angles := m.Angles(graph.Angles{Frequencies: []float32{1, 0.3, 0.1}, Magnitude: 1, Pairing: graph.Halves})
	prepared := func(count int) *graph.Value {
		return m.RoPE(m.RMSNorm(m.rows(count*size), m.gaussian(size), 1e-5), angles, size)
	}
	stored := m.Store(prepared(keyHeads), m.rows(keyHeads*size), graph.KVCache{Heads: keyHeads, HeadSize: size, Window: window})
	return m.Attend(prepared(heads), stored, 0.1)
}

// The long sequence passes into a second tile of rows, and round a window's ring. Eleven heads are more than a work group takes.
func TestAttentionThatStoresItsOwnHeadsKeepsEveryBit(t *testing.T) {
	names := panel.CacheNames()
	onEach(t, func(t *testing.T, s subject) {
		check := func(tr trial, m mix, results func(m maker) []*graph.Value) {
			tr.phase, tr.build = graph.Decode, building(results)
			want := s.open(t, m.sized(tr)).play(t, m, true, nil)
			tr.features = allFusions()
			fused := s.open(t, m.sized(tr))
			modeltest.RequireSameBits(t, want, fused.play(t, m, true, nil), tr.keys)
			if s.device.API != "cpu" {
				assert.Zero(t, fused.executor.Calls()["attend"])
			}
		}
		for i, keys := range names {
			check(trial{keys: keys, values: names[(i+1)%len(names)]}, mix{{2, 0}, {1, 1}, {1, 1}}, func(m maker) []*graph.Value {
				return []*graph.Value{turnedAttention(m, 6, 2, 80, 0), turnedAttention(m, 11, 1, 8, 0)}
			})
		}
		check(trial{}, slices.Concat(slices.Repeat(mix{{51, 0}}, 5), slices.Repeat(mix{{1, 1}}, 3)), func(m maker) []*graph.Value {
			return []*graph.Value{turnedAttention(m, 1, 1, 8, 0), turnedAttention(m, 1, 1, 8, 40)}
		})
	})
}

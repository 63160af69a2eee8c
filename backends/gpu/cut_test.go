package gpu_test

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/flashattention"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// attended is how many tokens each submission took through attention.
func (d *tally) attended() (each []int) {
	for _, commands := range d.ran {
		tokens := 0
		for _, c := range commands {
			if nameOf(c) == "attend" {
				tokens += c.Groups[1] * paramOf(c, "tokens_together")
			}
		}
		if tokens > 0 {
			each = append(each, tokens)
		}
	}
	return each
}

// The layer is that of an 8B model.
func TestNoSubmissionOutlastsAWatchdogAt128kTokens(t *testing.T) {
	const heads, keyHeads, size, batch, context = 32, 8, 128, 512, 128 << 10
	g, d := graph.New(graph.FastPrefill, batch), &tally{}
	keys, queries := g.Apply(graph.Given{}, graph.Value{Width: keyHeads * size}), []*graph.Value{}
	for range heads / keyHeads {
		queries = append(queries, keys)
	}
	stored := g.Store(keys, keys, graph.KVCache{Heads: keyHeads, HeadSize: size})
	require.NoError(t, g.Finish(g.KeepOutputs(g.Attend(g.Concat(queries...), stored, 1))))
	executor, err := gpu.New(d).Open(t.Context(), plugin.Config{
		Graphs: []*graph.Graph{g}, Outputs: 1, Logger: slog.New(slog.DiscardHandler),
		Run: capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Batch: batch, Context: context},
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, executor.Close()) }()
	s, err := executor.NewSequence()
	require.NoError(t, err)

	span := plugin.Span{Sequence: s, Tokens: make([]int32, batch), Given: make([]float32, batch*keyHeads*size)}
	for ; span.Position < context; span.Position += batch {
		step, end := plugin.Step{Spans: []plugin.Span{span}}, span.Position+batch
		if end == context {
			step.Watch = func(plugin.Row) {} // as doctor does
		}
		d.ran = nil
		require.NoError(t, executor.Run(t.Context(), step))
		total := 0
		for _, tokens := range d.attended() {
			require.LessOrEqual(t, int64(tokens)*2*heads*size*int64(end), int64(35e9), "multiplications in a submission, at %d", end)
			total += tokens
		}
		require.Equal(t, batch, total)
		if end <= 8<<10 {
			require.Len(t, d.attended(), 1, "a shallow step is not cut for the sake of a long context")
		}
	}
}

// Cuts fall within spans and between them. Forty replies are cut in the launch that also stores their heads.
func TestAStepOfSeveralSequencesKeepsItsBitsWhenCut(t *testing.T) {
	for phase, lengths := range map[graph.Phase][]int{
		graph.ExactPrefill: {3, 1, 33, 27, 1, 6}, graph.FastPrefill: {3, 1, 37, 30}, graph.Decode: slices.Repeat([]int{1}, 40),
	} {
		run := func(budget int) (logits []float32) {
			executor, _ := openTiny(t, vulkan.New(testenv.Vulkan(t)), "qwen3", phase, 71, flashattention.New())
			gpu.SetBudget(executor, budget)
			spans := newSpans(t, executor, lengths...)
			for range 2 {
				require.NoError(t, executor.Run(t.Context(), plugin.Step{Spans: spans}))
				for i := range spans {
					logits = append(logits, executor.Logits(i)...)
					spans[i].Position += lengths[i]
				}
			}
			assert.Equal(t, phase == graph.FastPrefill, executor.Calls()["flash_attention"] > 0)
			return logits
		}
		modeltest.RequireSameBits(t, run(1<<30), run(1), phase)
	}
}

// A token there sees keys on both sides of its part.
func TestAttentionWithinSpansKeepsItsBitsWhenCut(t *testing.T) {
	const width, tokens = 64, 71
	run := func(budget int) (rows []float32) {
		g := graph.New(graph.FastPrefill, tokens)
		x := g.Given(width)
		attended := g.Apply(graph.AttendSpan{HeadSize: width / 2, Back: graph.Everywhere, Ahead: graph.Everywhere, Scale: 1}, *x, x, x, x)
		require.NoError(t, g.Finish(g.KeepOutputs(attended)))
		backend := vulkan.New(testenv.Vulkan(t))
		devices, err := backend.Probe()
		require.NoError(t, err)
		executor, err := backend.Open(t.Context(), plugin.Config{
			Device: devices[0], Graphs: []*graph.Graph{g}, Outputs: tokens, Logger: slog.New(slog.DiscardHandler),
			Run: capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Batch: tokens, Context: tokens},
		})
		require.NoError(t, err)
		defer func() { assert.NoError(t, executor.Close()) }()
		gpu.SetBudget(executor, budget)
		spans := newSpans(t, executor, 3, 1, 37, 30)
		for i := range spans {
			spans[i].Outputs, spans[i].Given = len(spans[i].Tokens), make([]float32, len(spans[i].Tokens)*width)
			for j := range spans[i].Given {
				spans[i].Given[j] = float32((i+j*j)%101) / 101
			}
		}
		require.NoError(t, executor.Run(t.Context(), plugin.Step{Spans: spans}))
		for i := range tokens {
			rows = append(rows, executor.Logits(i)...)
		}
		return rows
	}
	modeltest.RequireSameBits(t, run(1<<30), run(1))
}

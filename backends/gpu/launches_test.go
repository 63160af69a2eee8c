package gpu_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/fusions"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// The fusions are on by default. Qwen3 normalises its heads too, in the same launches.
func TestADenseLayerDecodesInEightLaunches(t *testing.T) {
	layer := []string{
		"norm_quantize", "product_vector_Q4_0", "attend_heads", "merge", "product_vector_Q4_0",
		"norm_quantize", "product_vector_Q4_0", "product_vector_Q4_0",
	}
	for _, model := range []string{"llama-wide", "qwen3"} {
		s := newSpy(t)
		_, session := modeltest.Open(t, testmodel.GGUF(t, model, dtype.Q40), s.options()...)
		modeltest.Decoded(t, session, modeltest.Tokens(2, 1), 1)
		assert.Equal(t, layer, s.launched[1:][:len(layer)], "%s, after its embedding", model)
	}
}

// In files such as Q4_K_M, many layers keep V in a wider type than Q and K.
func TestALayerWithAWiderVDecodesInEightLaunches(t *testing.T) {
	for _, types := range [][2]dtype.Type{
		{dtype.Q4K, dtype.Q6K}, {dtype.Q5K, dtype.Q6K}, {dtype.Q4K, dtype.Q5K}, {dtype.Q3K, dtype.Q4K}, {dtype.Q3K, dtype.Q5K},
		{dtype.Q50, dtype.Q80}, {dtype.Q51, dtype.Q80},
	} {
		file, err := testmodel.File("llama-wide", dtype.Q40)
		require.NoError(t, err)
		for _, w := range file.Weights {
			if w.Type.Quantized() {
				w.Type = types[0]
				if strings.Contains(w.Name, "attn_v") {
					w.Type = types[1]
				}
				w.Source = graph.Memory{Data: make([]byte, w.Rows()*w.RowBytes()), RowBytes: w.RowBytes()}
			}
		}
		d := &tally{}
		executor, _ := openFile(t, gpu.New(d), file, graph.Decode, 8)
		product := "product_vector_" + types[0].String()
		layer := []string{"norm_quantize", product + "_and_" + types[1].String(), "attend_heads", "merge", product, "norm_quantize", product, product}
		assert.Equal(t, layer, namesOf(d.step(t, executor, newSpans(t, executor, 1, 1, 1)))[1:][:len(layer)])
	}
}

// Low-bit files give nearly each matrix its own type. Neighbours that are alike share a launch.
func TestALayerOfMixedTypesTakesALaunchForEachType(t *testing.T) {
	for launches, types := range map[int][5]dtype.Type{
		8:  {dtype.IQ2XXS, dtype.IQ2XXS, dtype.IQ2XXS, dtype.IQ1S, dtype.IQ1S},
		9:  {dtype.IQ2S, dtype.IQ2S, dtype.Q4K, dtype.IQ3XXS, dtype.IQ3XXS},
		12: {dtype.IQ2XS, dtype.IQ3S, dtype.Q4K, dtype.IQ1M, dtype.IQ2S},
	} {
		file, err := testmodel.File("llama-wide", dtype.Q40)
		require.NoError(t, err)
		for _, w := range file.Weights {
			if i := slices.IndexFunc([]string{"attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"}, func(role string) bool { return strings.HasSuffix(w.Name, role+".weight") }); i >= 0 {
				w.Type = types[i]
				w.Source = graph.Memory{Data: make([]byte, w.Rows()*w.RowBytes()), RowBytes: w.RowBytes()}
			}
		}
		d := &tally{}
		executor, _ := openFile(t, gpu.New(d), file, graph.Decode, 8)
		names := namesOf(d.step(t, executor, newSpans(t, executor, 1)))
		// A layer is as long as from one attention to the next.
		after := names[slices.Index(names, "attend_heads")+1:]
		assert.Equal(t, launches, slices.Index(after, "attend_heads")+1, "%v: %v", types, names)
	}
}

// openTiny opens a random model with every fusion. It also returns the matrices that the plain graph multiplies by.
func openTiny(t *testing.T, backend plugin.Backend, name string, phase graph.Phase, batch int, first ...plugin.Plugin) (plugin.Executor, []*graph.Weight) {
	t.Helper()
	file, err := testmodel.File(name, dtype.Q40)
	require.NoError(t, err)
	return openFile(t, backend, file, phase, batch, first...)
}

// openFile has the fusions, after any features that come first.
func openFile(t *testing.T, backend plugin.Backend, file *plugin.File, phase graph.Phase, batch int, first ...plugin.Plugin) (_ plugin.Executor, matrices []*graph.Weight) {
	t.Helper()
	architecture, _ := file.Metadata.String("general.architecture")
	network, err := testmodel.Architecture(architecture).Load(file)
	require.NoError(t, err)
	g := graph.New(phase, 1)
	require.NoError(t, g.Finish(network.Build(g)))
	for _, n := range g.Nodes {
		if op, ok := n.Op.(graph.MatMul); ok {
			matrices = append(matrices, op.Matrix)
		}
	}
	config := plugin.Config{
		Graphs: []*graph.Graph{g}, Outputs: batch, Logger: slog.New(slog.DiscardHandler),
		Run: capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Batch: batch, Context: 128},
	}
	for _, p := range append(first, fusions.New()...) {
		f := p.(plugin.Feature)
		if spec := f.Spec(); spec.Phases&phase != 0 {
			_, err := g.Rewrite(func() { f.Rewrite(g, spec.Params) })
			require.NoError(t, err)
			config.Kernels = append(config.Kernels, lo.Filter(spec.Kernels, func(k plugin.Kernel, _ int) bool { return k.Backend() == backend.Name() })...)
		}
	}
	executor, err := backend.Open(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, executor.Close()) })
	return executor, matrices
}

// newSpans starts a sequence for each length.
func newSpans(t *testing.T, executor plugin.Executor, lengths ...int) (spans []plugin.Span) {
	t.Helper()
	for i, length := range lengths {
		s, err := executor.NewSequence()
		require.NoError(t, err)
		spans = append(spans, plugin.Span{Sequence: s, Tokens: modeltest.Tokens(length, uint64(i)), Outputs: 1})
	}
	return spans
}

// step runs the spans, moves them on, and returns the launches of the step's one submission.
func (d *tally) step(t *testing.T, executor plugin.Executor, spans []plugin.Span) []driver.Command {
	t.Helper()
	require.NoError(t, executor.Run(t.Context(), plugin.Step{Spans: spans}))
	for i := range spans {
		spans[i].Position += len(spans[i].Tokens)
	}
	// Before it, there may be copies for a pool of pages to grow.
	submissions := lo.Filter(d.ran, func(launches []driver.Command, _ int) bool { return len(launches) > 0 })
	d.ran = nil
	require.Len(t, submissions, 1)
	return submissions[0]
}

func namesOf(launches []driver.Command) []string {
	return lo.Map(launches, func(c driver.Command, _ int) string { return nameOf(c) })
}

// The kernels of experts, carried states and compressed rows take all the sequences at once too.
func TestEightSequencesTakeTheLaunchesOfOneAndOneWait(t *testing.T) {
	for _, model := range []string{"llama-wide", "gemma4-experts", "qwen35moe", "deepseek4"} {
		d := &tally{}
		executor, _ := openTiny(t, gpu.New(d), model, graph.Decode, 8)
		spans := newSpans(t, executor, slices.Repeat([]int{1}, 8)...)
		assert.Equal(t, namesOf(d.step(t, executor, spans[:1])), namesOf(d.step(t, executor, spans)), model)

		d.step(t, executor, spans)
		require.NoError(t, executor.Run(t.Context(), plugin.Step{Spans: spans}))
		assert.Len(t, d.ran, 1, "%s: waits", model)
	}
}

// A work group of the vector product reads one panel, or one of each of two matrices. The model's matrices are whole panels.
func TestAStepOfUpToEightRowsReadsEachWeightOnce(t *testing.T) {
	d := &tally{}
	executor, matrices := openTiny(t, gpu.New(d), "llama-wide", graph.Decode, 9)
	stored := lo.SumBy(matrices, func(w *graph.Weight) int { return (w.Rows() + 31) / 32 * 32 * w.RowBytes() })
	for sequences, times := range map[int]int{1: 1, 5: 1, 8: 1, 9: 2} {
		read := 0
		for _, c := range d.step(t, executor, newSpans(t, executor, slices.Repeat([]int{1}, sequences)...)) {
			if strings.HasPrefix(nameOf(c), "product_") {
				panels := c.Groups[0] * c.Groups[1] * c.Groups[2] * (1 + min(1, paramOf(c, "gated_words")))
				read += panels * 4 * paramOf(c, "panel_words")
			}
		}
		assert.Equal(t, times*stored, read, "%d sequences", sequences)
	}
}

// waits counts the submissions of a step of single tokens, once the pages have been taken.
func (d *tally) waits(t *testing.T, executor plugin.Executor, sequences int) int {
	t.Helper()
	spans := newSpans(t, executor, slices.Repeat([]int{1}, sequences)...)
	for position := range 2 {
		for i := range spans {
			spans[i].Position = position
		}
		d.ran = nil
		require.NoError(t, executor.Run(t.Context(), plugin.Step{Spans: spans}))
	}
	return len(d.ran)
}

// The budget is to these weights about as the default is to those of an 8B model.
func TestEightSequencesTakeOneWaitWithinTheBudget(t *testing.T) {
	waits := func(phase graph.Phase) int {
		d := &tally{}
		executor, matrices := openTiny(t, gpu.New(d), "llama-wide", phase, 8)
		gpu.SetBudget(executor, 7*lo.SumBy(matrices, func(w *graph.Weight) int { return w.Rows() * w.RowBytes() })/2)
		return d.waits(t, executor, 8)
	}
	assert.Equal(t, 1, waits(graph.Decode))
	assert.Greater(t, waits(graph.ExactPrefill), 2, "a prompt's tokens each count")
}

// Each graph has two products after a table that is as large as 16 matrices. Budgets are in matrices.
func TestDecodeIsSplitByItsReadingAndItsArithmetic(t *testing.T) {
	const width, experts = 256, 64
	zeros := func(shape ...int) *graph.Weight {
		w := &graph.Weight{Name: "zeros", Type: dtype.F32, Shape: shape}
		w.Source = graph.Memory{Data: make([]byte, w.Rows()*w.RowBytes()), RowBytes: w.RowBytes()}
		return w
	}
	dense := func(g *graph.Graph, x *graph.Value) *graph.Value { return g.MatMul(x, zeros(width, width)) }
	twoExperts := func(g *graph.Graph, x *graph.Value) *graph.Value {
		return g.ExpertMatMul(x, g.TopK(g.MatMul(x, zeros(width, experts)), 2), zeros(width, width, experts))
	}
	for name, c := range map[string]struct {
		product                  func(*graph.Graph, *graph.Value) *graph.Value
		sequences, budget, waits int
	}{
		"four rows count for one reading": {dense, 4, 4, 1},
		"eight count for more arithmetic": {dense, 8, 4, 2},
		"but only for two readings":       {dense, 8, 6, 1},
		"eight rows read 16 experts":      {twoExperts, 8, 40, 1},
		"which must fit the budget still": {twoExperts, 8, 20, 2},
	} {
		g, d := graph.New(graph.Decode, 1), &tally{}
		x := g.Embed(zeros(width, 16*width))
		require.NoError(t, g.Finish(g.KeepOutputs(g.Concat(c.product(g, x), c.product(g, x)))))
		executor, err := gpu.New(d).Open(t.Context(), plugin.Config{
			Graphs: []*graph.Graph{g}, Outputs: 9, Logger: slog.New(slog.DiscardHandler),
			Run: capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Batch: 9, Context: 8},
		})
		require.NoError(t, err)
		gpu.SetBudget(executor, c.budget*4*width*width)
		assert.Equal(t, c.waits, d.waits(t, executor, c.sequences), name)
		assert.NoError(t, executor.Close())
	}
}

func TestOneRecordingServesAnyMixOfItsSize(t *testing.T) {
	d := &tally{}
	executor, _ := openTiny(t, gpu.New(d), "deepseek4", graph.ExactPrefill, 12)
	spans := newSpans(t, executor, 4, 4, 4)
	d.step(t, executor, spans)
	d.step(t, executor, spans)
	records := d.records
	for _, lengths := range [][]int{{1, 1, 10}, {7, 2, 3}} {
		slices.Reverse(spans)
		for i, length := range lengths {
			spans[i].Tokens = make([]int32, length)
		}
		d.step(t, executor, spans)
	}
	assert.Equal(t, records, d.records)
}

func TestAStepOfTooManySpansIsRefused(t *testing.T) {
	g := graph.New(graph.Decode, 1)
	require.NoError(t, g.Finish(g.KeepOutputs(g.Apply(graph.Given{}, graph.Value{Width: 1}))))
	executor, err := gpu.New(&tally{}).Open(t.Context(), plugin.Config{
		Graphs: []*graph.Graph{g}, Outputs: 4, Sequences: 2, Logger: slog.New(slog.DiscardHandler),
		Run: capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Batch: 4, Context: 8},
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, executor.Close()) }()
	assert.ErrorContains(t, executor.Run(t.Context(), plugin.Step{Spans: newSpans(t, executor, 1, 1, 1)}), "3 spans is above the limit of 2")
}

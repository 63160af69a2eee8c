package jacquard_test

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// everyType writes a model whose 16 matrices take the types in turn, from the first or from the last, so that two have them all.
// The TQ types are left out: fast prefill may multiply them in another way.
func everyType(t *testing.T, backwards bool) string {
	file, err := testmodel.File("llama-wide", dtype.F32)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 1))
	types := slices.DeleteFunc(dtype.All(), dtype.Type.Rotated)
	require.LessOrEqual(t, len(types), 2*16)
	if backwards {
		slices.Reverse(types)
	}
	for _, w := range file.Weights {
		if len(w.Shape) == 2 {
			w.Type, types = types[0], append(types[1:], types[0])
			w.Source = graph.Memory{Data: panel.LayoutOf(w.Type).Random(random, w.Rows()*w.Cols(), false), RowBytes: w.RowBytes()}
		}
	}
	path := filepath.Join(t.TempDir(), "mixed.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))
	return path
}

func tier(name string) jacquard.Option {
	return jacquard.WithEnvironment(map[string]string{"JACQUARD_CPU_ISA": name})
}

// The prompt crosses a segment of attention and a tile of the products.
func TestLogitsAreTheSameBitsHoweverTheyAreComputed(t *testing.T) {
	const from = 250
	tokens := modeltest.Tokens(275, 1)
	paths := map[string]string{"every type": everyType(t, false), "every type backwards": everyType(t, true)}
	for _, name := range testmodel.Names() {
		paths[name] = testmodel.GGUF(t, name, dtype.F16)
	}
	for name, path := range paths {
		t.Run(name, func(t *testing.T) {
			_, session := modeltest.Open(t, path, jacquard.WithThreads(1), jacquard.WithBatch(512))
			want := modeltest.Logits(t, session, tokens, from)
			modeltest.RequireSameBits(t, want, modeltest.Decoded(t, session, tokens, from), "decode")
			variations := map[string][]jacquard.Option{
				"3 threads, batch 7":   {jacquard.WithThreads(3), jacquard.WithBatch(7)},
				"5 threads, batch 141": {jacquard.WithThreads(5), jacquard.WithBatch(141)},
				"exact prefill":        {jacquard.WithThreads(2), jacquard.WithPrefill("exact")},
				"avx2":                 {tier("avx2")},
			}
			if strings.HasPrefix(name, "every type") || name == "llama-odd" {
				variations["portable kernels"] = []jacquard.Option{tier("generic")}
			}
			for how, options := range variations {
				_, other := modeltest.Open(t, path, options...)
				modeltest.RequireSameBits(t, want, modeltest.Logits(t, other, tokens, from), how)
			}
		})
	}
}

func TestExactPrefillOfTQWeightsIsDecode(t *testing.T) {
	tokens := modeltest.Tokens(40, 2)
	for _, typ := range []dtype.Type{dtype.TQ41S, dtype.TQ31S} {
		_, session := modeltest.Open(t, testmodel.GGUF(t, "llama", typ), jacquard.WithPrefill("exact"))
		modeltest.RequireSameBits(t, modeltest.Decoded(t, session, tokens, 0), modeltest.Logits(t, session, tokens, 0), typ)
	}
}

// With a window of 32 and a batch of 16, a ring holds 256 positions.
func TestAReusedPrefixGivesTheBitsOfAColdRun(t *testing.T) {
	path := testmodel.GGUF(t, "qwen3-window", dtype.F16)
	for _, cache := range []string{"f16", "turbo3"} {
		options := []jacquard.Option{jacquard.WithBatch(16), jacquard.WithCacheTypes("", cache)}
		_, warm := modeltest.Open(t, path, options...)
		_, cold := modeltest.Open(t, path, jacquard.WithBatch(1024), jacquard.WithCacheTypes("", cache))
		previous := modeltest.Tokens(700, 3)
		// 475 is the last departure whose window the ring still holds.
		for i, shared := range []int{690, 476, 475, 474, 300, 20, 0} {
			modeltest.Logits(t, warm, previous, len(previous))
			next := slices.Concat(previous[:shared], modeltest.Tokens(10, uint64(10+i)))
			modeltest.Logits(t, cold, nil, 0)
			modeltest.RequireSameBits(t, modeltest.Logits(t, cold, next, shared), modeltest.Logits(t, warm, next, shared), cache, shared)
			modeltest.Logits(t, warm, nil, 0)
		}
	}
}

func TestConcurrentSessionsDoNotDisturbEachOther(t *testing.T) {
	model, alone := modeltest.Open(t, testmodel.GGUF(t, "qwen3", dtype.Q40), jacquard.WithBatch(8))
	var sessions sync.WaitGroup
	for seed := range uint64(6) {
		tokens := modeltest.Tokens(60, seed)
		want := modeltest.Logits(t, alone, tokens, 0)
		session, err := model.NewSession()
		require.NoError(t, err)
		sessions.Go(func() {
			var got []float32
			assert.NoError(t, session.Evaluate(t.Context(), tokens, 0, func(_ int, logits []float32) { got = append(got, logits...) }))
			assert.True(t, slices.Equal(want, got), "session %d", seed)
		})
	}
	sessions.Wait()
}

func TestAForwardPassAllocatesNothing(t *testing.T) {
	type setup struct {
		path    string
		options []jacquard.Option
	}
	llama := testmodel.Folder(t, "llama")
	setups := []setup{
		{everyType(t, false), nil},
		{llama, []jacquard.Option{jacquard.WithQuant("tq4_1s", false), modeltest.Unguarded, jacquard.WithCacheTypes("turbo4", "turbo3"), jacquard.WithEnable("sparse_v")}},
		{llama, []jacquard.Option{jacquard.WithQuant("tq3_1s", true), jacquard.WithCacheTypes("q8_0", "q4_0"), jacquard.WithDisable("all")}},
	}
	for _, name := range testmodel.Names() {
		setups = append(setups, setup{testmodel.GGUF(t, name, dtype.BF16), nil})
	}
	tokens := modeltest.Tokens(300, 4)
	for _, s := range setups {
		_, session := modeltest.Open(t, s.path, append(s.options, jacquard.WithThreads(2))...)
		for _, from := range []int{len(tokens) - 20, len(tokens) - 1} {
			var err error
			allocations := testing.AllocsPerRun(10, func() { err = session.Evaluate(t.Context(), tokens, from, func(int, []float32) {}) })
			require.NoError(t, err)
			assert.Zero(t, allocations, "%s from %d", s.path, from)
		}
	}
}

package jacquard_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
)

func openEncoder(t *testing.T, path string, options ...jacquard.Option) *jacquard.Model {
	t.Helper()
	m, err := jacquard.Open(t.Context(), path, append(options, jacquard.WithEnvironment(nil))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

// someTexts has from 2 tokens to a whole context, in no order.
func someTexts(n int) []string {
	return lo.Times(n, func(i int) string { return strings.Repeat(fmt.Sprint("the warp ", i, " "), i*7%23) })
}

func TestAVectorHasTheSameBitsAloneOrInAnyBatch(t *testing.T) {
	texts, e := someTexts(24), jacquard.Embedding{Truncate: true}
	for name, quant := range map[string]string{"bert": "tq4_1s", "xlm-roberta": "q8_0", "qwen3-embedding": "q4_0", "embeddinggemma": ""} {
		t.Run(name, func(t *testing.T) {
			folder := testmodel.Encoder(t, name)
			alone := openEncoder(t, folder, jacquard.WithQuant(quant, false), jacquard.WithThreads(1))
			want := lo.FlatMap(texts, func(text string, _ int) []jacquard.Vector {
				return lo.Must(alone.Embed(t.Context(), []string{text}, e))
			})

			m := openEncoder(t, folder, jacquard.WithQuant(quant, false), jacquard.WithThreads(3), jacquard.WithBatch(300))
			require.Equal(t, want, lo.Must(m.Embed(t.Context(), texts, e)))
			stats := m.Stats()
			assert.EqualValues(t, lo.SumBy(want, func(v jacquard.Vector) int { return v.Tokens }), stats.Tokens, "no padding")
			assert.Less(t, 3*stats.Passes, stats.Sequences, "texts share steps")
			assert.Zero(t, stats.CacheBytes)

			var callers sync.WaitGroup
			for i := range len(texts) - 1 {
				callers.Go(func() {
					got, err := m.Embed(t.Context(), texts[i:i+2], e)
					assert.NoError(t, err)
					assert.Equal(t, want[i:i+2], got)
				})
			}
			callers.Wait()
		})
	}
}

func TestEmbeddingKeepsNoMemory(t *testing.T) {
	m, texts := openEncoder(t, testmodel.Encoder(t, "bert"), jacquard.WithThreads(1)), slices.Repeat([]string{"a"}, 500)
	heapAfter := func(calls int) int64 {
		for range calls {
			lo.Must(m.Embed(t.Context(), texts, jacquard.Embedding{}))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(1)
	assert.Less(t, heapAfter(40)-before, int64(20_000*16), "not even a slice's worth for each text")
}

func TestATextThatIsTooLongIsNamedOrTruncated(t *testing.T) {
	m, huge := openEncoder(t, testmodel.Encoder(t, "bert")), strings.Repeat("a ", 20<<20)
	full := huge[:2*(testmodel.EncoderContext-2)]
	for text, words := range map[string]string{full + "a": "101 tokens, but the model takes 100", huge: "at least"} {
		_, err := m.Embed(t.Context(), []string{full, text}, jacquard.Embedding{})
		require.ErrorContains(t, err, words)
		assert.Equal(t, 1, lo.Must(errors.AsType[*jacquard.TextError](err)).Index)
		assert.Equal(t, testmodel.EncoderContext, lo.Must(errors.AsType[*jacquard.ContextError](err)).Context)
	}
	assert.Zero(t, m.Stats().Passes)

	got := lo.Must(m.Embed(t.Context(), []string{full, huge}, jacquard.Embedding{Truncate: true}))
	assert.Equal(t, []jacquard.Vector{{got[0].Values, 100, false}, {got[0].Values, 100, true}}, got)

	tokens := slices.Concat([]int32{1}, m.Tokenizer().Encode(full+"a a", false), []int32{2})
	assert.Equal(t, got[1:], lo.Must(m.EmbedTokens(t.Context(), [][]int32{tokens}, jacquard.Embedding{Truncate: true})))
	for words, bad := range map[string][]int32{"102 tokens": tokens, "no tokens": nil, "outside the vocabulary": {320}} {
		_, err := m.EmbedTokens(t.Context(), [][]int32{{1}, bad}, jacquard.Embedding{})
		require.ErrorContains(t, err, words)
		assert.Equal(t, 1, lo.Must(errors.AsType[*jacquard.TextError](err)).Index)
	}

	ranker := openEncoder(t, testmodel.Encoder(t, "bert-reranker"), jacquard.WithContext(4096))
	assert.Equal(t, testmodel.EncoderContext, ranker.Settings().Context, "it has no more positions")
	_, err := ranker.Rerank(t.Context(), "a", []string{"b", "c", full}, jacquard.Reranking{})
	assert.Equal(t, 2, lo.Must(errors.AsType[*jacquard.TextError](err)).Index)
}

func TestEmbeddingOptions(t *testing.T) {
	m := openEncoder(t, testmodel.Encoder(t, "bert"))
	embed := func(text string, e jacquard.Embedding) []float32 {
		return lo.Must(m.Embed(t.Context(), []string{text}, e))[0].Values
	}
	assert.Equal(t, "query: ", m.Prompts()["query"])
	assert.Equal(t, embed("passage: silk", jacquard.Embedding{}), embed("silk", jacquard.Embedding{Prompt: "document"}))
	assert.Equal(t, embed("[ sep ]", jacquard.Embedding{}), embed("[SEP]", jacquard.Embedding{}), "a text stays text")

	whole, short := embed("silk", jacquard.Embedding{}), embed("silk", jacquard.Embedding{Dimensions: 2})
	length := math.Hypot(float64(whole[0]), float64(whole[1]))
	assert.InDeltaSlice(t, []float64{float64(whole[0]) / length, float64(whole[1]) / length}, short, 1e-6)

	for field, e := range map[string]jacquard.Embedding{"Prompt": {Prompt: "poem"}, "Dimensions": {Dimensions: 65}} {
		_, err := m.Embed(t.Context(), []string{"silk"}, e)
		assert.Equal(t, field, lo.Must(errors.AsType[*jacquard.RequestError](err)).Field)
	}
	assert.Empty(t, lo.Must(m.Embed(t.Context(), nil, jacquard.Embedding{})))

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := m.EmbedTokens(cancelled, [][]int32{{1}}, jacquard.Embedding{})
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, m.Close())
	_, err = m.Embed(t.Context(), []string{"silk"}, jacquard.Embedding{})
	assert.ErrorIs(t, err, jacquard.ErrClosed)
}

func TestAModelRefusesWhatItWasNotMadeFor(t *testing.T) {
	ctx, brief := t.Context(), jacquard.Generation{MaxTokens: 1}
	calls := map[string][]func(*jacquard.Model) error{
		capabilities.PurposeEmbed:  {func(m *jacquard.Model) error { return lo.T2(m.Embed(ctx, []string{"a"}, jacquard.Embedding{})).B }},
		capabilities.PurposeRerank: {func(m *jacquard.Model) error { return lo.T2(m.Rerank(ctx, "a", []string{"b"}, jacquard.Reranking{})).B }},
		capabilities.PurposeGenerate: {
			func(m *jacquard.Model) error { return lo.T2(m.NewSession()).B },
			func(m *jacquard.Model) error {
				return lo.T2(m.ScoreText(ctx, "a b", []string{" c"}, jacquard.Generation{})).B
			},
			func(m *jacquard.Model) error { return lo.T2(jacquard.Collect(m.Complete(ctx, "a", brief))).B },
			func(m *jacquard.Model) error {
				return lo.T2(jacquard.Collect(m.Chat(ctx, []jacquard.Message{{Role: "user", Content: "a"}}, brief))).B
			},
		},
	}
	for own, path := range map[string]string{
		capabilities.PurposeEmbed: testmodel.Encoder(t, "qwen3-embedding"), capabilities.PurposeRerank: testmodel.Encoder(t, "bert-reranker"),
		capabilities.PurposeGenerate: testmodel.GGUF(t, "qwen3", dtype.Q80),
	} {
		m := openEncoder(t, path)
		assert.Equal(t, own, m.Facts().Purpose)
		for purpose, list := range calls {
			for i, call := range list {
				assert.ErrorIs(t, call(m), lo.Ternary(purpose == own, nil, jacquard.ErrWrongPurpose), "call %d to %q, on a model to %q", i, purpose, own)
			}
		}
	}
}

func TestAnEncodersHealthFollowsItsFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut short")
	}
	folder := testmodel.Encoder(t, "bert")
	m, path := openEncoder(t, folder), filepath.Join(folder, "model.safetensors")
	whole := lo.Must(os.ReadFile(path))
	require.NoError(t, os.Truncate(path, 0))
	require.Error(t, m.Health(t.Context()))
	require.NoError(t, os.WriteFile(path, whole, 0o644))
	assert.NoError(t, m.Health(t.Context()))
}

func TestAnEncodersVariationsAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ model, file, old, with, words string }{
		{"bert", "1_Pooling/config.json", "mean_tokens", "max_tokens", `"max_tokens" is not supported`},
		{"bert", "1_Pooling/config.json", "{", `{"include_prompt": false,`, "include_prompt"},
		{"bert", "modules.json", "models.Normalize", "models.LSTM", "module 2"},
		{"bert", "modules.json", "models.Pooling", "models.SpladePooling", "SpladePooling"},
		{"bert", "config_sentence_transformers.json", "{", `{"truncate_dim": 8,`, "truncate_dim"},
		{"bert", "modules.json", "1_Pooling", "../1_Pooling", "outside the folder"},
		{"bert", "modules.json", "1_Pooling", "9_Pooling", "whole folder"},
		{"bert", "config.json", `"gelu"`, `"relu"`, "other than GELU"},
		{"bert", "config.json", "{", `{"position_embedding_type": "relative_key",`, "position_embedding_type"},
		{"bert-reranker", "config.json", "ForSequence", "ForToken", "tensor classifier."},
		{"xlm-roberta", "2_Dense/config.json", "Tanh", "ReLU", `"ReLU" is not supported`},
		{"xlm-roberta", "config.json", `"pad_token_id": 1`, `"pad_token_id": 200`, "no position"},
	} {
		folder := testmodel.Encoder(t, c.model)
		path := filepath.Join(folder, c.file)
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(lo.Must(os.ReadFile(path))), c.old, c.with, 1)), 0o644))
		_, err := jacquard.Open(t.Context(), folder, jacquard.WithEnvironment(nil))
		assert.ErrorContains(t, err, c.words)
	}
}

func TestATrialJudgesAGPUForAnEncoder(t *testing.T) {
	wrong := hopper(func(c *fakegpu.Card) { c.Touch = fakegpu.Skew("attend_span", 0.1, 0) })
	for device, card := range map[string]fakegpu.Card{"fake": fakegpu.Hopper(), "cpu": wrong} {
		r := newRig(t, card)
		m := openEncoder(t, testmodel.Encoder(t, "bert"), r.options()...)
		require.Len(t, m.Plan().Trials, 1)
		assert.Equal(t, device, m.Plan().Device.API, m.Plan().Trials[0].Reason)
		assert.Len(t, lo.Must(m.Embed(t.Context(), someTexts(2), jacquard.Embedding{})), 2)
	}
}

package jacquard_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// drawn is the tokens of a reply.
func drawn(t *testing.T, model *jacquard.Model, s jacquard.Sampling) (tokens []int32) {
	whole, err := jacquard.Collect(model.Complete(t.Context(), "Once", jacquard.Generation{MaxTokens: 30, LogProbs: true, Sampling: s}))
	require.NoError(t, err)
	for _, entry := range whole.LogProbs {
		tokens = append(tokens, entry.Token)
	}
	return tokens
}

func withKeys(t *testing.T, keys plugin.Metadata, options ...jacquard.Option) *jacquard.Model {
	model, _ := modeltest.Open(t, edited(t, func(f *plugin.File) { maps.Copy(f.Metadata, keys) }), options...)
	return model
}

func withGenerationConfig(t *testing.T, config string, options ...jacquard.Option) *jacquard.Model {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(testmodel.Folder(t, "llama"))))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "generation_config.json"), []byte(config), 0o600))
	model, _ := modeltest.Open(t, dir, options...)
	return model
}

func TestAModelIsSampledAsItsMetadataSays(t *testing.T) {
	type s = jacquard.Sampling
	const off = jacquard.Off
	silent := withKeys(t, nil)
	model := withKeys(t, plugin.Metadata{
		"general.sampling.temp": float32(1.7), "general.sampling.top_k": int32(9), "general.sampling.top_p": float32(0.8),
		"general.sampling.min_p": float32(0.3), "general.sampling.penalty_repeat": float32(1.4), "general.sampling.penalty_last_n": int32(7),
	})
	assert.Equal(t, s{Temperature: 1.7, TopK: 9, TopP: 0.8, MinP: 0.3, RepeatPenalty: 1.4, RepeatLastN: 7}, model.Sampling())
	for _, c := range [][2]s{
		{{}, model.Sampling()},
		{{Temperature: 0.2, TopK: off}, {Temperature: 0.2, TopP: 0.8, MinP: 0.3, RepeatPenalty: 1.4, RepeatLastN: 7}},
		{{TopK: off, TopP: 1, MinP: off, RepeatLastN: off}, {Temperature: 1.7, RepeatPenalty: 1.4}},
		{{Temperature: off, RepeatPenalty: off}, {}},
	} {
		asked, meant := c[0], c[1]
		asked.Seed, meant.Seed = 5, 5
		assert.Equal(t, drawn(t, silent, meant), drawn(t, model, asked), asked)
	}
	assert.NotEqual(t, drawn(t, silent, s{Seed: 5}), drawn(t, model, s{Seed: 5}))
	assert.Equal(t, drawn(t, silent, s{}), drawn(t, silent, s{TopK: 1, Temperature: 1}), "with no word from either, the likeliest is taken")
}

func TestAFolderIsSampledAsItsGenerationConfigSays(t *testing.T) {
	const off = jacquard.Off
	for config, want := range map[string]jacquard.Sampling{
		`{"do_sample": true, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0, "repetition_penalty": 1.05}`: {
			Temperature: 0.7, TopK: 20, TopP: 0.8, MinP: off, RepeatPenalty: 1.05, RepeatLastN: off},
		`{"do_sample": true}`:                        {Temperature: 1},
		`{"top_k": 64, "temperature": null}`:         {Temperature: 1, TopK: 64},
		`{"do_sample" : false , "temperature": 0.7}`: {Temperature: off},
		`{"top_k": "many", "temperature": 0.5}`:      {Temperature: 0.5},
		`{"bos_token_id": 1}`:                        {},
	} {
		assert.Equal(t, want, withGenerationConfig(t, config).Sampling(), config)
	}
}

func TestSettingsThatCannotBeHonouredAreNamed(t *testing.T) {
	var log strings.Builder
	model := withKeys(t, plugin.Metadata{
		"general.sampling.top_p": float32(7), "general.sampling.mirostat": int32(3), "general.sampling.temp": float32(0.5),
		"tokenizer.ggml.suppress_tokens": "all",
	}, jacquard.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	assert.Equal(t, jacquard.Sampling{Temperature: 0.5}, model.Sampling())
	for _, key := range []string{"top_p", "mirostat", "suppress_tokens"} {
		assert.Contains(t, log.String(), key)
	}
}

func TestOnlySettingsThatWouldChangeAReplyAreNamed(t *testing.T) {
	var log strings.Builder
	logged := jacquard.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})))
	withGenerationConfig(t, `{"typical_p": 1.0, "num_beams": 1, "no_repeat_ngram_size": 0, "sequence_bias": null, "stop_strings": [], "bad_words_ids": []}`, logged)
	for _, sequence := range []string{"", "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature", "top_k;temperature", "min_p;top_k;temp"} {
		withKeys(t, plugin.Metadata{"general.sampling.sequence": sequence, "general.sampling.top_k": int32(5), "general.sampling.temp": float32(0.5)}, logged)
	}
	assert.Empty(t, log.String())

	withGenerationConfig(t, `{"typical_p": 0.9, "no_repeat_ngram_size": 3, "stop_strings": "END", "bad_words_ids": [[1, -1]]}`, logged)
	for _, key := range []string{"typical_p", "no_repeat_ngram_size", "stop_strings", "bad_words_ids"} {
		assert.Contains(t, log.String(), key)
	}
	for _, sequence := range []string{"temperature;top_k", "temperature"} {
		log.Reset()
		withKeys(t, plugin.Metadata{"general.sampling.sequence": sequence, "general.sampling.top_k": int32(5), "general.sampling.temp": float32(0.5)}, logged)
		assert.Contains(t, log.String(), "general.sampling.sequence", sequence)
	}
}

func TestBadWordsAreNeverCompleted(t *testing.T) {
	without := func(words string) []int32 {
		return drawn(t, withGenerationConfig(t, `{"bad_words_ids": `+words+`}`), jacquard.Sampling{})
	}
	plain := without("[]")
	assert.NotContains(t, without(fmt.Sprintf("[[%d], [%d]]", 1<<20, plain[0])), plain[0])

	cut := without(fmt.Sprintf("[[%d, %d]]", plain[0], plain[1]))
	assert.Equal(t, plain[0], cut[0], "the word's start is no bad word")
	assert.NotEqual(t, plain[1], cut[1])
	assert.Equal(t, plain, without(fmt.Sprintf("[[%d, %d]]", 1<<20, plain[0])), "nor is its end")

	// As in transformers, a token that ends the reply cannot be ruled out.
	model := withGenerationConfig(t, fmt.Sprintf(`{"eos_token_id": [%d], "bad_words_ids": [[%[1]d]]}`, plain[0]))
	assert.Equal(t, plain[:1], drawn(t, model, jacquard.Sampling{}))
}

func TestSuppressedTokensAreChosenOnlyOnRequest(t *testing.T) {
	plain := drawn(t, withGenerationConfig(t, `{}`), jacquard.Sampling{})
	first, lifted := plain[0], jacquard.Sampling{LogitBias: map[int32]float32{plain[0]: 0}}
	list, err := json.Marshal([]int32{first, 1 << 20})
	require.NoError(t, err)
	for _, model := range []*jacquard.Model{
		withGenerationConfig(t, `{"suppress_tokens": `+string(list)+`}`),
		withKeys(t, plugin.Metadata{"tokenizer.ggml.suppress_tokens": []int32{first, -1}}),
	} {
		assert.NotContains(t, drawn(t, model, jacquard.Sampling{}), first)
		assert.Equal(t, first, drawn(t, model, lifted)[0])
		assert.NotContains(t, drawn(t, model, jacquard.Sampling{LogitBias: map[int32]float32{first: -0.001}}), first, "less of it was asked for")
	}
	assert.NotEqual(t, first, drawn(t, withGenerationConfig(t, `{"begin_suppress_tokens": `+string(list)+`}`), jacquard.Sampling{})[0])
	require.NotEqual(t, first, plain[1])
	assert.Equal(t, plain, drawn(t, withGenerationConfig(t, fmt.Sprintf(`{"begin_suppress_tokens": [%d]}`, plain[1])), jacquard.Sampling{}))

	mute := withKeys(t, plugin.Metadata{"tokenizer.ggml.suppress_tokens": []int32{'7'}})
	_, err = jacquard.Collect(mute.Complete(t.Context(), "1", jacquard.Generation{Schema: json.RawMessage(`{"const": 7}`)}))
	assert.ErrorContains(t, err, "suppresses")
}

func TestWithNoSeedEachReplyDrawsAfresh(t *testing.T) {
	model, _ := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80))
	hot := jacquard.Sampling{Temperature: 2}
	first := drawn(t, model, hot)
	assert.NotEqual(t, first, drawn(t, model, hot))

	sampled := withKeys(t, plugin.Metadata{"general.sampling.temp": float32(2)})
	first = drawn(t, sampled, jacquard.Sampling{})
	assert.NotEqual(t, first, drawn(t, sampled, jacquard.Sampling{}))
}

func TestGemma3WritesAnHTMLTagThatEndsOtherModelsReplies(t *testing.T) {
	model, _ := modeltest.Open(t, testenv.RealGemma(t), jacquard.WithContext(64))
	whole, err := jacquard.Collect(model.Complete(t.Context(), "<li><s>Buy milk</s></li>\n<li><s>Buy bread", jacquard.Generation{MaxTokens: 4}))
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(whole.Text, "</s></li>"), whole.Text)
}

package tokenizer

import (
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/plugin"
)

// everyKind returns a tokenizer for each set of rules.
func everyKind(t testing.TB) map[string]*Tokenizer {
	t.Helper()
	_, byModel := recordings(t)
	kinds := map[string]*Tokenizer{}
	for model, r := range byModel {
		for pre := range r.LlamaCpp {
			kinds[model+"/"+pre] = mustNew(t, r.metadata(model, pre))
		}
	}
	return kinds
}

func tiny() plugin.Metadata {
	return plugin.Metadata{
		keyModel: modelByteLevel, keyPre: "llama-bpe", keyMerges: []string{"a b"}, keyBOS: uint32(0), keyEOS: uint32(1),
		keyTokens: []string{"<b>", "<e>", "a", "b", "ab", "<", ">", "é!", "<|im_end|>", "[PAD9]", "é!!", "Ġa"},
		keyTypes:  []int32{3, 3, 1, 1, 1, 1, 1, 4, 1, 5, 3, 1},
	}
}

func promptOf(t *testing.T, words *Tokenizer, text string) []int32 {
	t.Helper()
	ids, err := words.EncodePrompt(t.Context(), text, math.MaxInt)
	require.NoError(t, err)
	return ids
}

func TestSpecialTokens(t *testing.T) {
	words := mustNew(t, tiny())
	assert.Equal(t, []int32{4, 0, 10}, words.Encode("ab<b>é!!", true), "the longest wins")
	assert.Equal(t, []int32{4, 5, 3, 6, 7}, words.Encode("ab<b>é!!", false), "a user-defined token is always matched")
	assert.Empty(t, words.Encode("", true))
}

func TestPromptHasExactlyOneBOS(t *testing.T) {
	md := tiny()
	words := mustNew(t, md)
	for _, text := range []string{"ab<b>", "<b>ab<b>", "<b><b>ab<b>"} {
		assert.Equal(t, []int32{0, 4, 0}, promptOf(t, words, text), text)
	}
	assert.Equal(t, []int32{0}, promptOf(t, words, ""))

	md[keyAddBOS] = false
	assert.Equal(t, []int32{4}, promptOf(t, mustNew(t, md), "ab"))
	assert.Equal(t, []int32{0, 4}, promptOf(t, mustNew(t, md), "<b>ab"))

	md[keyAddBOS], md[keyBOS] = true, uint32(1<<31)
	assert.Equal(t, []int32{4}, promptOf(t, mustNew(t, md), "ab"), "the file names no real BOS")
}

func TestPiecesAndEnds(t *testing.T) {
	md := tiny()
	md[keyChatTemplate] = "{{ text }}<|im_end|>"
	words := mustNew(t, md)
	for id, want := range map[int32]string{-1: "", 0: "", 4: "ab", 7: "é!", 8: "", 9: "", 11: " a", 12: ""} {
		assert.Equal(t, want, string(words.Piece(id)), "token %d", id)
	}
	for id := int32(-1); id <= 12; id++ {
		assert.Equal(t, id == 1 || id == 8, words.EndsGeneration(id), "token %d", id)
	}
	assert.Equal(t, "<b><e>", words.BOSText()+words.EOSText())
	assert.Zero(t, testing.AllocsPerRun(10, func() { words.Piece(4) }))
	delete(md, keyChatTemplate)
	assert.Equal(t, tiny(), md, "New changed its argument")
}

func TestGemma4KeepsLinesWhole(t *testing.T) {
	words := mustNew(t, plugin.Metadata{
		keyModel: modelGemma4, keyBOS: uint32(0), keyAddBOS: false, keyMerges: []string{"a \n", "▁ a"},
		keyTokens: []string{"<bos>", "a", "▁", "▁a", "\n", "\n\n", "a\n", "<0x21>", "</s>", "<|tool_response>"},
		keyTypes:  []int32{3, 1, 1, 1, 1, 1, 1, 6, 1, 3},
	})
	assert.Equal(t, []int32{0, 1, 3, 5, 7}, promptOf(t, words, "a a\n\n!"))
	assert.False(t, words.EndsGeneration(8))
}

func TestBadMetadata(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  string
	}{
		{keyModel, nil, "has no tokenizer"},
		{keyModel, "rwkv", `"rwkv" is not supported; these are: gpt2`},
		{keyPre, "qwen9", `"qwen9" is not supported; these are: a.x-4.0, `},
		{keyTokens, []int32{1}, keyTokens},
		{keyTypes, []int32{1}, "has 1 numbers for 12 tokens"},
		{keyTypes, "normal", keyTypes},
		{keyMerges, nil, keyMerges},
	} {
		md := tiny()
		md[c.key] = c.value
		_, err := New(md)
		assert.ErrorContains(t, err, c.want)
	}
}

// With work quadratic in the input, this would not finish.
func TestLongRuns(t *testing.T) {
	kinds := everyKind(t)
	for _, name := range []string{"gpt2/llama-bpe", "gpt2/tekken", "gpt2/deepseek-llm", "llama/default"} {
		text := strings.Repeat(" ", 1<<18) + strings.Repeat("HTTP", 1<<16) + strings.Repeat("<|tur", 1<<12)
		require.True(t, text == kinds[name].Decode(kinds[name].Encode(text, true)), name) //nolint:testifylint // A diff would be huge.
	}
}

func TestConcurrentUse(t *testing.T) {
	text, byModel := recordings(t)
	r := byModel[modelByteLevel]
	words := mustNew(t, r.metadata(modelByteLevel, "qwen2"))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { assert.Equal(t, r.LlamaCpp["qwen2"].IDs, words.Encode(text, true)) })
	}
	group.Wait()
}

func FuzzRoundTrip(f *testing.F) {
	kinds := everyKind(f)
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	f.Add(string(every))
	f.Add(" cut \xe2\x82 short\xf0\x9f  \xed\xa0\x80<|turn|>\n")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, metaSpace) || strings.Contains(text, "<note>") {
			t.Skip("SentencePiece reads these back with spaces")
		}
		for name, words := range kinds {
			require.Equal(t, text, words.Decode(words.Encode(text, false)), name)
		}
	})
}

func FuzzVocabulary(f *testing.F) {
	f.Add("a,b,ab,,ab,<0x41>,</s>", "a b, ,a", []byte{1, 1, 3, 3, 3, 6, 9}, "abA\xff </s>")
	f.Fuzz(func(t *testing.T, tokens, merges string, types []byte, text string) {
		for _, model := range []string{modelByteLevel, modelSentencePiece, modelGemma4} {
			words, err := New(plugin.Metadata{
				keyModel: model, keyTokens: strings.Split(tokens, ","), keyMerges: strings.Split(merges, ","), keyTypes: types,
			})
			if err == nil {
				ids := promptOf(t, words, text)
				require.False(t, slices.ContainsFunc(ids, func(id int32) bool { return !words.has(int(id)) }))
			}
		}
	})
}

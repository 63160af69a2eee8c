package tokenizer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tinyJSON = `{
  "added_tokens": [{"id": 4, "content": "<b>", "special": true}, {"id": 99, "content": "<image>"}],
  "normalizer": null,
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "post_processor": {"type": "Sequence", "processors": [
    {"type": "ByteLevel"},
    {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<b>"}}, {"Sequence": {"id": "A"}}]}]},
  "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2, "</s>": 3}, "merges": ["a b"]}
}`

func TestImportRolesAndPadding(t *testing.T) {
	md := mustImport(t, writeFolder(t, map[string]string{
		"tokenizer.json":          "\ufeff" + strings.ReplaceAll(tinyJSON, "\n", "\r\n"),
		"tokenizer_config.json":   `{"eos_token": null, "added_tokens_decoder": {"6": {"content": "<e>"}}}`,
		"special_tokens_map.json": `{"eos_token": {"content": "<e>"}}`,
		"generation_config.json":  `{"bos_token_id": null, "eos_token_id": [6, 0, 1, 7, 1000]}`,
	}), 8)
	assert.Equal(t, []string{"a", "b", "ab", "</s>", "<b>", "[PAD5]", "<e>", "[PAD7]"}, md[keyTokens])
	assert.Equal(t, []int32{1, 1, 1, 1, 3, 5, 3, 5}, md[keyTypes])
	assert.Equal(t, []any{uint32(6), uint32(0), uint32(1)}, []any{md[keyEOS], md[keyEOT], md[keyEOM]})

	words := mustNew(t, md)
	assert.Equal(t, []int32{4, 2, 6}, promptOf(t, words, "ab<e>"))
	assert.Equal(t, []int32{0, 1, 6, 7}, words.ends, "</s> is ordinary text here")
}

func TestImportFallsBackOnModelConfig(t *testing.T) {
	words := mustNew(t, mustImport(t, writeFolder(t, map[string]string{
		"tokenizer.json": tinyJSON, "tokenizer_config.json": `{"add_bos_token": false}`, "config.json": `{"eos_token_id": 3}`,
	}), 8))
	assert.Equal(t, "</s>", words.EOSText())
	assert.Equal(t, []int32{2}, promptOf(t, words, "ab"))
}

func TestImportChatTemplate(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"plain":     {"tokenizer_config.json": `{"chat_template": "plain"}`},
		"listed":    {"tokenizer_config.json": `{"chat_template": [{"name": "default", "template": "listed"}, {"name": "rag"}]}`},
		"processor": {"chat_template.json": `{"chat_template": "processor"}`},
		"own file":  {"chat_template.jinja": "own file", "tokenizer_config.json": `{"chat_template": "older"}`},
	} {
		files["tokenizer.json"] = tinyJSON
		assert.Equal(t, want, mustImport(t, writeFolder(t, files), 8)[keyChatTemplate])
	}
}

func TestImportRefuses(t *testing.T) {
	const byteLevel = `{"type": "ByteLevel", "add_prefix_space": false}`
	for _, c := range [][3]string{
		{`"BPE"`, `"WordLevel"`, "WordLevel model is not supported"},
		{`"BPE"`, `"WordPiece"`, "only with BERT's own rules"},
		{`{"a": 0, "b": 1, "ab": 2, "</s>": 3}`, `[["a", 0]]`, "only with an unknown token"},
		{`"ab": 2`, `"ab": 1`, "two tokens have the id 1"},
		{`"ab": 2`, `"ab": 2000000000`, "do not fit the model's 8"},
		{`"normalizer": null`, `"normalizer": {"type": "Lowercase"}`, `"Lowercase" step`},
		{byteLevel, `{"type": "ByteLevel"}`, `"ByteLevel" step`},
		{byteLevel, `null`, "neither byte-level BPE nor SentencePiece"},
		{byteLevel, `{"type": "Sequence", "pretokenizers": [{"type": "Digits"}, ` + byteLevel + `]}`, "these are: [dbrx"},
		{`["a b"]}`, `["a b"`, "tokenizer.json cannot be read"},
		{tinyJSON, "version https://git-lfs.github.com/spec/v1", "git lfs pull"},
	} {
		_, err := Import(writeFolder(t, map[string]string{"tokenizer.json": strings.Replace(tinyJSON, c[0], c[1], 1)}), 8)
		assert.ErrorContains(t, err, c[2])
	}
	_, err := Import(t.TempDir(), 8)
	assert.ErrorContains(t, err, "has no tokenizer.json")
	_, err = Import(writeFolder(t, map[string]string{"tekken.json": "{}"}), 8)
	assert.ErrorContains(t, err, "only in tekken.json, which is not supported; use a GGUF")
	_, err = Import(writeFolder(t, map[string]string{"tokenizer.json": tinyJSON}), 1<<30)
	assert.ErrorContains(t, err, "the limit of")
}

func FuzzImport(f *testing.F) {
	f.Add(tinyJSON, `{"bos_token": "a", "eos_token_id": [1], "added_tokens_decoder": {"2": {"content": "x"}}}`)
	f.Fuzz(func(t *testing.T, file, config string) {
		dir := writeFolder(t, map[string]string{"tokenizer.json": file, "tokenizer_config.json": config, "config.json": config})
		if md, err := Import(dir, 16); err == nil {
			words, err := New(md)
			if err != nil {
				// Only these have parts that Import passes on unread.
				require.Contains(t, []any{modelWordPiece, modelUnigram}, md[keyModel], err)
				return
			}
			require.Equal(t, 16, words.Len())
			words.Decode(promptOf(t, words, config))
		}
	})
}

package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
)

func TestAnOverrideRunsAsAFileWithThatValueDoes(t *testing.T) {
	hash := func(args ...string) any {
		return linesOf[map[string]any](t, strings.Repeat("The quick brown fox. ", 9),
			append([]string{"perplexity", "-f", "-", "-c", "32"}, args...)...)[0]["logits_sha256"]
	}
	file, err := testmodel.File("mistral", dtype.Q80)
	require.NoError(t, err)
	file.Metadata["llama.rope.freq_base"], file.Metadata["llama.attention.sliding_window"] = float32(500), uint32(5)
	plain, edited := testmodel.GGUF(t, "mistral", dtype.Q80), filepath.Join(t.TempDir(), "edited.gguf")
	require.NoError(t, testmodel.Write(t.Context(), edited, file))

	const flag, base, window = "--override-kv", "llama.rope.freq_base=float:500", "llama.attention.sliding_window=int:5"
	want := hash("-m", edited)
	assert.NotEqual(t, want, hash("-m", plain, flag, base))
	assert.Equal(t, want, hash("-m", plain, flag, base+","+window))
	assert.Equal(t, want, hash("-m", plain, flag, "llama.rope.freq_base=float:7", flag, window, flag, base), "the later holds")
}

func TestQuantizeWritesOverrides(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.gguf")
	o := jacquardWith(t, "", "quantize", testmodel.GGUF(t, "llama", dtype.F16), out, "q8_0",
		"--override-kv", "general.name=str:a, b=c,tokenizer.ggml.add_bos_token=bool:false,llama.context_length=int:77")
	require.Zero(t, o.status, o.err)
	file, err := gguf.OpenHeader(out)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	for key, want := range map[string]any{"general.name": "a, b=c", "tokenizer.ggml.add_bos_token": false, "llama.context_length": uint32(77)} {
		assert.Equal(t, want, file.Metadata[key], key)
	}
}

func TestMistakenOverrides(t *testing.T) {
	model := testmodel.GGUF(t, "llama", dtype.Q80)
	for override, want := range map[string]outcome{
		"llama.block_count":               {2, "", "KEY=TYPE:VALUE"},
		"llama.block_count=2":             {2, "", "KEY=TYPE:VALUE"},
		"=int:2":                          {2, "", "KEY=TYPE:VALUE"},
		"a=str:b,llama.block_count=u32:2": {2, "", "int, float, bool or str"},
		"llama.block_count=int:2x":        {2, "", `"2x" is no int`},
		"general.flag=bool:":              {2, "", `"" is no bool`},
		"llama.block_count=bool:true":     {1, "", "cannot override llama.block_count with true: it takes an int"},
		"llama.block_count=int:3":         {1, "", "blk.2."},
		"llama.rope.freq_bsae=float:1":    {0, "", "llama.rope.freq_base"},
		"qwen3.block_count=int:1":         {0, "", "qwen3.block_count"},
	} {
		got := jacquardWith(t, "", "run", "-m", model, "-n", "1", "--no-overlay", "--override-kv", override, "hi")
		assert.Equal(t, want.status, got.status, override)
		assert.Contains(t, got.err, want.err, override)
	}
}

package tokenizer

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func readGGUF(t testing.TB, path string) plugin.Metadata {
	t.Helper()
	file, err := gguf.Open(path)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return file.Metadata
}

func writeGGUF(t *testing.T, md plugin.Metadata) string {
	t.Helper()
	var file bytes.Buffer
	md["general.architecture"] = "llama"
	require.NoError(t, gguf.Write(t.Context(), &file, &plugin.File{Metadata: md}, nil))
	return filepath.Join(writeFolder(t, map[string]string{"m.gguf": file.String()}), "m.gguf")
}

// oracleIDs runs a program that is given the path of a text last, and prints its ids.
func oracleIDs(t *testing.T, text, program string, args ...string) []int32 {
	t.Helper()
	path := filepath.Join(writeFolder(t, map[string]string{"text": text}), "text")
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, append(args, path)...)
	command.Stderr = &stderr
	output, err := command.Output()
	require.NoError(t, err, stderr.String())
	var ids []int32
	require.NoError(t, json.Unmarshal(output, &ids))
	return ids
}

func llamaIDs(t *testing.T, model, text string) []int32 {
	t.Helper()
	return oracleIDs(t, text, testenv.LlamaTool(t, "llama-tokenize"), "--ids", "--no-bos", "--no-escape", "-m", model, "-f")
}

func TestPublicCases(t *testing.T) {
	models, err := filepath.Glob(filepath.Join(testenv.Shared(t, "tokenizers"), "*.gguf"))
	require.NoError(t, err)
	require.NotEmpty(t, models)
	for _, model := range models {
		t.Run(filepath.Base(model), func(t *testing.T) {
			words := mustNew(t, readGGUF(t, model))
			records := func(suffix, end string) []string {
				data, err := os.ReadFile(model + suffix)
				require.NoError(t, err)
				return strings.Split(strings.TrimSuffix(string(data), end), end)
			}
			texts, lines := records(".inp", "\n__ggml_vocab_test__\n"), records(".out", "\n")
			require.Len(t, lines, len(texts))
			for i, text := range texts {
				var want []int32
				require.NoError(t, json.Unmarshal([]byte("["+strings.Join(strings.Fields(lines[i]), ",")+"]"), &want))
				require.Equal(t, want, words.Encode(text, false), "%q", text)
				require.Equal(t, text, words.Decode(want))
			}
		})
	}
}

func TestFixturesMatchLlamaCpp(t *testing.T) {
	prose, err := os.ReadFile(testenv.Shared(t, "fixtures/prose.txt"))
	require.NoError(t, err)
	for _, name := range []string{"llama-tq3_1s.gguf", "llama-tq4_1s.gguf"} {
		md := readGGUF(t, testenv.Shared(t, "fixtures/"+name))
		// llama.cpp does not know these files' weight types, so it gets the metadata alone.
		require.Equal(t, llamaIDs(t, writeGGUF(t, md), string(prose)), mustNew(t, md).Encode(string(prose), true))
	}
}

func TestRealModel(t *testing.T) {
	text, _ := recordings(t)
	text = "<|im_start|>user\n" + text + "<|im_end|>\n"
	t.Run("GGUF against llama.cpp", func(t *testing.T) {
		path := testenv.RealGGUF(t)
		require.Equal(t, llamaIDs(t, path, text), mustNew(t, readGGUF(t, path)).Encode(text, true))
	})
	t.Run("folder against transformers and llama.cpp", func(t *testing.T) {
		const script = `import sys, transformers
words = transformers.PreTrainedTokenizerFast.from_pretrained(sys.argv[1])
print(words.encode(open(sys.argv[2], "rb").read().decode()))`
		dir := testenv.RealFolder(t)
		md := mustImport(t, dir, 49152)
		got := promptOf(t, mustNew(t, md), text)
		require.Equal(t, oracleIDs(t, text, testenv.Python(t), "-c", script, dir), got)
		require.Equal(t, llamaIDs(t, writeGGUF(t, md), text), got)
	})
}

func TestLlamaCppReadsImports(t *testing.T) {
	text, byModel := recordings(t)
	// llama.cpp neither composes accents nor lets a token swallow spaces.
	text = strings.NewReplacer("\u0301", "", "<mask>", "").Replace(text)
	for model, names := range map[string][]string{modelByteLevel: {"llama-bpe", "qwen2"}, modelSentencePiece: {"prepend", "replace"}} {
		for _, name := range names {
			md := mustImport(t, byModel[model].folder(t, name), 1024)
			require.Equal(t, llamaIDs(t, writeGGUF(t, md), text), mustNew(t, md).Encode(text, true), name)
		}
	}
}

// DeepSeek-V4 has DeepSeek-V3's rules under another name.
func TestJoyAIMatchesLlamaCpp(t *testing.T) {
	text, byModel := recordings(t)
	text = strings.ReplaceAll(text, "~", "") // releases of llama.cpp differ on it
	md := byModel[modelByteLevel].metadata(modelByteLevel, "joyai-llm")
	require.Equal(t, llamaIDs(t, writeGGUF(t, md), text), mustNew(t, md).Encode(text, true))
}

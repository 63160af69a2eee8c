package tests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

var (
	onlyFamilies = flag.String("families", "", "make only the saved models whose names match this pattern")
	keepFamilies = flag.String("keep-families", "", "leave the saved models in this folder")
)

// familyTolerance is a share of the largest logit. Our float16 cache is off by up to 2^-11 of each number, so it allows four such roundings.
const familyTolerance = 0.002

type fields = map[string]any

// savedModel is a tiny model that transformers makes and saves. None of its files or names is ours, but for the tokenizer.
type savedModel struct {
	name   string
	config fields
	// options go to save_pretrained, and flags to the converter.
	options fields
	flags   []string
	// unconverted says why llama.cpp's converter cannot take it, and unrun why its programs are no judge of the result.
	unconverted, unrun string
	// mistakes are values for the GGUF's keys, each of which must spoil the logits.
	mistakes fields
}

// tinyConfig gives the sizes that all families have, and then a family's own fields.
func tinyConfig(modelType string, own ...fields) fields {
	return lo.Assign(append([]fields{{
		"model_type": modelType, "vocab_size": 320, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2,
		"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024,
		"bos_token_id": 317, "eos_token_id": 319, "pad_token_id": nil,
	}}, own...)...)
}

// savedContext is the least that llama.cpp allocates.
const savedContext = 256

func TestFamiliesAsTransformersSavesThem(t *testing.T) {
	testenv.Slow(t)
	models := lo.Filter(savedModels, func(m savedModel, _ int) bool { return regexp.MustCompile(*onlyFamilies).MatchString(m.name) })
	tokenizer := testmodel.Folder(t, "llama")
	text := string(lo.Must(os.ReadFile(prose))[:200])
	tokens := open(t, tokenizer).Tokenizer().Encode(text, true)
	require.Greater(t, len(tokens), 128, "DeepSeek-V4's longest block")
	root := saveModels(t, models, tokenizer, tokens)

	for _, m := range models {
		t.Run(m.name, func(t *testing.T) {
			folder := filepath.Join(root, m.name)
			run := func(path string, step int) []float32 {
				return logits(t, open(t, path, jacquard.WithContext(savedContext)), tokens, step)
			}
			want := readFloats(t, filepath.Join(folder, "logits.f32"))
			tolerance := familyTolerance * float64(max(slices.Max(want), -slices.Min(want)))
			assertClose(t, want, run(folder, len(tokens)), tolerance, "the folder")
			assertClose(t, want, run(folder, 1), tolerance, "the folder, token by token")
			if m.unconverted != "" {
				t.Log(m.unconverted)
				return
			}

			converted := filepath.Join(folder, "model.gguf")
			got := run(converted, len(tokens))
			if m.unrun == "" {
				assertClose(t, llamaLogits(t, converted, text, tokens), got, tolerance, "llama.cpp")
				ours := filepath.Join(t.TempDir(), "ours.gguf")
				command(t, "quantize", folder, ours, "Q8_0", "--override-kv", "tokenizer.ggml.add_bos_token=bool:false") // Gemma would add one
				require.Len(t, llamaLogits(t, ours, text, tokens), len(want))
				// The two round activations in different ways, which can change a token's experts. So they compare in floats.
				floats := llamaQuantize(t, ours, "F32", "--allow-requantize")
				assertClose(t, llamaLogits(t, floats, text, tokens), run(floats, len(tokens)), tolerance, "llama.cpp, on what quantize wrote")
			}
			assertClose(t, want, got, tolerance, "the converter's GGUF")
			for key, value := range m.mistakes {
				file := lo.Must(gguf.Open(converted))
				file.Metadata[key] = value
				assert.Greater(t, distance(t, want, run(save(t, &file.File), len(tokens))), 3*tolerance, key)
				require.NoError(t, file.Close())
			}
		})
	}
}

// Nothing in these families is new to a feature. fuse_heads and fuse_attend_quantize have only GPU kernels.
func TestFeaturesFindTheirPatternsInEachFamily(t *testing.T) {
	newUser(t)
	common := []string{"fuse_qkv", "fuse_gate_up", "fuse_residual", "fuse_norm_quantize", "fuse_inplace_rope_pair", "sparse_v"}
	for _, name := range []string{"ministral3", "mixtral", "phi3", "qwen3next", "smollm3"} {
		path := testmodel.GGUF(t, name, dtype.Q40)
		m, session := modeltest.Open(t, path, jacquard.WithEnable(common...), jacquard.WithEnable("fuse_affine_rope_pair"), jacquard.WithCacheTypes("", "q8_0"))
		modeltest.Decoded(t, session, tinyTokens(), 88)
		for _, feature := range common {
			assert.Positive(t, m.KernelCalls()[feature], "%s in %s", feature, name)
		}
		idle := idleFeatures(t, "-m", path, "--device", "hopper", "--cache-type-v", "q8_0")
		assert.Empty(t, lo.Intersect(idle, []string{"fuse_heads", "fuse_qkv", "fuse_gate_up", "fuse_residual", "flash_attention"}), name)
	}
}

// saveModels starts Python once, and returns a folder that has one for each model.
func saveModels(t *testing.T, models []savedModel, tokenizer string, tokens []int32) string {
	t.Helper()
	root := cmp.Or(*keepFamilies, t.TempDir())
	var jobs []fields
	for _, m := range models {
		folder := filepath.Join(root, m.name)
		require.NoError(t, os.MkdirAll(folder, 0o755))
		for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), lo.Must(os.ReadFile(filepath.Join(tokenizer, name))), 0o644))
		}
		jobs = append(jobs, fields{"folder": folder, "config": m.config, "options": m.options, "tokens": tokens, "convert": m.unconverted == "", "flags": m.flags})
	}
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "../scripts/save_models.py", testenv.Converter(t))
	cmd.Stdin = bytes.NewReader(lo.Must(json.Marshal(jobs)))
	execute(t, cmd)
	return root
}

// llamaLogits has llama.cpp's logits for every position, with a float32 cache.
func llamaLogits(t *testing.T, model, text string, tokens []int32) []float32 {
	t.Helper()
	path := filepath.Join(t.TempDir(), "results.gguf")
	llamaTool(t, "llama-results", "-m", model, "-p", text, "-o", path, "-c", fmt.Sprint(savedContext), "-t", "1", "-ctk", "f32", "-ctv", "f32", "-fa", "off")
	file, err := gguf.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	require.Len(t, file.Weights, 2)
	require.Equal(t, []int{len(tokens)}, file.Weights[0].Shape[:1], "its tokens")
	return lo.Must(quant.DecodeWeight(file.Weights[1]))
}

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// assertSamePerplexity holds us to 0.5% of llama.cpp. The two round activations
// to 8 bits in different ways, which moves each token's score a little, either way.
func assertSamePerplexity(t *testing.T, model string, flags ...string) {
	t.Helper()
	assertSamePerplexityOn(t, prose, model, flags...)
}

func assertSamePerplexityOn(t *testing.T, text, model string, flags ...string) {
	t.Helper()
	flags = append([]string{"-m", model, "-f", text}, flags...)
	want, got := llamaPerplexity(t, flags...), perplexity(t, flags...)
	t.Logf("llama.cpp %.4f, jacquard %.4f: %+.3f%%", want, got, 100*(got/want-1))
	assert.InEpsilon(t, want, got, 0.005)
}

func llamaQuantize(t *testing.T, source, recipe string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "quantised.gguf")
	llamaTool(t, "llama-quantize", append(flags, source, path, recipe)...)
	return path
}

// importance makes the matrix without which llama.cpp will not write the smallest IQ types.
func importance(t *testing.T, model string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "importance.gguf")
	llamaTool(t, "llama-imatrix", "-m", model, "-f", prose, "-c", "64", "--chunks", "1", "--no-ppl", "--process-output", "-o", path)
	return path
}

// rareTypes ruin a small model, or take llama-quantize seconds to prepare for, so they have tests of their own.
var rareTypes = []dtype.Type{dtype.IQ1S, dtype.IQ1M, dtype.IQ2XS, dtype.IQ2S, dtype.IQ3XXS, dtype.IQ3S, dtype.TQ10, dtype.TQ20, dtype.NVFP4}

// standardTypes are the other quantised types that llama.cpp has too.
func standardTypes() []dtype.Type {
	return slices.DeleteFunc(dtype.All(), func(typ dtype.Type) bool {
		return !typ.Quantized() || typ.Rotated() || slices.Contains(rareTypes, typ)
	})
}

func TestPerplexityOfARealGGUF(t *testing.T) {
	assertSamePerplexity(t, testenv.RealGGUF(t), "-c", "128")
}

// Rounding Gemma's activations moves the figure for a few hundred tokens by up to
// 1%, here and between llama.cpp's own builds. So this takes a book, in
// chunks of twice the model's window.
func TestPerplexityOfARealGemma(t *testing.T) {
	testenv.Slow(t)
	assertSamePerplexityOn(t, book(t), testenv.RealGemma(t), "-c", "1024", "-b", "1024", "--chunks", "4")
}

// Only ffn_down has rows long enough for the K types here, so each type takes a few layers of it.
func TestPerplexityOfARealMixtureOfEveryType(t *testing.T) {
	flags, types := []string{"--allow-requantize", "--imatrix", importance(t, testenv.RealGGUF(t))}, standardTypes()
	for layer := range 30 {
		flags = append(flags, "--tensor-type", fmt.Sprintf(`blk\.%d\.ffn_down=%s`, layer, types[layer%len(types)]))
	}
	mixture := llamaQuantize(t, testenv.RealGGUF(t), "Q4_K_M", flags...)
	for _, typ := range types {
		require.Contains(t, open(t, mixture).Facts().WeightTypes, strings.ToLower(typ.String()))
	}
	assertSamePerplexity(t, mixture, "-c", "128")
}

func TestPerplexityWithEveryMatrixInOneType(t *testing.T) {
	source := testmodel.GGUF(t, "llama-wide", dtype.F32)
	for _, typ := range standardTypes() {
		t.Run(typ.String(), func(t *testing.T) {
			recipe, flags := typ.String(), []string{"--pure"}
			switch typ {
			case dtype.MXFP4:
				recipe = "MXFP4_MOE"
			case dtype.IQ2XXS: // an embedding has no importance
				flags = append(flags, "--imatrix", importance(t, source), "--token-embedding-type", "Q8_0")
			default:
			}
			model := llamaQuantize(t, source, recipe, flags...)
			require.Contains(t, open(t, model).Facts().WeightTypes, strings.ToLower(typ.String()))
			assertSamePerplexity(t, model, "-c", "256")
		})
	}
}

// inType has llama-quantize give a type to the matrices whose names match a pattern, and Q8_0 to the others.
func inType(t *testing.T, source, importance, pattern string, typ dtype.Type) string {
	t.Helper()
	model := llamaQuantize(t, source, "Q8_0", "--allow-requantize", "--imatrix", importance, "--tensor-type", pattern+"="+typ.String())
	require.Contains(t, open(t, model).Facts().WeightTypes, strings.ToLower(typ.String()))
	return model
}

func TestPerplexityWithEveryLayerInARareType(t *testing.T) {
	source := testmodel.GGUF(t, "llama-wide", dtype.F32)
	matrix := importance(t, source)
	for _, typ := range rareTypes {
		t.Run(typ.String(), func(t *testing.T) {
			if typ != dtype.IQ3S && typ != dtype.TQ10 {
				testenv.Slow(t)
			}
			assertSamePerplexity(t, inType(t, source, matrix, "blk", typ), "-c", "256")
		})
	}
}

// assertNearPerplexity allows 1.5%, for a model that magnifies the difference in the rounding
// of activations: one that few bits have damaged, or whose random router is near ties.
func assertNearPerplexity(t *testing.T, model, context string) (theirs float64) {
	t.Helper()
	flags := []string{"-m", model, "-f", prose, "-c", context}
	want, got := llamaPerplexity(t, flags...), perplexity(t, flags...)
	t.Logf("llama.cpp %.4f, jacquard %.4f: %+.3f%%", want, got, 100*(got/want-1))
	assert.InEpsilon(t, want, got, 0.015)
	return want
}

// Only ffn_down's rows divide by 256, and five layers of it leave even one bit a model that predicts.
func TestPerplexityOfARealModelInRareTypes(t *testing.T) {
	testenv.Slow(t)
	matrix := importance(t, testenv.RealGGUF(t))
	for _, typ := range rareTypes {
		t.Run(typ.String(), func(t *testing.T) {
			pattern := `blk\.1[2-6]\.ffn_down`
			if typ == dtype.NVFP4 {
				pattern = "blk"
			}
			assertNearPerplexity(t, inType(t, testenv.RealGGUF(t), matrix, pattern, typ), "128")
		})
	}
}

func TestLlamaCppRunsWhatWeQuantizeFromFolders(t *testing.T) {
	quantize := func(t *testing.T, folder, typ string) string {
		path := filepath.Join(t.TempDir(), "model.gguf")
		command(t, "quantize", folder, path, typ)
		return path
	}
	for _, typ := range []string{"Q8_0", "Q4_0"} {
		t.Run("SmolLM2/"+typ, func(t *testing.T) {
			assertSamePerplexity(t, quantize(t, testenv.RealFolder(t), typ), "-c", "128")
		})
	}
	// llama.cpp ignores windows and YaRN's betas in Llama and Qwen, and Gemma 3's own scale of scores.
	for _, name := range []string{
		"gemma3", "gemma3-vision", "gemma4", "gemma4-wide", "gemma4-experts",
		"llama", "llama3", "llama-bias", "llama-odd", "qwen2", "qwen2-yarn", "qwen3", "qwen3moe", "qwen35", "qwen35moe",
	} {
		t.Run(name, func(t *testing.T) {
			assertSamePerplexity(t, quantize(t, testmodel.Folder(t, name), "Q8_0"), "-c", "256")
		})
	}
}

func TestTokenizeMatchesLlamaCpp(t *testing.T) {
	awkward := filepath.Join(t.TempDir(), "awkward.txt")
	text := "  Don't\tsplit\r\n\r\n1234567 naïve café 織機 🧵<|im_end|><end_of_turn> a\\nb  \n\n"
	require.NoError(t, os.WriteFile(awkward, []byte(text), 0o644))
	for _, file := range []string{prose, awkward} {
		// The first model of each list is the one that llama.cpp reads.
		for _, models := range [][]string{{testenv.RealGGUF(t), testenv.RealFolder(t)}, {testenv.RealGemma(t)}} {
			ids, _ := llamaTool(t, "llama-tokenize", "-m", models[0], "-f", file, "--ids", "--no-bos", "--no-escape")
			for _, model := range models {
				assert.Equal(t, decode[[]int](t, ids), decode[[]int](t, command(t, "tokenize", "--json", "-m", model, "-f", file)))
			}
		}
	}
}

// The TurboQuant fork of llama.cpp wrote these files and measured them. It rounds
// activations before it rotates them, and allows 1% for that.
func TestTQFixturesGiveTheirStatedPerplexity(t *testing.T) {
	for name, want := range map[string]float64{"llama-tq4_1s.gguf": 1588.47, "llama-tq3_1s.gguf": 1537.00} {
		for _, prefill := range []string{"fast", "exact"} {
			got := perplexity(t, "-m", testenv.Shared(t, "fixtures/"+name), "-f", testenv.Shared(t, "fixtures/prose.txt"),
				"-c", "256", "--chunks", "4", "--prefill", prefill)
			t.Logf("%s, %s prefill: %.2f", name, prefill, got)
			assert.InEpsilon(t, want, got, 0.01, name)
		}
	}
}

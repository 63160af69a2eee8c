package tests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const (
	// encoderTolerance is a share of the largest result. Both sides are float32 throughout, and differ only in the order of their sums.
	encoderTolerance = 1e-4
	// leastCosine is what a search needs of two engines whose vectors go into one index.
	leastCosine = 0.9995

	encoderQuery = "How does a loom lift the warp threads?"
)

var realEncoders = []string{"all-MiniLM-L6-v2", "e5-small-v2", "ms-marco-MiniLM-L6-v2"}

// encoderTexts ends with one that is too long for any of the models.
func encoderTexts() []string {
	return []string{
		"loom", "", "Punched cards tell the loom which warp threads to lift for each pass of the shuttle.",
		"Crème brûlée costs €7.50 at the café; isn't that NAÏVE?\n\tIt is.", "Жаккардовый станок управляется перфокартами.",
		"提花织机用打孔卡片控制经线。ジャカード織機。자카드 직기", "يتحكم نول جاكار في الخيوط ببطاقات مثقبة. जैकार्ड करघा. Ο αργαλειός 🧵",
		"func main() { fmt.Println(x[0]+42) } // https://example.com/a_b?c=1", strings.Repeat(string(lo.Must(os.ReadFile(prose))), 2),
	}
}

func encoderRecording(name string) string { return filepath.Join("testdata", "encoders", name+".f32") }

func encoderFolder(t *testing.T, name string) string {
	t.Helper()
	if slices.Contains(realEncoders, name) {
		return testenv.RealEncoder(t, name)
	}
	return testmodel.Encoder(t, name)
}

// encoded is what scripts/record_encoders.py writes, for the prompts that are named.
func encoded(t *testing.T, m *jacquard.Model, prompts ...string) (all []float32) {
	t.Helper()
	if m.Facts().Purpose == capabilities.PurposeRerank {
		ranks, err := m.Rerank(t.Context(), encoderQuery, encoderTexts(), jacquard.Reranking{Truncate: true})
		require.NoError(t, err)
		scores := make([]float32, len(ranks))
		for i, r := range ranks {
			scores[r.Index] = float32(r.Score)
			assert.GreaterOrEqual(t, ranks[max(0, i-1)].Score, r.Score)
		}
		return scores
	}
	for _, prompt := range prompts {
		vectors, err := m.Embed(t.Context(), encoderTexts(), jacquard.Embedding{Prompt: prompt, Truncate: true})
		require.NoError(t, err)
		for _, v := range vectors {
			all = append(all, v.Values...)
		}
	}
	return all
}

func assertEncoded(t *testing.T, name string, got []float32, what string) {
	t.Helper()
	want := readFloats(t, encoderRecording(name))
	if 2*len(got) == len(want) { // those of the default prompt
		want = want[:len(got)]
	}
	assertClose(t, want, got, encoderTolerance*float64(max(slices.Max(want), -slices.Min(want))), what)
}

func lowestCosine(a, b []float32, width int) float64 {
	lowest := 1.0
	for at := 0; at < len(b); at += width {
		var ab, aa, bb float64
		for i := at; i < at+width; i++ {
			ab, aa, bb = ab+float64(a[i]*b[i]), aa+float64(a[i]*a[i]), bb+float64(b[i]*b[i])
		}
		lowest = min(lowest, ab/math.Sqrt(aa*bb))
	}
	return lowest
}

func TestTinyEncodersMatchSentenceTransformers(t *testing.T) {
	for _, name := range testmodel.Encoders() {
		t.Run(name, func(t *testing.T) {
			folder := testmodel.Encoder(t, name)
			assertEncoded(t, name, encoded(t, open(t, folder), "", "query"), "the folder")

			// What quantize writes has all that the folder says.
			path := filepath.Join(t.TempDir(), "q8.gguf")
			command(t, "quantize", folder, path, "q8_0")
			got, want := encoded(t, open(t, path), "", "query"), readFloats(t, encoderRecording(name))
			assert.Equal(t, encoded(t, open(t, folder, jacquard.WithQuant("q8_0", false)), "", "query"), got)
			assert.Greater(t, lowestCosine(want, got, len(want)), 0.995, "eight bits err by 0.5% in each of a dozen products or more")
		})
	}
}

func TestRealEncodersMatchSentenceTransformers(t *testing.T) {
	for _, name := range realEncoders {
		t.Run(name, func(t *testing.T) {
			m := open(t, encoderFolder(t, name))
			got, want := encoded(t, m, ""), readFloats(t, encoderRecording(name))
			assertEncoded(t, name, got, "the folder")
			if width := m.Facts().Dimensions; width > 0 {
				t.Logf("the lowest cosine is %.9f", lowestCosine(want, got, width))
				assert.Greater(t, lowestCosine(want, got, width), leastCosine)
				return
			}
			for i := range want {
				for j := range i {
					assert.Equal(t, want[i] > want[j], got[i] > got[j], "the order of documents %d and %d", i, j)
				}
			}
		})
	}
}

func TestEncodersRunOnAGPU(t *testing.T) {
	for _, name := range append(testmodel.Encoders(), realEncoders...) {
		t.Run(name, func(t *testing.T) {
			if name != "bert-reranker" && name != "embeddinggemma" { // which have every operation between them
				testenv.Slow(t)
			}
			folder := encoderFolder(t, name)
			options := []jacquard.Option{jacquard.WithDevice("vulkan"), jacquard.WithPlugins(vulkan.New(testenv.Vulkan(t)))}
			m := open(t, folder, options...)
			require.Equal(t, "vulkan", m.Plan().Device.API)
			assertEncoded(t, name, encoded(t, m, ""), "lavapipe")
			if name == "bert-reranker" {
				assertEncoded(t, name, encoded(t, open(t, folder, append(options, jacquard.WithGPULayers(1))...), ""), "a layer on each device")
			}
		})
	}
}

// One start of Python renews the recordings, and has llama.cpp's converter write each model.
func TestRecordedEncodersAreCurrentAndConvert(t *testing.T) {
	testenv.Slow(t)
	names, dir := append(testmodel.Encoders(), realEncoders...), t.TempDir()
	jobs := lo.Map(names, func(name string, _ int) fields {
		return fields{
			"folder": encoderFolder(t, name), "texts": encoderTexts(), "output": filepath.Join(dir, name), "gguf": filepath.Join(dir, name+".gguf"),
			"query": lo.Ternary(strings.Contains(name, "reranker") || strings.Contains(name, "marco"), encoderQuery, ""), "tiny": !slices.Contains(realEncoders, name),
		}
	})
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "../scripts/record_encoders.py", testenv.Converter(t))
	cmd.Stdin = bytes.NewReader(lo.Must(json.Marshal(jobs)))
	execute(t, cmd)
	for i, name := range names {
		t.Run(name, func(t *testing.T) {
			if *update {
				require.NoError(t, os.WriteFile(encoderRecording(name), contents(t, filepath.Join(dir, name)), 0o644))
			}
			assertEncoded(t, name, readFloats(t, filepath.Join(dir, name)), "today's oracle")
			checkConverted(t, name, jobs[i]["folder"].(string), filepath.Join(dir, name+".gguf"))
		})
	}
}

// checkConverted gives the converter's file what it has no keys for, and a tiny one its tokenizer.
func checkConverted(t *testing.T, name, folder, path string) {
	if name == "bert-reranker" || name == "ms-marco-MiniLM-L6-v2" {
		_, err := jacquard.Resolve(path)
		require.ErrorContains(t, err, "llama.cpp's converter leaves that out")
		return
	}
	ours := filepath.Join(t.TempDir(), "ours.gguf")
	command(t, "quantize", folder, ours, "q8_0")
	whole, file := lo.Must(gguf.Open(ours)), lo.Must(gguf.Open(path))
	defer func() { require.NoError(t, errors.Join(whole.Close(), file.Close())) }()
	for key, value := range whole.Metadata {
		if strings.Contains(key, ".text.") || strings.HasSuffix(key, "_tanh") || strings.HasPrefix(key, "tokenizer.") && !slices.Contains(realEncoders, name) {
			file.Metadata[key] = value
		}
	}
	if name == "xlm-roberta" { // the converter writes only EmbeddingGemma's dense layers
		file.Weights = append(file.Weights, exactDense(t, folder)...)
	}
	assertEncoded(t, name, encoded(t, open(t, save(t, &file.File)), ""), "the converter's GGUF")
}

func exactDense(t *testing.T, folder string) []*graph.Weight {
	layer := lo.Must(safetensors.Open(filepath.Join(folder, "2_Dense", "model.safetensors")))
	t.Cleanup(func() { require.NoError(t, layer.Close()) })
	for _, w := range layer.Weights {
		w.Name = strings.Replace(w.Name, "linear", "dense_2", 1)
	}
	return layer.Weights
}

func TestAnEncoderComesFromTheHubWithItsPooling(t *testing.T) {
	testenv.Slow(t)
	testenv.Network(t)
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	assertEncoded(t, "all-MiniLM-L6-v2", encoded(t, open(t, "hf:sentence-transformers/all-MiniLM-L6-v2"), ""), "the download")
}

func TestTheCommandsTakeAnEncoderOrSayWhyNot(t *testing.T) {
	newUser(t)
	folder := testmodel.Encoder(t, "bert")
	assert.Contains(t, string(command(t, "show", folder)), "embeds texts, in 64 dimensions")
	assert.Contains(t, resolveOutput(t, "-m", folder, "--device", "hopper"), "bert")
	report := decode[struct{ Healthy bool }](t, command(t, "doctor", "-m", testmodel.Encoder(t, "bert-reranker"), "--quant", "q8_0", "--json"))
	assert.True(t, report.Healthy)
	for _, args := range [][]string{{"run", "hello"}, {"perplexity", "-f", prose, "-c", "32"}, {"bench", "-p", "8", "-n", "2"}, {"qualify", "fuse_qkv"}} {
		var stderr bytes.Buffer
		assert.NotZero(t, cli.Jacquard(t.Context(), append(args, "-m", folder), cli.IO{In: strings.NewReader(""), Out: io.Discard, Err: &stderr}))
		assert.Contains(t, stderr.String(), "one that generates text", args)
	}
}

// This is for profiles, on one thread. peerbench embed has the peers.
func BenchmarkEmbedding(b *testing.B) {
	for _, quant := range []string{"", "q8_0"} {
		m := open(b, testenv.RealEncoder(b, realEncoders[0]), jacquard.WithThreads(1), jacquard.WithQuant(quant, false))
		for kind, texts := range map[string][]string{"queries": slices.Repeat([]string{encoderQuery}, 88), "passages": slices.Repeat(encoderTexts()[8:], 4)} {
			b.Run(kind+"/"+cmp.Or(quant, "f32"), func(b *testing.B) {
				for b.Loop() {
					lo.Must(m.Embed(b.Context(), texts, jacquard.Embedding{Truncate: true}))
				}
			})
		}
	}
}

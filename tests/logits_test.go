package tests

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

var update = flag.Bool("update", false, "rewrite the recordings in testdata of the tests that run")

// tinyTolerance bounds the distance from the recorded logits. transformers keeps
// keys and values as float32 and we as float16, which is off by up to 2^-11 of
// each; this allows 16 such roundings. TestRecordedLogitsAreCurrent checks that
// the same rounding moves transformers' own sample by less.
const tinyTolerance = 16.0 / 2048

// floatTolerance is for a model that rounds nothing. Only the order of float32 sums
// differs, which moves transformers' own logits by 1e-5 between a prompt and single steps.
const floatTolerance = 2e-4

// stride is the share of a tiny model's logits that is recorded. It divides no
// vocabulary's size, so that the sample meets every position and every token.
const stride = 13

// tinyTokens is a prompt that runs well past every sliding window.
func tinyTokens() []int32 { return randomTokens(90) }

func randomTokens(n int) []int32 {
	random := rand.NewPCG(1, 2)
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = int32(random.Uint64() % 300)
	}
	return tokens
}

func open(t testing.TB, model string, options ...jacquard.Option) *jacquard.Model {
	t.Helper()
	m, err := jacquard.Open(t.Context(), model, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, m.Close()) })
	return m
}

// logits gives those of every position, feeding the tokens step at a time.
func logits(t *testing.T, m *jacquard.Model, tokens []int32, step int) []float32 {
	t.Helper()
	session, err := m.NewSession()
	require.NoError(t, err)
	var all []float32
	for from := 0; from < len(tokens); from += step {
		require.NoError(t, session.Evaluate(t.Context(), tokens[:min(from+step, len(tokens))], from,
			func(_ int, logits []float32) { all = append(all, logits...) }))
	}
	require.NoError(t, session.Close())
	require.Equal(t, len(tokens)*m.Facts().Vocabulary, len(all)) //nolint:testifylint // Len would print them
	return all
}

func sample(all []float32) (kept []float32) {
	for i := 0; i < len(all); i += stride {
		kept = append(kept, all[i])
	}
	return kept
}

// distance is the largest difference. It is NaN if any value is.
func distance(t *testing.T, a, b []float32) (worst float64) {
	t.Helper()
	require.NotEmpty(t, a)
	require.Equal(t, len(a), len(b)) //nolint:testifylint // Len would print them
	for i := range a {
		worst = max(worst, math.Abs(float64(a[i]-b[i])))
	}
	return worst
}

func assertClose(t *testing.T, want, got []float32, tolerance float64, what string) {
	t.Helper()
	d := distance(t, want, got)
	t.Logf("%s: %.2g of %.2g", what, d, tolerance)
	assert.InDelta(t, 0, d, tolerance, what)
}

func readFloats(t *testing.T, path string) []float32 {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	values := make([]float32, len(data)/4)
	_, err = binary.Decode(data, binary.LittleEndian, values)
	require.NoError(t, err)
	return values
}

func recording(name string) string { return filepath.Join("testdata", "logits", name+".f32") }

// oracle is transformers' logits in float32, and with its cache rounded as ours is.
type oracle struct{ exact, rounded []float32 }

// check takes its tolerances from what the rounding alone does to the oracle.
// Nothing else differs but the order of float32 sums. That tips a few roundings
// the other way, so we are near the rounded logits without being equal to them.
func (o oracle) check(t *testing.T, got []float32, what string) {
	t.Helper()
	rounding := distance(t, o.exact, o.rounded)
	if rounding == 0 {
		assertClose(t, o.exact[:len(got)], got, floatTolerance, what)
		return
	}
	assertClose(t, o.exact[:len(got)], got, 2*rounding, what)
	assertClose(t, o.rounded[:len(got)], got, rounding, what+", against a float16 cache")
}

// transformers runs the oracle on each folder.
func transformers(t *testing.T, tokens []int32, folders ...string) []oracle {
	t.Helper()
	var jobs []map[string]any
	for _, folder := range folders {
		jobs = append(jobs, map[string]any{"folder": folder, "tokens": tokens})
	}
	return runOracle(t, jobs)
}

// runOracle takes the script's jobs, and names their outputs.
func runOracle(t *testing.T, jobs []map[string]any) []oracle {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "../scripts/record_logits.py")
	dir := t.TempDir()
	out := func(i int) string { return filepath.Join(dir, fmt.Sprint(i)) }
	for i, job := range jobs {
		job["out"] = out(i)
	}
	input, err := json.Marshal(jobs)
	require.NoError(t, err)
	cmd.Stdin = bytes.NewReader(input)
	execute(t, cmd)
	results := make([]oracle, len(jobs))
	for i := range results {
		both := readFloats(t, out(i))
		results[i] = oracle{both[:len(both)/2], both[len(both)/2:]}
	}
	return results
}

func TestTinyModelsAgreeWithRecordedLogits(t *testing.T) {
	tokens := tinyTokens()
	for _, name := range testmodel.Names() {
		t.Run(name, func(t *testing.T) {
			want := readFloats(t, recording(name))
			for form, path := range map[string]string{
				"folder":    testmodel.Folder(t, name),
				"F32 GGUF":  testmodel.GGUF(t, name, dtype.F32),
				"F16 GGUF":  testmodel.GGUF(t, name, dtype.F16),
				"BF16 GGUF": testmodel.GGUF(t, name, dtype.BF16),
			} {
				m := open(t, path)
				for _, step := range []int{len(tokens), 23, 1} {
					assertClose(t, want, sample(logits(t, m, tokens, step)), tinyTolerance, fmt.Sprintf("%s, %d at a time", form, step))
				}
			}
		})
	}
}

// The tolerance is worth something only if small mistakes exceed it.
func TestToleranceCatchesPlantedMistakes(t *testing.T) {
	for _, c := range []struct {
		model, key string
		value      any
	}{
		{"gemma3", "gemma3.attention.sliding_window", uint32(25)},
		{"gemma3", "gemma3.rope.freq_base_swa", float32(5500)},
		{"gemma3-vision", "gemma3.attention.sliding_window_pattern", uint32(7)},
		{"gemma3-capped", "gemma3.attention.scale", float32(0.125)},
		{"gemma3-capped", "gemma3.final_logit_softcapping", float32(3.7)},
		{"gemma4", "gemma4.final_logit_softcapping", float32(6)},
		{"gemma4", "gemma4.rope.freq_base", float32(900000)},
		{"gemma4-wide", "gemma4.attention.sliding_window", uint32(31)},
		{"gemma4-experts", "gemma4.expert_used_count", uint32(4)},
		{"glm4-lite", "deepseek2.expert_gating_func", uint32(1)},
		{"glm4-lite", "deepseek2.expert_weights_norm", false},
		{"glm4-lite", "deepseek2.expert_weights_scale", float32(1.7)},
		{"glm4-lite", "deepseek2.rope.freq_base", float32(90000)},
		{"gpt-oss", "gpt-oss.swiglu_clamp_exp", float32(7)},
		{"gpt-oss", "gpt-oss.attention.sliding_window", uint32(17)},
		{"gpt-oss", "gpt-oss.attention.sliding_window_pattern", []bool{false, true}},
		{"gpt-oss", "gpt-oss.rope.scaling.yarn_truncate", true},
		{"llama", "llama.rope.freq_base", float32(90000)},
		{"llama", "llama.attention.layer_norm_rms_epsilon", float32(1e-3)},
		{"llama-bias", "llama.rope.scaling.factor", float32(4.1)},
		{"mistral", "llama.attention.sliding_window", uint32(20)},
		{"ministral3", "mistral3.attention.temperature_scale", float32(0.08)},
		{"ministral3", "mistral3.rope.scaling.attn_factor", float32(1)},
		{"mixtral", "llama.expert_weights_norm", false},
		{"phi3", "phi3.rope.scaling.original_context_length", uint32(testmodel.Context)},
		{"phi3", "phi3.rope.scaling.attn_factor", float32(1)},
		{"smollm3", "smollm3.attention.rope_pattern", []bool{true, true}},
		{"qwen3next", "qwen3next.rope.dimension_count", uint32(16)},
		{"qwen2-yarn", "qwen2.rope.scaling.original_context_length", uint32(512)},
		{"qwen3-yarn", "qwen3.rope.scaling.yarn_truncate", true},
		{"qwen3-yarn", "qwen3.rope.scaling.attn_factor", float32(1)},
		{"qwen3-window", "qwen3.attention.sliding_window_pattern", []bool{true, true, true}},
		{"qwen3moe", "qwen3moe.expert_used_count", uint32(4)},
		{"qwen3moe", "qwen3moe.expert_weights_norm", false},
		{"qwen3moe-mixed", "qwen3moe.expert_weights_norm", true},
		{"qwen3moe-mixed", "qwen3moe.attention.sliding_window", uint32(30)},
		{"qwen35", "qwen35.rope.dimension_count", uint32(18)},
		{"qwen35-mixed", "qwen35.rope.scaling.factor", float32(4.5)},
		{"qwen35moe", "qwen35moe.expert_weights_norm", false},
	} {
		path := rewrite(t, c.model, func(f *plugin.File) { f.Metadata[c.key] = c.value })
		d := distance(t, readFloats(t, recording(c.model)), sample(logits(t, open(t, path), tinyTokens(), 90)))
		t.Logf("%s: %.2g", c.key, d)
		assert.Greater(t, d, 3*tinyTolerance, c.key)
	}
}

// So must a small tensor that does nothing.
func TestToleranceCatchesATensorThatIsPassedOver(t *testing.T) {
	for _, c := range []struct {
		model, tensor string
		neutral       float32
	}{
		{"glm4-lite", "blk.1.exp_probs_b.bias", 0},
		{"gpt-oss", "blk.0.attn_sinks.weight", -100},
		{"gpt-oss", "blk.1.attn_sinks.weight", -100},
		{"gpt-oss", "blk.1.attn_output.bias", 0},
		{"gpt-oss", "blk.1.ffn_gate_inp.bias", 0},
		{"gpt-oss", "blk.1.ffn_gate_exps.bias", 0},
		{"gpt-oss", "blk.1.ffn_up_exps.bias", 0},
		{"gpt-oss", "blk.1.ffn_down_exps.bias", 0},
	} {
		path := rewrite(t, c.model, func(f *plugin.File) {
			w := f.Weights[slices.IndexFunc(f.Weights, func(w *graph.Weight) bool { return w.Name == c.tensor })]
			all := graph.Vector(w.Name, slices.Repeat([]float32{c.neutral}, w.Rows()*w.Cols())).Source.(graph.Memory)
			w.Source = graph.Memory{Data: all.Data, RowBytes: w.RowBytes()}
		})
		assert.Greater(t, distance(t, readFloats(t, recording(c.model)), sample(logits(t, open(t, path), tinyTokens(), 90))), 3*tinyTolerance, c.tensor)
	}
}

// The first converters wrote none of these keys, and what their files mean is not the usual default.
func TestPublishedFilesMayLackAKey(t *testing.T) {
	for model, keys := range map[string][]string{
		"glm4-lite": {"deepseek2.expert_gating_func", "deepseek2.expert_group_count", "deepseek2.expert_group_used_count"},
		"gpt-oss":   {"gpt-oss.rope.scaling.yarn_truncate", "gpt-oss.attention.sliding_window_pattern"},
	} {
		path := rewrite(t, model, func(f *plugin.File) {
			for _, key := range keys {
				require.Contains(t, f.Metadata, key)
				delete(f.Metadata, key)
			}
		})
		assertClose(t, readFloats(t, recording(model)), sample(logits(t, open(t, path), tinyTokens(), 90)), tinyTolerance, model)
	}
}

// The tiny folders' own tokenizer asks for no BOS.
func TestAGemmaFolderAlwaysStartsWithBOS(t *testing.T) {
	for name, want := range map[string]bool{"gemma4": true, "llama": false} {
		_, wanted := open(t, testmodel.Folder(t, name)).Tokenizer().BOS()
		assert.Equal(t, want, wanted, name)
	}
}

// Some converters write the experts' gate and up matrices as two tensors.
func TestExpertsMayComeWithGateAndUpApart(t *testing.T) {
	path := rewrite(t, "gemma4-experts", func(f *plugin.File) {
		for _, w := range f.Weights {
			if !strings.Contains(w.Name, "gate_up") {
				continue
			}
			data, err := w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))
			require.NoError(t, err)
			var halves [2][]byte
			for i, matrix := range slices.Collect(slices.Chunk(data, w.Shape[1]/2*w.RowBytes())) {
				halves[i%2] = append(halves[i%2], matrix...)
			}
			w.Shape[1] /= 2
			up := *w
			w.Name, w.Source = strings.Replace(w.Name, "gate_up", "gate", 1), graph.Memory{Data: halves[0], RowBytes: w.RowBytes()}
			up.Name, up.Source = strings.Replace(up.Name, "gate_up", "up", 1), graph.Memory{Data: halves[1], RowBytes: w.RowBytes()}
			f.Weights = append(f.Weights, &up)
		}
	})
	assertClose(t, readFloats(t, recording("gemma4-experts")), sample(logits(t, open(t, path), tinyTokens(), 90)), tinyTolerance, "apart")
}

// rewrite saves a tiny model after a change.
func rewrite(t *testing.T, name string, change func(*plugin.File)) string {
	t.Helper()
	file, err := testmodel.File(name, dtype.F32)
	require.NoError(t, err)
	change(file)
	return save(t, file)
}

func save(t *testing.T, file *plugin.File) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))
	return path
}

func assertRecorded(t *testing.T, name string, want oracle) {
	t.Helper()
	if *update {
		data, err := binary.Append(nil, binary.LittleEndian, sample(want.exact))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(recording(name), data, 0o644))
	}
	// Versions of torch, and processors, order their float32 sums differently.
	assertClose(t, sample(want.exact), readFloats(t, recording(name)), 1e-4, name+", recorded")
}

// With the oracle at hand, every logit is compared, and not only the sample.
func TestRecordedLogitsAreCurrent(t *testing.T) {
	names, tokens := testmodel.Names(), tinyTokens()
	var folders []string
	for _, name := range names {
		folders = append(folders, testmodel.Folder(t, name))
	}
	for i, want := range transformers(t, tokens, folders...) {
		assertRecorded(t, names[i], want)
		assertClose(t, sample(want.exact), sample(want.rounded), tinyTolerance, names[i]+", rounding alone")
		want.check(t, logits(t, open(t, folders[i]), tokens, len(tokens)), names[i])
	}
}

func TestSmolLM2AgreesWithTransformers(t *testing.T) {
	folder := testenv.RealFolder(t)
	m := open(t, folder)
	text, err := os.ReadFile(prose)
	require.NoError(t, err)
	tokens := m.Tokenizer().Encode("<|im_start|>user\n"+string(text), true)[:160]
	want := transformers(t, tokens, folder)[0]
	want.check(t, logits(t, m, tokens, len(tokens)), "prefill")
	want.check(t, logits(t, m, tokens[:48], 1), "token by token")
}

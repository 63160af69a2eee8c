package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"log/slog"
	"maps"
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
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

var loraConverter = flag.String("lora-converter", "", "llama.cpp's convert_lora_to_gguf.py, for recording adapters")

// adapterCase is a tiny model, the modules that PEFT adapts in it, and the rest of its LoraConfig.
type adapterCase struct {
	model, modules string
	config         map[string]any
	// converted says that llama.cpp's converter made a GGUF of it, which has room for alpha alone.
	converted bool
}

const (
	attentionModules = "q_proj k_proj v_proj o_proj "
	denseModules     = attentionModules + "gate_proj up_proj down_proj "
)

var adapterCases = map[string]adapterCase{
	"llama": {"llama", denseModules + "embed_tokens lm_head", map[string]any{"r": 3, "lora_alpha": 6}, true},
	"patterns": {"qwen3", denseModules, map[string]any{
		"use_rslora": true, "rank_pattern": map[string]int{"q_proj": 5, "^model.layers.1.mlp.up_proj": 1},
		"alpha_pattern": map[string]int{"1.self_attn.v_proj": 9, "v_proj": 1},
	}, false},
	"tied":      {"gemma3", "q_proj down_proj embed_tokens lm_head", nil, false},
	"gemma4":    {"gemma4", "q_proj o_proj per_layer_input_gate per_layer_projection", nil, false},
	"phi3":      {"phi3", "qkv_proj gate_up_proj", nil, true},
	"qwen35":    {"qwen35", attentionModules + "in_proj_qkv in_proj_z in_proj_a in_proj_b", nil, true},
	"columns":   {"qwen35", "out_proj", nil, false},
	"qwen3next": {"qwen3next", "in_proj_qkvz in_proj_ba out_proj", nil, false},
	"mixtral":   {"mixtral", attentionModules, nil, false},
	"gpt-oss":   {"gpt-oss", attentionModules, nil, false},
	"glm4-lite": {"glm4-lite", "q_a_proj q_b_proj kv_a_proj_with_mqa o_proj", nil, false},
	"deepseek4": {"deepseek4", "q_a_proj self_attn.q_b_proj o_b_proj", nil, false},
}

func adapterPath(name string, file ...string) string {
	return filepath.Join(append([]string{"testdata", "adapters", name}, file...)...)
}

// adapterTokens runs past the tiny models' windows.
func adapterTokens() []int32 { return randomTokens(40) }

func recordAdapters(t *testing.T) {
	t.Helper()
	var jobs []map[string]any
	for _, name := range slices.Sorted(maps.Keys(adapterCases)) {
		c := adapterCases[name]
		jobs = append(jobs, map[string]any{
			"folder": testmodel.Folder(t, c.model), "tokens": adapterTokens(), "stride": stride, "out": adapterPath(name),
			"config":    lo.Assign(map[string]any{"r": 2, "lora_alpha": 3, "target_modules": strings.Fields(c.modules)}, c.config),
			"converter": lo.Ternary(c.converted, *loraConverter, ""),
		})
	}
	input, err := json.Marshal(jobs)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "../scripts/record_adapters.py")
	cmd.Stdin = bytes.NewReader(input)
	execute(t, cmd)
}

// adaptedLogits fails on any warning, such as that of a feature which the self-check turns off.
func adaptedLogits(t *testing.T, model string, step int, options ...jacquard.Option) []float32 {
	t.Helper()
	var log bytes.Buffer
	m := open(t, model, append(options, jacquard.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))))...)
	assert.Empty(t, log.String())
	return sample(logits(t, m, adapterTokens(), step))
}

func TestAdaptersAgreeWithPEFT(t *testing.T) {
	if *update {
		recordAdapters(t)
	}
	for name, c := range adapterCases {
		t.Run(name, func(t *testing.T) {
			want := readFloats(t, adapterPath(name, "logits.f32"))
			folder, file := testmodel.Folder(t, c.model), testmodel.GGUF(t, c.model, dtype.F32)
			peft := jacquard.WithAdapter(adapterPath(name), 1)
			assertClose(t, want, adaptedLogits(t, folder, 40, peft), tinyTolerance, "on a folder")
			assertClose(t, want, adaptedLogits(t, file, 1, peft), tinyTolerance, "on a GGUF, token by token")
			if c.converted {
				assertClose(t, want, adaptedLogits(t, file, 23, jacquard.WithAdapter(adapterPath(name, "adapter.gguf"), 1)), tinyTolerance, "converted")
			}
			for _, scale := range []float32{0, 0.75} {
				d := distance(t, want, adaptedLogits(t, file, 40, jacquard.WithAdapter(adapterPath(name), scale), jacquard.WithoutSelfCheck()))
				t.Logf("at a scale of %v: %.2g", scale, d)
				assert.Greater(t, d, 3*tinyTolerance)
			}
		})
	}
}

func TestAdaptersAddUp(t *testing.T) {
	got := adaptedLogits(t, testmodel.Folder(t, "llama"), 40,
		jacquard.WithAdapter(adapterPath("llama"), 1.5), jacquard.WithAdapter(adapterPath("llama", "adapter.gguf"), -0.5))
	assertClose(t, readFloats(t, adapterPath("llama", "logits.f32")), got, tinyTolerance, "one and a half, less a half")
}

func TestAnAdapterOnAGPU(t *testing.T) {
	gpu := jacquard.WithPlugins(vulkan.New(testenv.Vulkan(t)))
	want, model := readFloats(t, adapterPath("llama", "logits.f32")), testmodel.Folder(t, "llama")
	check := func(t *testing.T, option jacquard.Option) {
		m := open(t, model, jacquard.WithAdapter(adapterPath("llama"), 1), gpu, jacquard.WithDevice("vulkan"), option)
		assertClose(t, want, sample(logits(t, m, adapterTokens(), 39)), tinyTolerance, "lavapipe")
	}
	check(t, jacquard.WithoutSelfCheck())
	t.Run("self-checked, and shared with the CPU", func(t *testing.T) {
		testenv.Slow(t)
		check(t, jacquard.WithGPULayers(1))
	})
}

// Rounding to 8 bits moves the logits far less than the adapter does, whether that is beside the weights or in them.
func TestAnAdapterOnQuantisedWeights(t *testing.T) {
	want, model := readFloats(t, adapterPath("llama", "logits.f32")), testmodel.Folder(t, "llama")
	adapter, quant := jacquard.WithAdapter(adapterPath("llama"), 1), jacquard.WithQuant("q8_0", true)
	rounding := distance(t, adaptedLogits(t, model, 40), adaptedLogits(t, model, 40, quant))
	require.Greater(t, distance(t, want, adaptedLogits(t, model, 40, quant)), 4*rounding)
	assertClose(t, want, adaptedLogits(t, model, 1, adapter, quant), 2*rounding, "beside")

	merged := filepath.Join(t.TempDir(), "merged.gguf")
	command(t, "quantize", model, merged, "q8_0", "--pure", "--lora", adapterPath("llama"), "--lora-scaled", adapterPath("llama", "adapter.gguf")+":0")
	assertClose(t, want, adaptedLogits(t, merged, 40), 2*rounding, "merged")

	err := jacquard.Quantize(t.Context(), testmodel.Folder(t, "gemma3"), merged, quant, jacquard.WithAdapter(adapterPath("tied"), 1))
	assert.ErrorContains(t, err, "the output is the same matrix")
}

func TestASavedSessionKnowsItsAdapter(t *testing.T) {
	model, path := testmodel.Folder(t, "llama"), filepath.Join(t.TempDir(), "session")
	adapted := func(scale float32) *jacquard.Model {
		return open(t, model, jacquard.WithAdapter(adapterPath("llama"), scale))
	}
	first, err := adapted(1).NewSession()
	require.NoError(t, err)
	require.NoError(t, first.Evaluate(t.Context(), adapterTokens(), 39, func(int, []float32) {}))
	require.NoError(t, first.Save(path))
	_, err = adapted(1).LoadSession(path)
	require.NoError(t, err)
	for _, other := range []*jacquard.Model{adapted(0.5), open(t, model)} {
		_, err = other.LoadSession(path)
		require.ErrorContains(t, err, "fingerprint")
	}
}

func TestAdaptersThatAreRefused(t *testing.T) {
	llama := testmodel.Folder(t, "llama")
	refused := func(model, adapter, want string) {
		t.Helper()
		_, err := jacquard.Open(t.Context(), model, jacquard.WithAdapter(adapter, 1))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "\n")
	}
	refused(llama, "nowhere", "name a GGUF file, a PEFT folder")
	refused(llama, llama, "has no adapter_config.json")
	refused(llama, testmodel.GGUF(t, "llama", dtype.F32), "name it with -m")
	refused(llama, adapterPath("phi3", "adapter.gguf"), "it is for a phi3 model")
	refused(llama, adapterPath("phi3"), "not in this model's language part")
	refused(testmodel.Folder(t, "llama-odd"), adapterPath("llama", "adapter.gguf"), "it is for another model")
	refused(rewrite(t, "llama", func(f *plugin.File) {
		named := func(name string) *graph.Weight {
			return f.Weights[slices.IndexFunc(f.Weights, func(w *graph.Weight) bool { return w.Name == name })]
		}
		named("output.weight").Source = named("token_embd.weight").Source
	}), adapterPath("llama"), "output.weight that is not the model's")
	for _, adapter := range []string{adapterPath("llama"), adapterPath("llama", "adapter.gguf")} {
		_, err := jacquard.Open(t.Context(), adapter)
		require.ErrorContains(t, err, "name it with --lora")
	}

	for want, change := range map[string]map[string]any{
		`"use_dora"`:                {"use_dora": true},
		`"modules_to_save"`:         {"modules_to_save": []string{"norm"}},
		`"alora_invocation_tokens"`: {"alora_invocation_tokens": []int{1}},
		`"target_parameters"`:       {"target_parameters": []string{"experts.down_proj"}},
		`"bias"`:                    {"bias": "all"},
		`"use_next_years_lora"`:     {"use_next_years_lora": 1},
		`"pissa"`:                   {"init_lora_weights": "pissa"},
		`"IA3"`:                     {"peft_type": "IA3"},
		"ensure_weight_tying":       {"ensure_weight_tying": true},
		"has the rank 3":            {"r": 4},
		`the pattern "(?!x)"`:       {"alpha_pattern": map[string]int{"(?!x)": 1}},
	} {
		dir := filepath.Join(t.TempDir(), "adapter")
		require.NoError(t, os.CopyFS(dir, os.DirFS(adapterPath("llama"))))
		path := filepath.Join(dir, "adapter_config.json")
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		text, err = json.Marshal(lo.Assign(decode[map[string]any](t, text), change))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, text, 0o600))
		refused(llama, dir, want)
	}

	filled := func(name string, shape ...int) *graph.Weight {
		w := &graph.Weight{Name: name, Type: dtype.F32, Shape: shape}
		w.Source = graph.Memory{Data: bytes.Repeat([]byte{60}, w.Bytes()), RowBytes: w.RowBytes()}
		return w
	}
	width := open(t, llama).Facts().Width
	pair := func(name string, rank, rows int) []*graph.Weight {
		return []*graph.Weight{filled(name+".lora_a", width, 2), filled(name+".lora_b", rank, rows)}
	}
	for want, weights := range map[string][]*graph.Weight{
		"no LoRA tensors":              nil,
		"is no LoRA factor":            append(pair("blk.0.ffn_up.weight", 2, 1), filled("output_norm.weight", width)),
		"only one of the two":          pair("blk.0.ffn_up.weight", 2, 1)[:1],
		"the ranks 2 and 3":            pair("blk.0.ffn_up.weight", 3, 1),
		"which this model lacks":       pair("blk.99.ffn_up.weight", 2, 1),
		"not supported in this family": pair("output_norm.weight", 2, 1),
		"routed experts":               {filled("blk.0.ffn_up_exps.weight.lora_a", width, 2, 4), filled("blk.0.ffn_up_exps.weight.lora_b", 2, 8, 4)},
	} {
		md := plugin.Metadata{"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
		refused(llama, save(t, &plugin.File{Metadata: md, Weights: weights}), want)
	}
}

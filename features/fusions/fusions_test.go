package fusions_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/features/fusions"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func specs() map[string]plugin.Spec {
	return lo.SliceToMap(fusions.New(), func(p plugin.Plugin) (string, plugin.Spec) {
		spec := p.(plugin.Feature).Spec()
		return spec.Name, spec
	})
}

// named gives the fusions' names from a list without their prefix.
func named(list string) []string {
	return lo.Map(strings.Fields(list), func(name string, _ int) string { return "fuse_" + name })
}

// withNeeds adds the fusions that some cannot run without.
func withNeeds(names ...string) []string {
	all := specs()
	return lo.Union(names, lo.FlatMap(names, func(name string, _ int) []string { return all[name].Needs }))
}

// run gives the logits of a long step, a short one, another long one and then of
// decode steps, which end blocks of 4 and of 128. Only some fusions are on: all are
// forced, and the rest rolled back. The self-check would hide a wrong one.
func run(t *testing.T, path string, on []string, options ...jacquard.Option) (logits []float32, ran []string) {
	t.Helper()
	env := map[string]string{"JACQUARD_ENABLE": strings.Join(lo.Keys(specs()), ",")}
	for name, spec := range specs() {
		if !slices.Contains(on, name) {
			env[spec.DisableEnv] = "1"
		}
	}
	model, session := modeltest.Open(t, path, append(options, jacquard.WithEnvironment(env), jacquard.WithThreads(3), jacquard.WithoutSelfCheck())...)
	tokens, from := modeltest.Tokens(130, 1), 0
	for _, end := range []int{37, 42, 125, 126, 127, 128, 129, 130} {
		logits, from = append(logits, modeltest.Logits(t, session, tokens[:end], from)...), end
	}
	for name, calls := range model.KernelCalls() {
		if _, isFusion := specs()[name]; isFusion && calls > 0 {
			ran = append(ran, name)
		}
	}
	return logits, ran
}

const (
	everywhere = "gate_up qkv inplace_rope_pair kv_rope_fp8_store "
	// The pair's pattern is there only while fuse_gate_up has not taken it.
	dense     = everywhere + "residual compressor_pair_proj "
	deepSeeks = dense + "attn_inverse_rope gathered_kv_stage router_weights_batch hc_rms_scale_proj " +
		"compressor_ape_add compressor_ratio4_pack compressor_ratio4_direct_pool output_hc_weights4 "
)

func TestFusionsRunAndKeepEveryBit(t *testing.T) {
	rounding := jacquard.WithMetadata("deepseek4.attention.rounding", true)
	for name, c := range map[string]struct {
		model string
		typ   dtype.Type
		// fire lists the fusions that find their pattern when they are alone, and hidden those that others take it from.
		fire, hidden string
		options      []jacquard.Option
	}{
		"deepseek4":           {"deepseek4", dtype.F16, deepSeeks, "", nil},
		"deepseek4 quantised": {"deepseek4", dtype.Q40, deepSeeks + "norm_quantize", "", []jacquard.Option{rounding}},
		"gemma3":              {"gemma3", dtype.Q40, everywhere + "compressor_pair_proj norm_quantize", "compressor_pair_proj", nil},
		"gemma4 with experts": {"gemma4-experts", dtype.BF16, everywhere + "compressor_pair_proj router_weights_batch hc_rms_scale_proj", "", nil},
		"glm4-lite":           {"glm4-lite", dtype.Q80, "gate_up qkv inplace_rope_pair residual compressor_pair_proj norm_quantize router_weights_batch", "", nil},
		"gpt-oss":             {"gpt-oss", dtype.Q40, everywhere + "norm_quantize router_weights_batch", "", nil},
		"llama, odd sizes":    {"llama-odd", dtype.BF16, dense, "compressor_pair_proj", nil},
		"llama, TQ3":          {"llama", dtype.TQ31S, dense + "norm_quantize", "compressor_pair_proj", nil},
		"llama, TQ4":          {"llama", dtype.TQ41S, dense + "norm_quantize", "compressor_pair_proj", nil},
		"llama, TQ4 expanded": {"llama", dtype.TQ41S, dense + "norm_quantize", "compressor_pair_proj", []jacquard.Option{jacquard.WithDisable("tq4_mmq")}},
		"qwen2":               {"qwen2", dtype.Q80, dense + "norm_quantize", "compressor_pair_proj", []jacquard.Option{jacquard.WithCacheTypes("q8_0", "q4_0")}},
		"qwen3 with experts":  {"qwen3moe", dtype.TQ41S, everywhere + "residual norm_quantize router_weights_batch", "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			path, random := testmodel.GGUF(t, c.model, c.typ), rand.New(rand.NewPCG(1, 2))
			want, ran := run(t, path, nil, c.options...)
			require.Empty(t, ran)
			try := func(on []string) []string {
				got, ran := run(t, path, on, c.options...)
				modeltest.RequireSameBits(t, want, got, on)
				assert.Subset(t, on, ran)
				return ran
			}

			names, fire := slices.Sorted(slices.Values(lo.Keys(specs()))), named(c.fire)
			for _, name := range fire {
				assert.Contains(t, try(withNeeds(name)), name, "alone")
			}
			assert.ElementsMatch(t, lo.Without(fire, named(c.hidden)...), try(names), "all together")
			for range 4 {
				try(withNeeds(lo.Filter(names, func(string, int) bool { return random.IntN(2) == 0 })...))
			}
		})
	}
}

func TestTheFifteenKeepTheirRollbacks(t *testing.T) {
	ds4 := lo.PickBy(specs(), func(_ string, spec plugin.Spec) bool { return strings.HasPrefix(spec.DisableEnv, "DS4_METAL_DISABLE_") })
	assert.Len(t, ds4, 15)
	assert.ElementsMatch(t, named("affine_rope_pair persistent_zero_attn_mask zero_prefix_prefill_mask_cache shared_kv_pad"),
		lo.Keys(lo.PickBy(ds4, func(_ string, spec plugin.Spec) bool { return spec.Idle != "" })))
}

func TestRollingBackRoPEInPlaceStopsThoseThatRestOnIt(t *testing.T) {
	path, resting := testmodel.GGUF(t, "deepseek4", dtype.F16), named("kv_rope_fp8_store attn_inverse_rope")
	for _, base := range named("inplace_rope_pair affine_rope_pair") {
		_, ran := run(t, path, lo.Without(lo.Keys(specs()), base))
		assert.Empty(t, lo.Intersect(resting, ran), base)
		assert.Contains(t, ran, "fuse_gathered_kv_stage")
	}
}

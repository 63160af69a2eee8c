package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/resolve"
)

// The fifteen fusions in upstream's order. Each has the prefix fuse_.
const (
	fusionsOnM5 = "inplace_rope_pair affine_rope_pair kv_rope_fp8_store attn_inverse_rope gathered_kv_stage " +
		"persistent_zero_attn_mask compressor_pair_proj"
	fusionsBeforeM5 = "zero_prefix_prefill_mask_cache router_weights_batch hc_rms_scale_proj shared_kv_pad compressor_ape_add " +
		"compressor_ratio4_pack compressor_ratio4_direct_pool output_hc_weights4"
)

func fusions(lists ...string) string {
	return strings.Join(lo.Map(strings.Fields(strings.Join(lists, " ")), func(name string, _ int) string { return "fuse_" + name }), " ")
}

// decision is what resolve must say of each of some features on each of some devices.
type decision struct {
	features, devices string
	// flags may begin with variables.
	flags string
	// want is the state, the status and who decided, and then any parameters.
	want string
}

func deviceDecisions() []decision {
	const (
		preM5, nvidia = "m1 m2 m3 m4", "turing ampere ada hopper blackwell"
		quantized     = "-m llama --cache-type-v turbo3"
		sliding       = "-m gemma4 --cache-type-v q8_0"
		tq4, deepSeek = "-m qwen3.6-tq4", "-m deepseek4"
		exact         = deepSeek + " --prefill exact"
		units         = "half_product flash_attention"
		unasked       = "off untested default"
	)
	fifteen := fusions(fusionsOnM5, fusionsBeforeM5)
	return []decision{
		{"sparse_v", "m5", quantized, "on reported matrix threshold=1e-06"},
		{"sparse_v", `{"api":"metal","vendor":"apple","arch":"applegpu_g18g","has_tensor":true}`, quantized, "on reported matrix"},
		{"sparse_v", `{"api":"metal","vendor":"apple","arch":"applegpu_g17g"}`, quantized, unasked},
		{"sparse_v", "m5", "-m llama", "off untested requirement"},
		{"sparse_v", "m5", "TURBO_SPARSE_V=0 " + quantized, "off reported env"},
		{"sparse_v", preM5, quantized, "off untested matrix"},
		{"sparse_v", preM5, "TURBO_SPARSE_V=1 " + quantized, "on untested env"},
		{"sparse_v", "ampere ada", quantized, "off regressed matrix"},
		{"sparse_v", "ampere ada", "-m llama --cache-type-v q8_0", "off regressed matrix"},
		{"sparse_v", "ampere ada", "TURBO_SPARSE_V=1 " + quantized, "on regressed env"},
		{"sparse_v", "hopper rdna3", quantized, unasked},

		{"sparse_v_tau", nvidia, sliding, "on reported matrix tau=0.05"},
		{"sparse_v_tau", nvidia, "TURBO_SPARSE_V_TAU=0.02 " + sliding, "on reported env tau=0.02"},
		{"sparse_v_tau", nvidia, "TURBO_SPARSE_V_TAU=0 " + sliding, "off reported env"},
		{"sparse_v_tau", nvidia, "TURBO_SPARSE_V=0 TURBO_SPARSE_V_TAU=0.02 " + sliding, "off reported env"},
		{"sparse_v_tau", nvidia, "-m gemma4", "off untested requirement"},
		{"sparse_v_tau", nvidia, "TURBO_SPARSE_V_TAU=0.05 -m gemma4", "off untested requirement"},
		{"sparse_v_tau", nvidia, "-m qwen3 --cache-type-v q8_0", unasked},
		{"sparse_v_tau", nvidia, "TURBO_SPARSE_V_TAU=0.05 -m qwen3 --cache-type-v q8_0", "on untested env tau=0.05"},
		{"sparse_v_tau", nvidia, deepSeek + " --cache-type-v q8_0", "off untested"},
		{"sparse_v_tau", "m5 rdna3", sliding, unasked},

		{fifteen, "m1 m3 m4", deepSeek, "on reported matrix"},
		{fifteen, "m2", deepSeek, "on untested matrix"},
		{fusions(fusionsOnM5), "m5", deepSeek, "on reported matrix"},
		{fusions(fusionsBeforeM5), "m5", deepSeek, "off regressed matrix"},
		{fifteen, `{"api":"metal","name":"Apple\u0020M4\u0020Max"}`, deepSeek, "on reported matrix"},
		{fifteen, `a14 hopper rdna3 {"api":"cuda","name":"NVIDIA\u0020Tesla\u0020M4"}`, deepSeek, "off untested"},
		{fifteen, "m5 hopper rdna3", "JACQUARD_ENABLE=all " + deepSeek, "on"},
		{fusions("inplace_rope_pair affine_rope_pair kv_rope_fp8_store attn_inverse_rope"), "m4", "DS4_METAL_DISABLE_INPLACE_ROPE_PAIR=1 " + deepSeek, "off reported"},
		{fusions("output_hc_weights4"), "m4", "DS4_METAL_DISABLE_OUTPUT_HC_WEIGHTS4=1 " + deepSeek, "off reported env"},
		{fusions("compressor_pair_proj"), "m4", "DS4_METAL_DISABLE_COMPRESSOR_PAIR_PROJ=0 " + deepSeek, "on reported matrix"},

		{"tq4_mmq", "mi210 RX6800 rx7900xtx", tq4, "on reported matrix"},
		{"tq4_mmq", "cdna2 rdna2 rdna3", tq4, "on reported matrix min_batch=8"},
		{"tq4_mmq", "cdna2 rdna2 rdna3", "GGML_TQ_MMQ=0 " + tq4, "off reported env"},
		{"tq4_mmq", "cdna3 rdna3_5 rdna4 hopper m4", tq4, unasked},
		{"tq4_mmq", `{"api":"vulkan","vendor":"amd","arch":"gfx1100"}`, tq4, unasked},
		{"tq4_mmq", "cdna3 rdna3_5 rdna4 hopper m4", "GGML_TQ_MMQ=1 " + tq4, "on untested env"},

		{units, "ampere hopper cdna3 rdna3 m1 m5", "-m llama", "on untested matrix"},
		{units, `{"api":"vulkan","vendor":"intel"}`, "-m llama", "on untested matrix"},
		{units, `{"api":"vulkan","emulated":true} {"api":"cuda","arch":"9.0","emulated":true}`, "-m llama", unasked},

		{"exact_prefill_batch", "rdna3_5", exact, "on reported matrix width=4"},
		{"exact_prefill_batch", "rdna3_5", "LUCE_MMVQ_MAX_NCOLS=2 " + exact, "on reported env width=2"},
		{"exact_prefill_batch", "rdna3_5", "LUCE_MMVQ_MAX_NCOLS=0 " + exact, "on reported env width=8"},
		{"exact_prefill_batch", "rdna3_5", "LUCE_MMVQ_MAX_NCOLS=1 " + exact, "off reported env"},
		{"exact_prefill_batch", "rdna3_5", "-m llama --prefill exact", unasked},
		{"exact_prefill_batch", "rdna3 hopper m4", exact, unasked},
		{"exact_prefill_batch", "avx2 avx512", exact, "on"},
	}
}

func TestResolveReproducesEachDeviceDecision(t *testing.T) {
	newUser(t)
	for _, c := range deviceDecisions() {
		for device := range strings.FieldsSeq(c.devices) {
			t.Run(device+" "+c.flags, func(t *testing.T) {
				flags := strings.Fields(c.flags)
				for ; !strings.HasPrefix(flags[0], "-"); flags = flags[1:] {
					name, value, _ := strings.Cut(flags[0], "=")
					t.Setenv(name, value)
				}
				plan := decode[resolve.Plan](t, []byte(resolveOutput(t, append(flags, "--device", device, "--json")...)))
				for feature := range strings.FieldsSeq(c.features) {
					d, found := lo.Find(plan.Decisions, func(d resolve.Decision) bool { return d.Feature == feature })
					require.True(t, found, feature)
					got := []string{lo.Ternary(*d.Enabled, "on", "off"), string(d.Status), string(d.DecidedBy)}
					for name, value := range d.Params {
						got = append(got, fmt.Sprintf("%s=%v", name, value))
					}
					assert.Subset(t, got, strings.Fields(c.want), "%s: %s", feature, d.Reason)
					assert.NotRegexp(t, "no kernel|this build", d.Reason, feature)
				}
			})
		}
	}
}

package testmodel

import (
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// Context is the number of positions that the tiny models claim.
const Context = 1024

type config = map[string]any

// spec describes a model as transformers would.
type spec struct {
	modelType                            string
	layers, width, feedForward           int
	heads, kvHeads, headSize             int
	vocabulary, context                  int
	tied, attentionBias, feedForwardBias bool
	gemma4
	assistant
	// predicts adds a prediction layer.
	predicts bool
	// family, if not nil, takes the place of Llama's layers.
	family family
	// textPrefix, if set, makes it the text model of a multimodal checkpoint, whose tensors' names begin so.
	textPrefix string
	// extra goes into config.json as it stands.
	extra config
	// stored is the type in the folder. Every type holds the same values.
	stored dtype.Type
	shards int
}

// family is what sets a kind of model apart.
type family interface {
	// addConfig edits a config that is in Llama's terms.
	addConfig(s spec, c config)
	// addLayers lists the tensors between the embedding and the last norm.
	addLayers(s spec, add func(name string, shape ...int))
	// adjust may give a tensor another type or source than its noise.
	adjust(s spec, w *graph.Weight, n noise)
}

// gemma4 is what only that family has. Its config names the full layers.
type gemma4 struct {
	fullHeadSize, fullKVHeads int
	// A model that gives fullKVHeads takes those layers' keys as their values.
	sharedLayers, perLayerWidth             int
	experts, expertsUsed, expertFeedForward int
}

const sliding, full = "sliding_attention", "full_attention"

// tiny has each architecture, and each variation that changes the arithmetic.
// The configs alternate between the spellings of transformers 4 and 5.
var tiny = map[string]spec{
	// Many indexer heads keep its scores from tying at 0, and the low limit bites.
	"deepseek4": {
		modelType: "deepseek_v4", layers: 5, width: 64, feedForward: 32, heads: 4, kvHeads: 1, headSize: 128, vocabulary: 320,
		family: deepSeek{
			ratios: []int{0, 0, 4, 128, 4}, queryRank: 32, groups: 2, groupRank: 32,
			indexHeads: 16, indexSize: 128, selected: 8, experts: 8, used: 3, hashLayers: 2,
		},
		stored: dtype.BF16, extra: config{"sliding_window": 16, "swiglu_limit": 1.5},
	},
	"gemma3": {
		modelType: "gemma3_text", layers: 3, width: 96, feedForward: 160, heads: 2, kvHeads: 1, headSize: 256, vocabulary: 320,
		tied: true, stored: dtype.BF16,
		extra: config{
			"sliding_window": 24, "layer_types": []string{sliding, full, sliding},
			"rope_parameters": config{
				full: config{"rope_type": "default", "rope_theta": 500000.0}, sliding: config{"rope_type": "default", "rope_theta": 5000.0},
			},
		},
	},
	// As in the published multimodal configs, the pattern and the bases are left to their defaults.
	"gemma3-vision": {
		modelType: "gemma3_text", layers: 7, width: 64, feedForward: 96, heads: 4, kvHeads: 2, headSize: 32, vocabulary: 320,
		tied: true, stored: dtype.BF16, shards: 2, textPrefix: "language_model.model.",
		extra: config{"sliding_window": 17, "query_pre_attn_scalar": 32, "rope_scaling": config{"rope_type": "linear", "factor": 8.0}},
	},
	"gemma3-capped": {
		modelType: "gemma3_text", layers: 3, width: 64, feedForward: 96, heads: 2, kvHeads: 2, headSize: 64, vocabulary: 320,
		stored: dtype.F16,
		extra: config{
			"sliding_window": 33, "layer_types": []string{full, sliding, sliding}, "rope_theta": 100000.0, "rope_local_base_freq": 1000.0,
			"query_pre_attn_scalar": 80, "final_logit_softcapping": 3.5,
		},
	},
	// The form of E2B and E4B.
	"gemma4": {
		modelType: "gemma4_text", layers: 5, width: 64, feedForward: 96, heads: 2, kvHeads: 1, headSize: 32, vocabulary: 320,
		tied: true, stored: dtype.BF16, textPrefix: "model.language_model.",
		gemma4: gemma4{fullHeadSize: 64, sharedLayers: 2, perLayerWidth: 32},
		extra: config{
			"sliding_window": 21, "layer_types": []string{sliding, sliding, full, sliding, full}, "final_logit_softcapping": 5.5,
		},
	},
	// The form of 12B and 31B, with their head sizes.
	"gemma4-wide": {
		modelType: "gemma4_unified_text", layers: 2, width: 96, feedForward: 128, heads: 2, kvHeads: 2, headSize: 256, vocabulary: 320,
		tied: true, stored: dtype.BF16,
		gemma4: gemma4{fullHeadSize: 512, fullKVHeads: 1},
		extra: config{
			"sliding_window": 32, "layer_types": []string{sliding, full},
			"per_layer_config": config{"1": config{"head_dim": 512, "num_key_value_heads": 1}},
		},
	},
	// The form of 26B-A4B.
	"gemma4-experts": {
		modelType: "gemma4_text", layers: 2, width: 64, feedForward: 96, heads: 4, kvHeads: 2, headSize: 32, vocabulary: 320,
		tied: true, stored: dtype.BF16,
		gemma4: gemma4{fullHeadSize: 64, fullKVHeads: 1, experts: 6, expertsUsed: 3, expertFeedForward: 32},
		extra: config{
			"sliding_window": 16, "layer_types": []string{sliding, full}, "final_logit_softcapping": 29.5,
			"rope_parameters": config{
				full:    config{"rope_type": "proportional", "partial_rotary_factor": 0.5, "rope_theta": 100000.0},
				sliding: config{"rope_type": "default", "rope_theta": 2000.0},
			},
		},
	},
	// The latent and its turned part fill no whole block of a turbo cache.
	"glm4-lite": {
		modelType: "glm4_moe_lite", layers: 2, width: 64, feedForward: 96, heads: 3, kvHeads: 3, headSize: 32, vocabulary: 320,
		family: latent{queryRank: 32, rank: 96, plain: 32, turned: 32, experts: qwenExperts{count: 6, used: 2, feedForward: 32, denseLayers: 1}},
		stored: dtype.BF16, extra: config{"rope_theta": 100000.0},
	},
	// The low limit bites, and the short original context puts YaRN's ramp where the tokens feel it.
	"gpt-oss": {
		modelType: "gpt_oss", layers: 2, width: 96, feedForward: 64, heads: 4, kvHeads: 2, headSize: 64, vocabulary: 320,
		family: gptOSS{experts: 6, used: 2}, attentionBias: true, stored: dtype.BF16,
		extra: config{"sliding_window": 16, "swiglu_limit": 1.5, "rope_theta": 10000.0, "rope_scaling": config{
			"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": Context / 4, "truncate": false,
		}},
	},
	"llama": {
		modelType: "llama", layers: 2, width: 128, feedForward: 192, heads: 4, kvHeads: 2, headSize: 32, vocabulary: 320,
		stored: dtype.BF16, extra: config{"rope_theta": 100000, "rope_scaling": nil},
	},
	"llama3": {
		modelType: "llama", layers: 2, width: 64, feedForward: 96, heads: 4, kvHeads: 1, headSize: 64, vocabulary: 320,
		tied: true, stored: dtype.F16, shards: 3,
		extra: config{"rope_theta": 500000, "rope_scaling": config{
			"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
			"original_max_position_embeddings": 128,
		}},
	},
	"llama-bias": {
		modelType: "llama", layers: 2, width: 64, feedForward: 96, heads: 2, kvHeads: 2, headSize: 32, vocabulary: 320,
		attentionBias: true, feedForwardBias: true, stored: dtype.F32,
		extra: config{"rope_scaling": config{"type": "linear", "factor": 4.0}},
	},
	// No size is a multiple of 32, so it has no quantised form.
	"llama-odd": {
		modelType: "llama", layers: 3, width: 102, feedForward: 151, heads: 3, kvHeads: 1, headSize: 80, vocabulary: 301,
		stored: dtype.BF16,
	},
	// Every row is a multiple of 256, as the K types need.
	"llama-wide": {
		modelType: "llama", layers: 2, width: 256, feedForward: 512, heads: 2, kvHeads: 1, headSize: 128, vocabulary: 331,
		stored: dtype.BF16,
	},
	"ministral3": {
		modelType: "ministral3", layers: 2, width: 64, feedForward: 64, heads: 2, kvHeads: 1, headSize: 32, vocabulary: 320,
		tied: true, stored: dtype.BF16, extra: lo.Assign(ministral(16, 64, 1e4), config{"head_dim": 32}),
	},
	"mistral": {
		modelType: "mistral", layers: 2, width: 96, feedForward: 160, heads: 2, kvHeads: 2, headSize: 80, vocabulary: 320,
		stored: dtype.BF16,
		extra:  config{"sliding_window": 19, "rope_parameters": config{"rope_type": "default", "rope_theta": 1000000.0}},
	},
	"mixtral": {
		modelType: "mixtral", layers: 2, width: 64, feedForward: 32, heads: 2, kvHeads: 1, headSize: 32, vocabulary: 320,
		family: mixtral{count: 4, used: 2}, stored: dtype.BF16,
	},
	// The form of Phi-4-mini. Every test's text is longer than the original context, so transformers takes the long factors too.
	"phi3": {
		modelType: "phi3", layers: 2, width: 64, feedForward: 64, heads: 2, kvHeads: 1, headSize: 32, vocabulary: 320,
		family: phi{turned: 24, original: 8, stretch: 2}, tied: true, stored: dtype.BF16,
	},
	"qwen2": {
		modelType: "qwen2", layers: 2, width: 224, feedForward: 160, heads: 7, kvHeads: 1, headSize: 32, vocabulary: 320,
		tied: true, stored: dtype.BF16,
		// As in the published configs, this window is not in use.
		extra: config{"rope_theta": 1000000.0, "sliding_window": 16, "use_sliding_window": false, "max_window_layers": 1},
	},
	"qwen2-yarn": {
		modelType: "qwen2", layers: 2, width: 128, feedForward: 96, heads: 2, kvHeads: 1, headSize: 64, vocabulary: 320,
		stored: dtype.BF16,
		extra: config{"rope_theta": 10000.0, "rope_scaling": config{
			"type": "yarn", "factor": 4.0, "original_max_position_embeddings": Context / 4,
		}},
	},
	"qwen3": {
		modelType: "qwen3", layers: 2, width: 96, feedForward: 224, heads: 4, kvHeads: 2, headSize: 64, vocabulary: 320,
		tied: true, stored: dtype.BF16,
		extra: config{"rope_parameters": config{"rope_type": "default", "rope_theta": 1000000.0}},
	},
	"qwen3-yarn": {
		modelType: "qwen3", layers: 2, width: 64, feedForward: 96, heads: 2, kvHeads: 1, headSize: 96, vocabulary: 320,
		stored: dtype.BF16,
		extra: config{"rope_parameters": config{
			"rope_type": "yarn", "rope_theta": 10000.0, "factor": 8.0, "original_max_position_embeddings": Context / 8,
			"beta_fast": 12.0, "beta_slow": 2.0, "attention_factor": 1.1, "truncate": false,
		}},
	},
	"qwen3-window": {
		modelType: "qwen3", layers: 3, width: 64, feedForward: 96, heads: 4, kvHeads: 2, headSize: 32, vocabulary: 320,
		stored: dtype.BF16, shards: 2,
		extra: config{
			"use_sliding_window": true, "sliding_window": 32,
			"layer_types": []string{sliding, full, sliding},
		},
	},
	// The form of the published models, with a tensor for each expert.
	"qwen3moe": {
		modelType: "qwen3_moe", layers: 2, width: 96, feedForward: 128, heads: 4, kvHeads: 2, headSize: 32, vocabulary: 320,
		family: qwenExperts{count: 12, used: 3, feedForward: 64}, stored: dtype.BF16, shards: 2,
		extra: config{"rope_theta": 1000000.0, "norm_topk_prob": true},
	},
	// What transformers allows beyond that.
	"qwen3moe-mixed": {
		modelType: "qwen3_moe", layers: 3, width: 64, feedForward: 96, heads: 2, kvHeads: 1, headSize: 32, vocabulary: 320,
		family: qwenExperts{count: 6, used: 2, feedForward: 32, stacked: true, denseLayers: 1}, tied: true, stored: dtype.F16,
		extra: config{"use_sliding_window": true, "sliding_window": 29, "max_window_layers": 2},
	},
	// The form of the published dense models. Three value heads to a key head make their two orders more than a swap.
	"qwen35": {
		modelType: "qwen3_5_text", layers: 3, width: 96, feedForward: 128, heads: 4, kvHeads: 2, headSize: 64, vocabulary: 320,
		family: qwenHybrid{DeltaHeads: graph.DeltaHeads{Keys: 2, KeySize: 32, Values: 6, ValueSize: 32}, taps: 4, pattern: "da"},
		tied:   true, stored: dtype.BF16, textPrefix: "model.language_model.",
		extra: config{"rope_parameters": config{
			"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 0.25,
			"mrope_section": []int{3, 3, 2}, "mrope_interleaved": true,
		}},
	},
	// What transformers allows beyond that.
	"qwen35-mixed": {
		modelType: "qwen3_5_text", layers: 4, width: 64, feedForward: 96, heads: 2, kvHeads: 1, headSize: 48, vocabulary: 320,
		family: qwenHybrid{DeltaHeads: graph.DeltaHeads{Keys: 4, KeySize: 20, Values: 4, ValueSize: 40}, taps: 3, pattern: "ddaa"},
		stored: dtype.F16,
		extra: config{"rope_parameters": config{
			"rope_type": "yarn", "rope_theta": 10000.0, "factor": 4.0, "original_max_position_embeddings": Context / 4,
			"partial_rotary_factor": 0.5, "mrope_section": []int{4, 4, 4},
		}},
	},
	// With the published sizes of heads, and RoPE left to its defaults.
	"qwen35moe": {
		modelType: "qwen3_5_moe_text", layers: 4, width: 64, heads: 2, kvHeads: 1, headSize: 256, vocabulary: 320,
		family: qwenHybrid{
			DeltaHeads: graph.DeltaHeads{Keys: 1, KeySize: 128, Values: 2, ValueSize: 128}, taps: 4, pattern: "ddda",
			experts: qwenExperts{count: 10, used: 3, feedForward: 32, stacked: true}, sharedFeedForward: 96,
		},
		stored: dtype.BF16, shards: 2, textPrefix: "model.language_model.",
	},
	"qwen3next": {
		modelType: "qwen3_next", layers: 2, width: 64, heads: 2, kvHeads: 1, headSize: 32, vocabulary: 320,
		family: qwenHybrid{
			DeltaHeads: graph.DeltaHeads{Keys: 2, KeySize: 32, Values: 4, ValueSize: 32, Grouped: true}, taps: 4, pattern: "da",
			experts: qwenExperts{count: 4, used: 2, feedForward: 32}, sharedFeedForward: 32,
		},
		stored: dtype.BF16,
	},
	"smollm3": {
		modelType: "smollm3", layers: 2, width: 64, feedForward: 64, heads: 2, kvHeads: 1, headSize: 32, vocabulary: 320,
		tied: true, stored: dtype.BF16, extra: config{"no_rope_layers": []int{0, 1}, "pad_token_id": nil},
	},
}

// ministral is the part of its config that stretches an original context by a factor.
func ministral(original int, factor, base float64) config {
	return config{"rope_parameters": config{
		"rope_type": "yarn", "rope_theta": base, "factor": factor, "original_max_position_embeddings": original,
		"mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1,
	}}
}

// shapes has the sizes of published models, for benchmarks.
var shapes = map[string]spec{
	"deepseek4-flash": {
		modelType: "deepseek_v4", layers: 43, width: 4096, feedForward: 2048, heads: 64, kvHeads: 1, headSize: 512,
		family: deepSeek{
			ratios: slices.Concat([]int{0, 0}, slices.Repeat([]int{4, 128}, 20), []int{4}), queryRank: 1024, groups: 8, groupRank: 1024,
			indexHeads: 64, indexSize: 128, selected: 512, experts: 256, used: 6, hashLayers: 3,
		},
		vocabulary: 129280, context: 1 << 20,
	},
	// DeepSeek-V4-Flash with 4 of its 43 layers, 32 of its 256 experts, and a small vocabulary.
	"deepseek4-flash-cut": {
		modelType: "deepseek_v4", layers: 4, width: 4096, feedForward: 2048, heads: 64, kvHeads: 1, headSize: 512,
		family: deepSeek{
			ratios: []int{0, 4, 128, 4}, queryRank: 1024, groups: 8, groupRank: 1024,
			indexHeads: 64, indexSize: 128, selected: 512, experts: 32, used: 6, hashLayers: 1,
		},
		vocabulary: 8192, context: 1 << 20,
	},
	// GLM-4.7-Flash with 5 of its 47 layers, and a small vocabulary.
	"glm4.7-flash-cut": {
		modelType: "glm4_moe_lite", layers: 5, width: 2048, feedForward: 10240, heads: 20, kvHeads: 20, headSize: 256,
		family:     latent{queryRank: 768, rank: 512, plain: 192, turned: 64, experts: qwenExperts{count: 64, used: 4, feedForward: 1536, denseLayers: 1}},
		vocabulary: 8192, context: 202752, extra: config{"rope_theta": 1000000.0},
	},
	// gpt-oss-20b with 4 of its 24 layers, and a small vocabulary.
	"gpt-oss-20b-cut": {
		modelType: "gpt_oss", layers: 4, width: 2880, feedForward: 2880, heads: 64, kvHeads: 8, headSize: 64,
		family: gptOSS{experts: 32, used: 4, mxfp4: true}, attentionBias: true, vocabulary: 8192, context: 131072,
	},
	"llama3-8b": {
		modelType: "llama", layers: 32, width: 4096, feedForward: 14336, heads: 32, kvHeads: 8, headSize: 128,
		vocabulary: 128256, context: 8192, extra: config{"rope_theta": 500000.0},
	},
	// Each of these has the first layers of a published model, and a small vocabulary.
	"ministral3-8b-cut": {
		modelType: "ministral3", layers: 8, width: 4096, feedForward: 14336, heads: 32, kvHeads: 8, headSize: 128,
		vocabulary: 8192, context: 262144, extra: ministral(16384, 16, 1e6),
	},
	"mixtral-8x7b-cut": {
		modelType: "mixtral", layers: 2, width: 4096, feedForward: 14336, heads: 32, kvHeads: 8, headSize: 128,
		family: mixtral{count: 8, used: 2}, vocabulary: 4096, context: 32768,
	},
	// llama.cpp would look for the real vocabulary in a model named "phi3".
	"phi-mini-3.5-cut": {
		modelType: "phi3", layers: 12, width: 3072, feedForward: 8192, heads: 32, kvHeads: 32, headSize: 96,
		family: phi{turned: 96, original: 4096, stretch: 32}, vocabulary: 8192, context: 131072,
	},
	"phi-mini-4-cut": {
		modelType: "phi3", layers: 12, width: 3072, feedForward: 8192, heads: 24, kvHeads: 8, headSize: 128,
		family: phi{turned: 96, original: 4096, stretch: 32}, vocabulary: 8192, context: 131072, tied: true,
	},
	"smollm3-3b-cut": {
		modelType: "smollm3", layers: 12, width: 2048, feedForward: 11008, heads: 16, kvHeads: 4, headSize: 128,
		vocabulary: 8192, context: 65536, tied: true, extra: config{"rope_theta": 5000000.0},
	},
	// A whole round of four layers would take 3.8 GB, so this has 128 of the 512 experts.
	"qwen3-next-80b-a3b-cut": {
		modelType: "qwen3_next", layers: 4, width: 2048, heads: 16, kvHeads: 2, headSize: 256,
		family: qwenHybrid{
			DeltaHeads: graph.DeltaHeads{Keys: 16, KeySize: 128, Values: 32, ValueSize: 128, Grouped: true}, taps: 4, pattern: "ddda",
			experts: qwenExperts{count: 128, used: 10, feedForward: 512}, sharedFeedForward: 512,
		},
		vocabulary: 8192, context: 262144, extra: config{"rope_theta": 10000000.0},
	},
	"qwen3-0.6b": {
		modelType: "qwen3", layers: 28, width: 1024, feedForward: 3072, heads: 16, kvHeads: 8, headSize: 128,
		vocabulary: 151936, context: 40960, tied: true, extra: config{"rope_theta": 1000000.0},
	},
	// Qwen3-30B-A3B with 6 of its 48 layers, which is 1 GB even in two bits, and a small vocabulary, so that the experts dominate.
	"qwen3-30b-a3b-cut": {
		modelType: "qwen3_moe", layers: 6, width: 2048, feedForward: 6144, heads: 32, kvHeads: 4, headSize: 128,
		family:     qwenExperts{count: 128, used: 8, feedForward: 768},
		vocabulary: 8192, context: 40960, extra: config{"rope_theta": 1000000.0, "norm_topk_prob": true},
	},
	"qwen3.5-0.8b": {
		modelType: "qwen3_5_text", layers: 24, width: 1024, feedForward: 3584, heads: 8, kvHeads: 2, headSize: 256,
		family:     qwenHybrid{DeltaHeads: graph.DeltaHeads{Keys: 16, KeySize: 128, Values: 16, ValueSize: 128}, taps: 4, pattern: "ddda"},
		vocabulary: 248320, context: 262144, tied: true, extra: config{"rope_theta": 10000000.0},
	},
	"qwen3.6-35b-a3b":     qwen36(40, 248320),
	"qwen3.6-35b-a3b-cut": qwen36(4, 8192),
	"qwen3-4b": {
		modelType: "qwen3", layers: 36, width: 2560, feedForward: 9728, heads: 32, kvHeads: 8, headSize: 128,
		vocabulary: 151936, context: 40960, tied: true, extra: config{"rope_theta": 1000000.0},
	},
}

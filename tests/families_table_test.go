package tests

import "github.com/samber/lo"

var (
	qwenExperts = fields{"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
	// Three value heads to a key head make their two orders more than a swap.
	qwenHybrid = fields{
		"num_hidden_layers": 4, "head_dim": 64, "linear_num_key_heads": 2, "linear_num_value_heads": 6,
		"linear_key_head_dim": 32, "linear_value_head_dim": 32,
	}
	gptOSS = fields{"head_dim": 64, "num_local_experts": 6, "num_experts_per_tok": 2, "sliding_window": 24}
	// The converter needs first_k_dense_replace and scoring_func, which the published configs have and transformers does not always read.
	latentExperts = fields{
		"num_key_value_heads": 4, "q_lora_rank": 32, "kv_lora_rank": 64, "qk_nope_head_dim": 32, "qk_rope_head_dim": 32, "v_head_dim": 64,
		"n_routed_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32, "first_k_dense_replace": 1, "scoring_func": "sigmoid",
	}
	// transformers saves no prediction layer.
	noPrediction = []string{"--no-mtp"}
	// Without this, save_pretrained goes back to the names of the vendor's checkpoint.
	ownNames = fields{"save_original_format": false}

	mixtral = tinyConfig("mixtral", fields{"num_local_experts": 4})
	// The published parameters, with a period that the test's text passes several times.
	ministral = tinyConfig("ministral3", fields{"head_dim": 32, "max_position_embeddings": 512, "rope_parameters": fields{
		"rope_type": "yarn", "rope_theta": 1e4, "factor": 16.0, "original_max_position_embeddings": 32,
		"beta_fast": 32.0, "beta_slow": 1.0, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.1,
	}})
	qwenNext = tinyConfig("qwen3_next", qwenHybrid, qwenExperts, fields{"shared_expert_intermediate_size": 64})
	deepSeek = tinyConfig("deepseek_v4", fields{
		"num_hidden_layers": 4, "compress_ratios": []int{0, 4, 128, 4}, "num_hash_layers": 2, "num_key_value_heads": 1,
		"head_dim": 256, "qk_rope_head_dim": 64, "q_lora_rank": 32, "o_groups": 2, "o_lora_rank": 32, "sliding_window": 16,
		"index_n_heads": 16, "index_head_dim": 128, "index_topk": 8,
		"n_routed_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32, "intermediate_size": 32, "swiglu_limit": 1.5,
		"rope_parameters": fields{"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 64, "beta_fast": 32.0, "beta_slow": 1.0},
	})
)

const (
	onlyVendorsNames    = "the converter reads only the vendor's names"
	onlyDeepSeeksFormat = "the converter reads only DeepSeek's own checkpoint, with its experts in MXFP4"
)

// withImages is Mistral's multimodal model around a language model.
func withImages(text fields, tied bool) fields {
	return fields{"model_type": "mistral3", "text_config": lo.Assign(text, fields{"tie_word_embeddings": tied}), "tie_word_embeddings": tied, "vision_config": fields{
		"model_type": "pixtral", "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 16,
	}}
}

// longPhi has Phi-4-mini's form: three quarters of each head turn, by factors that change beyond an original context.
func longPhi(original int) fields {
	return tinyConfig("phi3", fields{
		"tie_word_embeddings": true, "original_max_position_embeddings": original, "sliding_window": 2048,
		"rope_parameters": fields{
			"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": 0.75,
			"short_factor": []float64{1, 1.05, 1.1, 1.2, 1.5, 2}, "long_factor": []float64{1.1, 1.5, 3, 6, 10, 16},
		},
	})
}

func yarnWith(own fields) fields {
	return fields{"rope_parameters": lo.Assign(own, fields{"rope_type": "yarn", "rope_theta": 10000.0, "factor": 4.0, "original_max_position_embeddings": 256})}
}

// savedModels has each family's config in transformers' terms. What it leaves out takes transformers' default.
var savedModels = []savedModel{
	{name: "llama", config: tinyConfig("llama")},
	{name: "mixtral", config: mixtral, mistakes: fields{"llama.expert_used_count": uint32(3), "llama.expert_weights_norm": false}},
	{name: "mixtral-stacked", config: mixtral, options: ownNames, unconverted: onlyVendorsNames},
	{name: "mistral3", config: withImages(tinyConfig("mistral", fields{"head_dim": 32, "sliding_window": nil}), false)},
	{name: "ministral3", config: withImages(ministral, true), mistakes: fields{
		"mistral3.attention.temperature_scale": float32(0), "mistral3.rope.scaling.yarn_log_multiplier": float32(0),
	}},
	{name: "ministral3-own-names", config: withImages(ministral, false), options: ownNames},
	{name: "ministral3-text", config: ministral, flags: []string{"--fuse-qkv"}},
	{name: "phi3", config: tinyConfig("phi3")},
	{name: "phi3-window", config: tinyConfig("phi3", fields{"sliding_window": 47}), unrun: "llama.cpp ignores Phi's window", mistakes: fields{
		"phi3.attention.sliding_window": uint32(48),
	}},
	{name: "phi3-short", config: longPhi(savedContext), mistakes: fields{
		"phi3.rope.scaling.original_context_length": uint32(savedContext - 1), "phi3.rope.scaling.attn_factor": float32(1),
	}},
	{name: "phi3-long", config: longPhi(64), mistakes: fields{"phi3.rope.scaling.original_context_length": uint32(savedContext)}},
	{name: "smollm3", config: tinyConfig("smollm3", fields{"num_hidden_layers": 4}), mistakes: fields{
		"smollm3.attention.rope_pattern": []bool{true, true, true, true},
	}},
	{name: "smollm3-mixed", unconverted: "the converter leaves out the window", config: tinyConfig("smollm3", fields{
		"no_rope_layer_interval": 2, "use_sliding_window": true, "sliding_window": 20,
	})},
	{name: "qwen3next", config: qwenNext, flags: noPrediction, mistakes: fields{"qwen3next.rope.dimension_count": uint32(32)}},
	{name: "qwen3next-mixed", options: ownNames, unconverted: "llama.cpp has no dense layers in it", config: lo.Assign(qwenNext, fields{
		"mlp_only_layers": []int{1}, "norm_topk_prob": false,
	})},
	{name: "deepseek4", config: deepSeek, unconverted: onlyDeepSeeksFormat},
	{name: "deepseek4-own-names", config: deepSeek, options: ownNames, unconverted: onlyDeepSeeksFormat},
	{name: "qwen2", config: tinyConfig("qwen2")},
	{name: "qwen3", config: tinyConfig("qwen3", fields{"head_dim": 32})},
	{name: "qwen3moe", config: tinyConfig("qwen3_moe", qwenExperts, fields{"norm_topk_prob": true})},
	{name: "qwen35", config: tinyConfig("qwen3_5_text", qwenHybrid), flags: noPrediction, unrun: "the converter joins beta and alpha, and the programs are older than that"},
	{name: "qwen35moe", config: tinyConfig("qwen3_5_moe_text", qwenHybrid, qwenExperts, fields{"shared_expert_intermediate_size": 64}), flags: noPrediction},
	{
		name: "gpt-oss", config: tinyConfig("gpt_oss", gptOSS), unrun: "the programs are older than YaRN without truncation",
		mistakes: fields{"gpt-oss.attention.sliding_window": uint32(25)},
	},
	{name: "gpt-oss-truncated", config: tinyConfig("gpt_oss", gptOSS, yarnWith(fields{"truncate": true}))},
	{name: "glm4-lite", config: tinyConfig("glm4_moe_lite", latentExperts), mistakes: fields{"deepseek2.expert_gating_func": uint32(1)}},
	{
		// llama.cpp knows this form by its 27 layers. A float16 cache moves the last one's scores enough to tip a choice, so every expert is used.
		name: "deepseek2-lite",
		config: tinyConfig("deepseek_v2", latentExperts, fields{"num_hidden_layers": 27, "first_k_dense_replace": 26, "n_routed_experts": 3, "q_lora_rank": nil, "scoring_func": "softmax"},
			yarnWith(fields{"mscale": 0.707, "mscale_all_dim": 0.707})),
		mistakes: fields{"deepseek2.rope.scaling.yarn_log_multiplier": float32(0.1)},
	},
	{
		name:   "deepseek2",
		config: tinyConfig("deepseek_v2", latentExperts, fields{"scoring_func": "softmax", "topk_method": "group_limited_greedy", "n_group": 4, "topk_group": 2}),
		unrun:  "they rank this model's groups as they do DeepSeek-V3's", mistakes: fields{"deepseek2.expert_group_used_count": uint32(3)},
	},
	{
		name:     "deepseek3",
		config:   tinyConfig("deepseek_v3", latentExperts, fields{"n_routed_experts": 16, "n_group": 4, "topk_group": 2}, yarnWith(fields{"mscale": 1.0, "mscale_all_dim": 1.0})),
		mistakes: fields{"deepseek2.expert_group_used_count": uint32(3)},
	},
	{name: "gemma3", config: tinyConfig("gemma3_text", fields{"num_hidden_layers": 6, "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 24})},
}

package tests

var (
	qwenExperts = fields{"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
	// Three value heads to a key head make their two orders more than a swap.
	qwenHybrid = fields{
		"num_hidden_layers": 4, "head_dim": 64, "linear_num_key_heads": 2, "linear_num_value_heads": 6,
		"linear_key_head_dim": 32, "linear_value_head_dim": 32,
	}
	// transformers saves no prediction layer.
	noPrediction = []string{"--no-mtp"}
)

// savedModels has each family's config in transformers' terms. What it leaves out takes transformers' default.
var savedModels = []savedModel{
	{name: "llama", config: tinyConfig("llama")},
	{name: "qwen2", config: tinyConfig("qwen2")},
	{name: "qwen3", config: tinyConfig("qwen3", fields{"head_dim": 32})},
	{name: "qwen3moe", config: tinyConfig("qwen3_moe", qwenExperts, fields{"norm_topk_prob": true})},
	{name: "qwen35", config: tinyConfig("qwen3_5_text", qwenHybrid), flags: noPrediction, unrun: "the converter joins beta and alpha, and the programs are older than that"},
	{name: "qwen35moe", config: tinyConfig("qwen3_5_moe_text", qwenHybrid, qwenExperts, fields{"shared_expert_intermediate_size": 64}), flags: noPrediction},
	{name: "gemma3", config: tinyConfig("gemma3_text", fields{"num_hidden_layers": 6, "head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 24})},
}

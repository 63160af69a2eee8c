package deepseek2

import (
	"cmp"
	"errors"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
)

const glm, v2, v3 = "glm4_moe_lite", "deepseek_v2", "deepseek_v3"

// config is the family's own part of config.json.
type config struct {
	Epsilon     float32 `json:"rms_norm_eps"`
	QueryRank   *uint32 `json:"q_lora_rank"`
	Rank        uint32  `json:"kv_lora_rank"`
	Plain       uint32  `json:"qk_nope_head_dim"`
	Turned      uint32  `json:"qk_rope_head_dim"`
	ValueSize   uint32  `json:"v_head_dim"`
	Interleaved bool    `json:"rope_interleave"`

	Experts    uint32  `json:"n_routed_experts"`
	Shared     uint32  `json:"n_shared_experts"`
	Scale      float32 `json:"routed_scaling_factor"`
	Normalized bool    `json:"norm_topk_prob"`
	Groups     uint32  `json:"n_group"`
	GroupsUsed uint32  `json:"topk_group"`
	Method     string  `json:"topk_method"`
	gating     uint32

	Scaling    *yarn `json:"rope_scaling"`
	Parameters *yarn `json:"rope_parameters"`
}

// yarn has the weights in YaRN's magnitude, for the turned part of a head and for all of it.
type yarn struct {
	Turned    float32 `json:"mscale"`
	Whole     float32 `json:"mscale_all_dim"`
	Magnitude float32 `json:"attention_factor"`
}

// parseConfig starts from the defaults of transformers, which also takes the router's function from the model's type alone.
func parseConfig(data []byte, modelType string) (*config, error) {
	c := &config{Epsilon: 1e-6, QueryRank: new(uint32(1536)), Rank: 512, Plain: 128, Turned: 64, ValueSize: 128, Interleaved: true, Experts: 64}
	switch modelType {
	case v2:
		c.Shared, c.Scale, c.Method, c.gating = 2, 1, "greedy", softmax
	case v3:
		c.Experts, c.Shared, c.Scale, c.Normalized, c.Groups, c.GroupsUsed, c.gating = 256, 1, 2.5, true, 8, 4, sigmoid
	default:
		c.Epsilon, *c.QueryRank, c.Plain, c.ValueSize = 1e-5, 768, 192, 256
		c.Shared, c.Scale, c.Normalized, c.gating = 1, 1.8, true, sigmoid
	}
	if err := hf.Unmarshal(data, c); err != nil {
		return nil, err
	}
	if modelType == v2 {
		c.Normalized, c.Interleaved = false, true
		if c.Method == "greedy" {
			c.Groups, c.GroupsUsed = 1, 1
		}
	}
	if !c.Interleaved {
		return nil, errors.New("RoPE that pairs the halves of a head is not supported in this family (rope_interleave is false)")
	}
	return c, nil
}

// addKeys completes the common keys to those that llama.cpp's converter writes.
func (c *config) addKeys(metadata plugin.Metadata, denseLayers int) error {
	keys := plugin.Metadata{
		"attention.layer_norm_rms_epsilon": c.Epsilon,
		"attention.head_count_kv":          uint32(1),
		"attention.kv_lora_rank":           c.Rank,
		"attention.key_length":             c.Rank + c.Turned,
		"attention.value_length":           c.Rank,
		keySizeKey:                         c.Plain + c.Turned,
		"attention.value_length_mla":       c.ValueSize,
		"attention.q_lora_rank":            *cmp.Or(c.QueryRank, new(uint32)),
		"rope.dimension_count":             c.Turned,
		"leading_dense_block_count":        uint32(denseLayers),
		"expert_shared_count":              c.Shared,
		"expert_weights_scale":             c.Scale,
		"expert_weights_norm":              c.Normalized,
		gatingKey:                          c.gating,
		groupsKey:                          max(1, c.Groups),
		keptKey:                            max(1, c.GroupsUsed),
	}
	if metadata[name+".rope.scaling.type"] == "yarn" {
		y := cmp.Or(c.Scaling, c.Parameters)
		if y.Whole == 0 || y.Turned != y.Whole || y.Magnitude != 0 {
			return errors.New("in this family YaRN is supported only with an mscale and an mscale_all_dim that are equal, and no attention_factor")
		}
		keys[yarnKey] = y.Whole / 10
		delete(metadata, name+".rope.scaling.attn_factor") // which says the same in other terms
	}
	for key, value := range keys {
		metadata[name+"."+key] = value
	}
	return nil
}

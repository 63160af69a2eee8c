package models_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

func TestLatentAttentionCachesOneShortRow(t *testing.T) {
	network, err := load(file(t, "glm4.7-flash-cut"))
	require.NoError(t, err)
	assert.Equal(t, &graph.KVCache{Heads: 1, HeadSize: 576, Latent: 512}, build(t, network).States[0])
}

func TestGLMsPredictionLayerIsPassedOver(t *testing.T) {
	unread := func(name string) *graph.Weight { return &graph.Weight{Name: name, Type: dtype.F32, Shape: []int{3, 5}} }
	f, err := importWith(t, "glm4-lite", config{"num_nextn_predict_layers": 1},
		unread("model.layers.2.eh_proj.weight"), unread("model.layers.2.mlp.experts.0.up_proj.weight"))
	require.NoError(t, err)
	assert.Len(t, f.Weights, len(file(t, "glm4-lite").Weights))

	f.Metadata["deepseek2.block_count"], f.Metadata["deepseek2.nextn_predict_layers"] = uint32(3), uint32(1)
	f.Weights = append(f.Weights, unread("blk.2.nextn.eh_proj.weight"), unread("blk.2.attn_k_b.weight"))
	network, err := load(f)
	require.NoError(t, err)
	assert.Equal(t, 2, network.Facts().Layers)
}

func TestAnOlderFileOfDeepSeekV3HasItsGroups(t *testing.T) {
	f := file(t, "glm4-lite")
	delete(f.Metadata, "deepseek2.expert_group_count")
	delete(f.Metadata, "deepseek2.expert_group_used_count")
	f.Metadata["deepseek2.expert_count"], f.Metadata["deepseek2.expert_used_count"] = uint32(256), uint32(8)
	for _, name := range []string{"ffn_gate_inp.weight", "exp_probs_b.bias", "ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"} {
		shape := weight(f, "blk.1."+name).Shape
		shape[len(shape)-1] = 256
	}
	network, err := load(f)
	require.NoError(t, err)
	var groups graph.Groups
	for _, n := range build(t, network).Nodes {
		if op, ok := n.Op.(graph.TopK); ok {
			groups = op.Groups
		}
	}
	assert.Equal(t, graph.Groups{Count: 8, Kept: 4, ByTwo: true}, groups)
}

func TestDeepSeek2PassesOverHeadDim(t *testing.T) {
	f, err := importWith(t, "glm4-lite", config{"head_dim": 64})
	require.NoError(t, err)
	assert.EqualValues(t, 32, f.Metadata["deepseek2.rope.dimension_count"])
}

func TestVariationsOfDeepSeek2AreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  string
	}{
		{"attention.key_length_mla", nil, "lacks deepseek2.attention.key_length_mla"},
		{"attention.temperature_scale", float32(0.1), "deepseek2.attention.temperature_scale is 0.1"},
		{"attention.kv_lora_rank", uint32(1000), "the head size is 1032"},
		{"rope.dimension_count", uint32(64), "below the head size of 64"},
		{"rope.scaling.factor", float32(4), "no deepseek2.rope.scaling.yarn_log_multiplier"},
		{"expert_gating_func", uint32(4), "deepseek2.expert_gating_func is 4"},
	} {
		f := file(t, "glm4-lite")
		f.Metadata["deepseek2."+c.key] = c.value
		_, err := load(f)
		assert.ErrorContains(t, err, c.want, c.key)
	}
	for want, changes := range map[string]config{
		"rope_interleave is false": {"rope_interleave": false},
		"mscale_all_dim":           {"rope_scaling": config{"type": "yarn", "factor": 4}},
		"attn_kv_b.weight has":     {"v_head_dim": 16},
	} {
		_, err := importWith(t, "glm4-lite", changes)
		assert.ErrorContains(t, err, want)
	}
}

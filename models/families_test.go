package models_test

import (
	"encoding/json"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestLongRoPEGoesByTheContext(t *testing.T) {
	network, err := load(file(t, "phi3"))
	require.NoError(t, err)
	for context, want := range map[int]string{8: "rope_factors_short.weight", 9: "rope_factors_long.weight"} {
		g := graph.New(graph.Decode, 1)
		g.Context = context
		require.NoError(t, g.Finish(network.Build(g)))
		factors := lo.FilterMap(g.Nodes, func(n *graph.Node, _ int) (string, bool) {
			op, ok := n.Op.(graph.Angles)
			return lo.FromPtr(op.Divisors).Name, ok
		})
		assert.Equal(t, []string{want}, factors)
	}
}

func TestBadConfigsOfEachFamilyAreNamed(t *testing.T) {
	for _, c := range []struct {
		name    string
		changes config
		want    string
	}{
		{"phi3", config{"rope_scaling": config{"type": "longrope", "short_factor": []int{1}, "long_factor": []int{1}}}, "must each list 12 numbers"},
		{"phi3", config{"rope_scaling": config{"type": "dynamic"}}, `"dynamic" is not supported`},
		{"phi3", config{"original_max_position_embeddings": 1}, "must be 2 or more"},
		{"smollm3", config{"no_rope_layers": []int{1}}, "no_rope_layers lists 1"},
		{"smollm3", config{"no_rope_layers": nil, "no_rope_layer_interval": 0}, "no_rope_layer_interval"},
		{"ministral3", config{"rope_parameters": absent{}}, "rope_parameters is missing"},
		{"mixtral", config{"num_local_experts": 8}, "config.json gives 8 experts"},
		{"qwen3next", config{"linear_value_head_dim": 16}, "blk.0.ssm_in.weight has shape [64 384]"},
	} {
		_, err := importWith(t, c.name, c.changes)
		assert.ErrorContains(t, err, c.want, c.changes)
	}
	_, err := testmodel.Architecture("mistral3").(plugin.Importer).Import(lo.Must(json.Marshal(config{
		"model_type": "mistral3", "text_config": config{"model_type": "mistral4"},
	})), nil)
	assert.ErrorContains(t, err, `"mistral4" (text_config) is not supported`)
}

func TestBadKeysOfEachFamilyAreNamed(t *testing.T) {
	for _, c := range []struct {
		name, key string
		value     any
		want      string
	}{
		{"phi3", "phi3.rope.dimension_count", uint32(32), "rope_factors_short.weight has shape [12]"},
		{"phi3", "phi3.rope.scaling.original_context_length", nil, "lacks phi3.rope.scaling.original_context_length"},
		{"phi3", "phi3.feed_forward_length", uint32(128), "blk.0.ffn_up.weight has shape [64 128]"},
		{"phi3", "phi3.attention.head_count_kv", uint32(2), "blk.0.attn_qkv.weight has shape [64 128]"},
		{"phi3", "phi3.expert_count", uint32(16), "with experts is not supported"},
		{"smollm3", "smollm3.attention.rope_pattern", []bool{true}, "a list of 2 truth values"},
		{"ministral3", "mistral3.attention.temperature_scale", float32(-1), "temperature_scale is -1"},
		{"mixtral", "llama.feed_forward_length", nil, "lacks llama.feed_forward_length"},
		{"qwen3next", "qwen3next.ssm.group_count", uint32(1 << 30), "from 1 to 1024"},
		{"llama", "llama.attention.temperature_scale", float32(0.1), "queries that grow with their position"},
		{"llama", "llama.attention.rope_pattern", []bool{true, false}, "layers that have no RoPE"},
	} {
		f := file(t, c.name)
		f.Metadata[c.key] = c.value
		_, err := load(f)
		assert.ErrorContains(t, err, c.want, c.key)
	}
}

package models_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestBadQwen35KeysAreNamed(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  string
	}{
		{"qwen35.ssm.group_count", nil, "lacks qwen35.ssm.group_count"},
		{"qwen35.ssm.group_count", uint32(4), "4 key heads of 32 and 6 value heads of 32"},
		{"qwen35.ssm.state_size", uint32(1 << 30), "from 1 to 1024"},
		{"qwen35.ssm.inner_size", uint32(191), "does not divide into 6 heads"},
		{"qwen35.ssm.conv_kernel", uint32(3), "blk.0.ssm_conv1d.weight has shape [4 320]"},
		{"qwen35.full_attention_interval", uint32(0), "full_attention_interval is 0"},
		{"qwen35.full_attention_interval", nil, "lacks tensor blk.1.ssm_conv1d.weight"},
		{"qwen35.attention.recurrent_layers", []bool{true}, "a list of 3 truth values"},
		{"qwen35.nextn_predict_layers", uint32(3), "leaves none of the 3 blocks"},
		{"qwen35.rope.dimension_count", uint32(15), "must be even and at most the head size of 64"},
		{"qwen35.rope.dimension_count", uint32(66), "must be even and at most the head size of 64"},
		{"qwen35.expert_count", uint32(8), "with experts is not supported"},
		{"prism.hadamard.version", uint32(1), "need their inputs rotated"},
	} {
		f := file(t, "qwen35")
		f.Metadata[c.key] = c.value
		_, err := load(f)
		assert.ErrorContains(t, err, c.want, c.key)
	}
}

func TestBadQwen35ConfigsAreNamed(t *testing.T) {
	for _, c := range []struct {
		changes config
		want    string
	}{
		{config{"linear_num_key_heads": 0}, "0 key heads"},
		{config{"linear_num_value_heads": 4_000_000_000}, "from 1 to 1024"},
		{config{"linear_key_head_dim": "wide"}, "linear_key_head_dim"},
		{config{"linear_value_head_dim": 32}, "blk.0.attn_qkv.weight has shape [64 320], but the model's sizes call for 288 rows"},
		{config{"layer_types": []string{"full_attention"}}, "layer_types lists 1"},
		{config{"layer_types": slices.Repeat([]string{"mamba"}, 4)}, `"mamba"`},
		{config{"output_gate_type": "sigmoid"}, `"sigmoid" (output_gate_type)`},
		{config{"num_local_experts": 8}, "experts"},
	} {
		_, err := importWith(t, "qwen35-mixed", c.changes)
		assert.ErrorContains(t, err, c.want, c.changes)
	}
}

func TestQwen35ConfigsSayOneThingInSeveralWays(t *testing.T) {
	want, err := importWith(t, "qwen35", nil)
	require.NoError(t, err)
	assert.Equal(t, uint32(2), want.Metadata["qwen35.full_attention_interval"], "older versions of llama.cpp read no list")
	assert.Equal(t, []int32{3, 3, 2, 0}, want.Metadata["qwen35.rope.dimension_sections"])
	for how, change := range map[string]func(whole, text config) config{
		"the text model alone, with the names that it had": func(_, text config) config { return text },
		"an interval": func(whole, text config) config {
			text["layer_types"], text["full_attention_interval"] = nil, 2
			return whole
		},
		"tied outside the text part": func(whole, text config) config {
			whole["tie_word_embeddings"], text["tie_word_embeddings"] = true, false
			return whole
		},
	} {
		whole, tensors := testmodel.Checkpoint(t, "qwen35")
		data := lo.Must(json.Marshal(change(whole, whole["text_config"].(config))))
		got, err := testmodel.Architecture("qwen35").(plugin.Importer).Import(data, append(tensors, &graph.Weight{Name: "model.visual.pos_embed.weight"}))
		require.NoError(t, err, how)
		assert.Equal(t, want.Metadata, got.Metadata, how)
		assert.Len(t, got.Weights, len(want.Weights), how)
	}
}

func TestDraftLayersAreNoPartOfTheModel(t *testing.T) {
	f := file(t, "qwen35moe")
	want, err := load(f)
	require.NoError(t, err)
	for _, w := range f.Weights {
		if rest, ok := strings.CutPrefix(w.Name, "blk.3."); ok {
			f.Weights = append(f.Weights, &graph.Weight{Name: "blk.4." + rest, Shape: w.Shape})
		}
	}
	f.Weights = append(f.Weights, &graph.Weight{Name: "blk.4.nextn.eh_proj.weight", Shape: []int{128, 64}})
	_, err = load(f)
	require.ErrorContains(t, err, "has no place")

	f.Metadata["qwen35moe.block_count"], f.Metadata["qwen35moe.nextn_predict_layers"] = uint32(5), uint32(1)
	f.Metadata["qwen35moe.attention.recurrent_layers"] = []bool{true, true, true, false, false}
	got, err := load(f)
	require.NoError(t, err)
	assert.Equal(t, want.Facts(), got.Facts())
	assert.Len(t, build(t, got).Nodes, len(build(t, want).Nodes))
}

func TestOnlyTablesOfIndicesMayBeIntegers(t *testing.T) {
	for _, typ := range []dtype.Type{dtype.I32, dtype.I64} {
		f := file(t, "qwen35")
		weight(f, "blk.0.ffn_up.weight").Type = typ
		_, err := load(f)
		assert.ErrorContains(t, err, "blk.0.ffn_up.weight has type "+typ.String())
	}
}

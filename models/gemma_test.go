package models_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// attentions lists the operation of each layer.
func attentions(t *testing.T, f *plugin.File) (ops []graph.Attend) {
	network, err := load(f)
	require.NoError(t, err)
	for _, n := range build(t, network).Nodes {
		if op, ok := n.Op.(graph.Attend); ok {
			ops = append(ops, op)
		}
	}
	return ops
}

func TestSharedLayersReadTheLastCacheOfTheirKind(t *testing.T) {
	f := file(t, "gemma4")
	f.Weights = append(f.Weights, &graph.Weight{Name: "blk.4.attn_k.weight", Shape: []int{64, 64}})
	var caches []int
	for _, op := range attentions(t, f) {
		caches = append(caches, op.Cache.Index)
	}
	assert.Equal(t, []int{0, 1, 2, 1, 2}, caches)
}

// llama.cpp's converter writes neither the pattern nor the scale of a Gemma 3.
func TestGemma3FollowsLlamaCppWhereAFileIsSilent(t *testing.T) {
	deep := file(t, "gemma3")
	delete(deep.Metadata, "gemma3.attention.sliding_window_pattern")
	first := slices.DeleteFunc(slices.Clone(deep.Weights), func(w *graph.Weight) bool { return !strings.HasPrefix(w.Name, "blk.0.") })
	for layers := 3; layers <= 62; layers++ {
		deep.Metadata["gemma3.block_count"] = uint32(layers)
		if layers >= 61 {
			for i, op := range attentions(t, deep) {
				assert.Equal(t, i%6 != 5, op.Cache.Window > 0)
				// The 27B model divides by the width of 96 over 2 heads, the others by the head size.
				assert.InEpsilon(t, 1/math.Sqrt(map[int]float64{61: 256, 62: 48}[layers]), op.Scale, 1e-6)
			}
		}
		for _, w := range first {
			name := fmt.Sprint("blk.", layers, strings.TrimPrefix(w.Name, "blk.0"))
			deep.Weights = append(deep.Weights, &graph.Weight{Name: name, Shape: w.Shape})
		}
	}
}

func TestBadGemmaKeysAreNamed(t *testing.T) {
	for _, c := range []struct {
		model, key string
		value      any
		want       string
	}{
		{"gemma3", "gemma3.attn_logit_softcapping", float32(50), "capped attention scores"},
		{"gemma3", "gemma3.expert_count", uint32(4), "with experts"},
		{"gemma3", "gemma3.attention.sliding_window_pattern", uint32(0), "sliding_window_pattern is 0"},
		{"gemma3", "gemma3.rope.freq_base_swa", float32(0.5), "freq_base_swa is 0.5"},
		{"gemma3", "gemma3.final_logit_softcapping", float32(-1), "final_logit_softcapping is -1"},
		{"gemma4", "gemma4.attention.sliding_window_pattern", []bool{true}, "a list of 5 truth values"},
		{"gemma4", "gemma4.feed_forward_length", []int32{96, 96}, "a list of 5 whole numbers"},
		{"gemma4", "gemma4.attention.head_count_kv", []int32{1, 1, 0, 1, 1}, "a list of 5 whole numbers"},
		{"gemma4", "gemma4.attention.head_count_kv", []int32{1, 1, 1, 2, 1}, "layer 3 shares keys and values"},
		{"gemma4", "gemma4.attention.shared_kv_layers", uint32(3), "layer 2 shares keys and values"},
		{"gemma4", "gemma4.attention.shared_kv_layers", uint32(math.MaxInt32), "layer 0 shares keys and values"},
		{"gemma4", "gemma4.attention.key_length_swa", uint32(1 << 30), "key_length_swa"},
		{"gemma4", "gemma4.rope.dimension_count_swa", uint32(16), "RoPE on only part of each head"},
		{"gemma4", "gemma4.embedding_length_per_layer_input", uint32(0), "has no place"},
		{"gemma4-experts", "gemma4.expert_used_count", uint32(7), "only 6 experts"},
		{"gemma4-experts", "gemma4.expert_count", uint32(5), "ffn_gate_inp.weight has shape [64 6]"},
	} {
		f := file(t, c.model)
		f.Metadata[c.key] = c.value
		_, err := load(f)
		assert.ErrorContains(t, err, c.want, c.key)
	}
}

func TestUnsupportedGemmaConfigsAreNamed(t *testing.T) {
	for _, c := range []struct {
		model   string
		changes config
		want    string
	}{
		{"gemma3", config{"hidden_activation": "relu"}, `"relu" (hidden_activation)`},
		{"gemma3", config{"attn_logit_softcapping": 50}, "attn_logit_softcapping"},
		{"gemma4-wide", config{"use_bidirectional_attention": true}, "bidirectional"},
		{"gemma3", config{"query_pre_attn_scalar": 0}, "query_pre_attn_scalar"},
		{"gemma3", config{"head_dim": nil}, "head_dim"},
		{"gemma3", config{"layer_types": absent{}, "sliding_window_pattern": 0}, "sliding_window_pattern"},
		{"gemma3", config{"layer_types": absent{}, "num_hidden_layers": 4_000_000_000}, "num_hidden_layers is 4000000000"},
		{"gemma3", config{"rope_parameters": config{"sliding_attention": config{"rope_type": "yarn"}}}, "in sliding layers"},
		{"gemma4-wide", config{"use_bidirectional_attention": "all"}, "bidirectional"},
		{"gemma4-wide", config{"layer_types": []string{}}, "layer_types lists 0"},
		{"gemma4-wide", config{"per_layer_config": config{"1": config{"sliding_window": 4}}}, "per_layer_config"},
		{"gemma4-wide", config{"layer_types": []string{"full_attention", "full_attention"}}, "different head sizes"},
		{"gemma4-experts", config{"global_head_dim": 4_000_000_000}, "the head size is 4000000000"},
	} {
		_, err := importWith(t, c.model, c.changes)
		assert.ErrorContains(t, err, c.want, c.changes)
	}
}

package models_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func nodeNames(t *testing.T, f *plugin.File) []string {
	t.Helper()
	network, err := load(f)
	require.NoError(t, err)
	return lo.Map(build(t, network).Nodes, func(n *graph.Node, _ int) string { return n.String() })
}

func TestDeepSeekTakesTheFormsThatWritersUse(t *testing.T) {
	want := nodeNames(t, file(t, "deepseek4"))
	for form, change := range map[string]func(f *plugin.File){
		"longer lists of narrower numbers": func(f *plugin.File) {
			f.Metadata["deepseek4.attention.compress_ratios"] = []uint8{0, 0, 4, 128, 4, 0}
			f.Metadata["deepseek4.expert_feed_forward_length"] = slices.Repeat([]int64{32}, 6)
			f.Metadata["deepseek4.swiglu_clamp_exp"] = float32(1.5)
		},
		"a prediction layer that is only counted": func(f *plugin.File) { f.Metadata["deepseek4.nextn_predict_layers"] = uint32(1) },
		"a prediction layer": func(f *plugin.File) {
			f.Metadata["deepseek4.nextn_predict_layers"], f.Metadata["deepseek4.block_count"] = uint32(1), uint32(6)
			f.Weights = append(f.Weights, &graph.Weight{Name: "blk.5.nextn.eh_proj.weight"}, &graph.Weight{Name: "blk.5.attn_norm.weight"})
		},
		"groups as a stack": func(f *plugin.File) { weight(f, "blk.0.attn_output_a.weight").Shape = []int{256, 32, 2} },
		"a bias for images": func(f *plugin.File) { f.Weights = append(f.Weights, &graph.Weight{Name: "blk.3.exp_probs_b_vl.bias"}) },
	} {
		f := file(t, "deepseek4")
		change(f)
		assert.Equal(t, want, nodeNames(t, f), form)
	}
}

func TestDeepSeekNamesBadKeys(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  string
	}{
		{"attention.compress_ratios", []int32{0, 0, 4, 128}, "or a list of 5"},
		{"attention.compress_ratios", []int32{0, 0, 8, 128, 4}, "layer 2 has the ratio 8"},
		{"attention.compress_ratios", []int32{0, 4, 4, 128, 4}, "lacks tensor blk.1.attn_compressor_kv.weight"},
		{"attention.compress_rope_freq_base", nil, "lacks deepseek4.attention.compress_rope_freq_base"},
		{"attention.head_count_kv", uint32(2), "more than one key head"},
		{"attention.indexer.top_k", uint32(1 << 30), "can be 65536 at most"},
		{"attention.output_group_count", uint32(3), "do not divide into 3 groups"},
		{"block_count", uint32(1 << 30), "but the file has only"},
		{"expert_gating_func", uint32(2), "another router"},
		{"expert_used_count", uint32(9), "can be 8 at most"},
		{"hyper_connection.count", uint32(1 << 30), "output_hc_fn.weight has shape"},
		{"hyper_connection.sinkhorn_iterations", uint32(1 << 30), "can be 1000 at most"},
		{"rope.dimension_count", uint32(130), "can be 128 at most"},
		{"rope.dimension_count", uint32(32), "--override-kv deepseek4.attention.rounding=bool:false"},
		{"rope.scaling.type", "linear", `"linear"`},
		{"swiglu_clamp_exp", []float32{1, 1, -1, 1, 1}, "deepseek4.swiglu_clamp_exp is a list of 5"},
	} {
		f := file(t, "deepseek4")
		f.Metadata["deepseek4.attention.rounding"], f.Metadata["deepseek4."+c.key] = true, c.value
		_, err := load(f)
		assert.ErrorContains(t, err, c.want, c.key)
	}
}

// The spelling in which transformers saves a config again.
func TestDeepSeekConfigsAgreeInBothSpellings(t *testing.T) {
	const window, sparse, heavy = "sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"
	got, err := importWith(t, "deepseek4", config{
		"compress_ratios": absent{}, "layer_types": []string{window, window, sparse, heavy, sparse}, "compress_rates": config{sparse: 4, heavy: 128},
		"num_hash_layers": absent{}, "mlp_layer_types": []string{"hash_moe", "hash_moe", "moe", "moe", "moe"},
		"qk_rope_head_dim": absent{}, "partial_rotary_factor": 0.5,
		"rope_scaling": absent{}, "rope_parameters": config{
			"main":     config{"rope_type": "default", "rope_theta": 10000, "partial_rotary_factor": 0.5},
			"compress": config{"rope_type": "yarn", "rope_theta": 160000, "factor": 16, "original_max_position_embeddings": 65536, "attention_factor": 1},
		},
	})
	require.NoError(t, err)
	want, err := importWith(t, "deepseek4", nil)
	require.NoError(t, err)
	assert.Equal(t, want.Metadata, got.Metadata)

	for want, changes := range map[string]config{
		"scoring_func":    {"scoring_func": "sigmoid"},
		"lists 2 layers":  {"compress_ratios": []int{0, 0}},
		"mlp_layer_types": {"mlp_layer_types": []string{"moe", "hash_moe"}},
		`"mamba"`:         {"layer_types": []string{"mamba"}},
		"yarn":            {"rope_scaling": config{"type": "linear", "factor": 2}},
	} {
		_, err := importWith(t, "deepseek4", changes)
		assert.ErrorContains(t, err, want)
	}
}

func TestDeepSeekReadsItsMakersTensorNames(t *testing.T) {
	own := strings.NewReplacer(
		"model.", "", "embed_tokens", "embed", "lm_head", "head", "hc_head.hc_", "hc_head_", "attn_hc.", "hc_attn_", "ffn_hc.", "hc_ffn_",
		"input_layernorm", "attn_norm", "post_attention_layernorm", "ffn_norm", "self_attn", "attn", "mlp", "ffn", "sinks", "attn_sink",
		"compressor.indexer.scorer.", "indexer.", "compressor.indexer.q_b_proj", "indexer.wq_b", "compressor.indexer.kv_norm", "indexer.compressor.norm",
		"compressor.indexer.", "indexer.compressor.", "compressor.kv_norm", "compressor.norm", "position_bias", "ape",
		"q_a_proj", "wq_a", "q_b_proj", "wq_b", "q_a_norm", "q_norm", "kv_proj", "wkv", "o_a_proj", "wo_a", "o_b_proj", "wo_b",
		"shared_experts.gate_proj", "shared_experts.w1", "shared_experts.down_proj", "shared_experts.w2", "shared_experts.up_proj", "shared_experts.w3",
		"gate_proj", "wgate", "e_score_correction_bias", "bias",
	)
	_, tensors := testmodel.Checkpoint(t, "deepseek4")
	renamed := []*graph.Weight{{Name: "mtp.0.e_proj.weight"}}
	for _, w := range tensors {
		w.Name = own.Replace(w.Name)
		stack, matrix, isStack := strings.Cut(w.Name, ".experts.")
		if !isStack {
			renamed = append(renamed, w)
			continue
		}
		parts := map[string][]string{"gate_up_proj": {"w1", "w3"}, "down_proj": {"w2"}}[matrix]
		for i := range w.Shape[2] * len(parts) {
			name := fmt.Sprintf("%s.experts.%d.%s.weight", stack, i/len(parts), parts[i%len(parts)])
			renamed = append(renamed, &graph.Weight{Name: name, Type: w.Type, Shape: []int{w.Cols(), w.Shape[1] / len(parts)}})
		}
	}
	got, err := testmodel.Architecture("deepseek4").(plugin.Importer).Import(configOf(t, "deepseek4", nil), renamed)
	require.NoError(t, err)
	assert.Equal(t, nodeNames(t, file(t, "deepseek4")), nodeNames(t, got))
}

func TestDeepSeekLeavesOutDSparkAndSaysSo(t *testing.T) {
	_, tensors := testmodel.Checkpoint(t, "deepseek4+mtp")
	tensors = append(tensors, &graph.Weight{Name: "mtp.0.main_proj.weight"}, &graph.Weight{Name: "mtp.2.markov_head.markov_w1.weight"})
	f, err := testmodel.Architecture("deepseek4").(plugin.Importer).Import(configOf(t, "deepseek4", nil), tensors)
	require.NoError(t, err)
	assert.Len(t, f.Weights, len(file(t, "deepseek4").Weights))
	network, err := load(f)
	require.NoError(t, err)
	_, err = network.(plugin.Predictor).Prediction(nil)
	assert.ErrorContains(t, err, "DSpark")
}

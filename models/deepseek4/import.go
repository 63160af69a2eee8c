package deepseek4

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
	"github.com/jacquard/jacquard/models/internal/view"
)

func (architecture) ModelTypes() []string { return []string{"deepseek_v4"} }

func (architecture) Import(data []byte, tensors []*graph.Weight) (*plugin.File, error) {
	common, err := hf.Parse(data, func(string) hf.Config {
		return hf.Config{
			Layers: 43, Width: 4096, Heads: 64, KVHeads: new(uint32(1)), HeadDim: new(uint32(512)), Context: 1 << 20, Names: names(),
			Mixture: hf.Mixture{HasExperts: true, ExpertsUsed: 6, ExpertFeedForward: 2048, Normalized: true},
		}
	})
	if err != nil {
		return nil, err
	}
	c, err := parseConfig(data)
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	common.Experts, common.FeedForward = cmp.Or(c.Experts, 256), 0
	common.RopeScaling, common.RopeParameters, common.RopeShare = nil, nil, 0
	tensors, dspark := sortDrafts(tensors)
	file, err := common.File(name, tensors)
	if err != nil {
		return nil, err
	}
	keys, err := c.keys(int(common.Layers), common.HeadSize())
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	if dspark {
		keys[dsparkKey] = true
	}
	for key, value := range keys {
		file.Metadata[name+"."+key] = value
	}
	// The prediction layer gets ds4's names, since llama.cpp has none for its head beside the model's.
	ds4 := strings.NewReplacer(headPrefix, "hc_head_", "output_norm", "norm")
	for _, w := range file.Weights {
		if rest, ok := strings.CutPrefix(w.Name, "blk."+predictionLayer+"."); ok {
			w.Name = ownPrefix + ds4.Replace(rest)
		}
		// DeepSeek's name for this bias makes it look like the router's own.
		if layer, ok := strings.CutSuffix(w.Name, "ffn_gate_inp.bias"); ok {
			w.Name = layer + "exp_probs_b.bias"
		}
		view.Narrow(w)
	}
	return file, nil
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, names())
}

// predictionLayer stands for the prediction layer's number while tensors are renamed.
const predictionLayer = "mtp"

// sortDrafts makes the first prediction layer one among the others. It leaves out any more, and DSpark's.
func sortDrafts(tensors []*graph.Weight) (kept []*graph.Weight, dspark bool) {
	dspark = slices.ContainsFunc(tensors, isDSpark)
	for _, t := range tensors {
		name := strings.TrimPrefix(t.Name, "model.")
		if rest, ok := strings.CutPrefix(name, ownPrefix); ok && !dspark {
			w := *t
			w.Name = "layers." + predictionLayer + "." + rest
			kept = append(kept, &w)
		} else if !strings.HasPrefix(name, "mtp.") {
			kept = append(kept, t)
		}
	}
	return kept, dspark
}

// names maps the names that transformers holds, and those of DeepSeek's own checkpoints, to GGUF's.
func names() map[string]string {
	all := map[string]string{"embed": "token_embd", "head": "output"}
	for _, same := range []string{"e_proj", "h_proj", "enorm", "hnorm"} {
		all[same] = same
	}
	add := func(gguf, transformers, own string) { all[transformers], all[own] = gguf, gguf }
	for _, part := range []string{"fn", "base", "scale"} {
		add("output_hc_"+part+".weight", "hc_head.hc_"+part, "hc_head_"+part)
		add("hc_attn_"+part+".weight", "attn_hc."+part, "hc_attn_"+part)
		add("hc_ffn_"+part+".weight", "ffn_hc."+part, "hc_ffn_"+part)
	}
	for _, n := range [][3]string{
		{"attn_q_a", "q_a_proj", "wq_a"},
		{"attn_q_a_norm", "q_a_norm", "q_norm"},
		{"attn_q_b", "q_b_proj", "wq_b"},
		{"attn_kv", "kv_proj", "wkv"},
		{"attn_kv_a_norm", "kv_norm", "kv_norm"},
		{"attn_sinks.weight", "sinks", "attn_sink"},
		{"attn_output_a", "o_a_proj", "wo_a"},
		{"attn_output_b", "o_b_proj", "wo_b"},
		{"indexer.attn_q_b", "compressor.indexer.q_b_proj", "indexer.wq_b"},
		{"indexer.proj", "compressor.indexer.scorer.weights_proj", "indexer.weights_proj"},
	} {
		add(n[0], "self_attn."+n[1], "attn."+n[2])
	}
	for _, n := range [][3]string{{"kv", "kv_proj", "wkv"}, {"gate", "gate_proj", "wgate"}, {"ape.weight", "position_bias", "ape"}, {"norm", "kv_norm", "norm"}} {
		add("attn_compressor_"+n[0], "self_attn.compressor."+n[1], "attn.compressor."+n[2])
		add("indexer_compressor_"+n[0], "self_attn.compressor.indexer."+n[1], "attn.indexer.compressor."+n[2])
	}
	for matrix, own := range map[string]string{"gate": "w1", "down": "w2", "up": "w3"} {
		add("ffn_"+matrix+"_exps", "mlp.experts."+matrix+"_proj", "ffn.experts."+own)
		add("ffn_"+matrix+"_shexp", "mlp.shared_experts."+matrix+"_proj", "ffn.shared_experts."+own)
	}
	add("attn_norm", "input_layernorm", "attn_norm")
	add("ffn_norm", "post_attention_layernorm", "ffn_norm")
	add("ffn_gate_inp", "mlp.gate", "ffn.gate")
	add("ffn_gate_tid2eid.weight", "mlp.gate.tid2eid", "ffn.gate.tid2eid")
	// save_pretrained goes back to DeepSeek's names by rules, one of which takes this norm for a compressor's.
	all["attn.norm"] = "attn_kv_a_norm"
	all["mlp.gate.e_score_correction_bias"] = "exp_probs_b.bias"
	return all
}

package testmodel

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// deepSeek is the family of DeepSeek-V4. The spec's feedForward is an expert's.
type deepSeek struct {
	ratios                          []int
	queryRank, groups, groupRank    int
	indexHeads, indexSize, selected int
	experts, used, hashLayers       int
}

// streams is the number of a token's residuals.
const streams = 4

func (d deepSeek) addConfig(s spec, c config) {
	delete(c, "intermediate_size")
	c["head_dim"], c["qk_rope_head_dim"], c["compress_ratios"] = s.headSize, 64, d.ratios
	c["q_lora_rank"], c["o_groups"], c["o_lora_rank"] = d.queryRank, d.groups, d.groupRank
	c["index_n_heads"], c["index_head_dim"], c["index_topk"] = d.indexHeads, d.indexSize, d.selected
	c["n_routed_experts"], c["num_experts_per_tok"], c["moe_intermediate_size"] = d.experts, d.used, s.feedForward
	c["num_hash_layers"] = d.hashLayers
	c["rope_scaling"] = config{"type": "yarn", "factor": 16.0, "original_max_position_embeddings": 65536, "beta_fast": 32.0, "beta_slow": 1.0}
}

func (d deepSeek) addLayers(s spec, add func(name string, shape ...int)) {
	connection := func(prefix string, weights, scales int) {
		add(prefix+"fn", streams*s.width, weights)
		add(prefix+"base", weights)
		add(prefix+"scale", scales)
	}
	addLayer := func(layer string, ratio int, hashed bool) {
		connection(layer+"attn_hc.", streams*(2+streams), 3)
		add(layer+"input_layernorm.weight", s.width)
		d.addAttention(s, layer+"self_attn.", ratio, add)

		connection(layer+"ffn_hc.", streams*(2+streams), 3)
		add(layer+"post_attention_layernorm.weight", s.width)
		if hashed {
			add(layer+"mlp.gate.tid2eid", d.used, s.vocabulary)
		} else {
			add(layer+"mlp.gate.e_score_correction_bias", d.experts)
		}
		qwenExperts{count: d.experts, feedForward: s.feedForward, stacked: true}.addExperts(s, layer, add)
		s.addGated(layer+"mlp.shared_experts.", s.feedForward, add)
	}
	for i, ratio := range d.ratios {
		addLayer(fmt.Sprintf("model.layers.%d.", i), ratio, i < d.hashLayers)
	}
	connection("model.hc_head.hc_", streams, 1)
	if s.predicts {
		addLayer("mtp.0.", 0, false)
		connection("mtp.0.hc_head.hc_", streams, 1)
		for _, norm := range []string{"enorm", "hnorm", "norm"} {
			add("mtp.0."+norm+".weight", s.width)
		}
		add("mtp.0.e_proj.weight", s.width, s.width)
		add("mtp.0.h_proj.weight", s.width, s.width)
	}
}

func (d deepSeek) addAttention(s spec, prefix string, ratio int, add func(name string, shape ...int)) {
	add(prefix+"q_a_proj.weight", s.width, d.queryRank)
	add(prefix+"q_a_norm.weight", d.queryRank)
	add(prefix+"q_b_proj.weight", d.queryRank, s.heads*s.headSize)
	add(prefix+"kv_proj.weight", s.width, s.headSize)
	add(prefix+"kv_norm.weight", s.headSize)
	add(prefix+"sinks", s.heads)
	add(prefix+"o_a_proj.weight", s.heads*s.headSize/d.groups, d.groups*d.groupRank)
	add(prefix+"o_b_proj.weight", d.groups*d.groupRank, s.width)
	compressor := func(prefix string, width, halves int) {
		add(prefix+"kv_proj.weight", s.width, halves*width)
		add(prefix+"gate_proj.weight", s.width, halves*width)
		add(prefix+"position_bias", halves*width, ratio)
		add(prefix+"kv_norm.weight", width)
	}
	switch ratio {
	case 128:
		compressor(prefix+"compressor.", s.headSize, 1)
	case 4:
		compressor(prefix+"compressor.", s.headSize, 2)
		compressor(prefix+"compressor.indexer.", d.indexSize, 2)
		add(prefix+"compressor.indexer.q_b_proj.weight", d.queryRank, d.indexHeads*d.indexSize)
		add(prefix+"compressor.indexer.scorer.weights_proj.weight", s.width, d.indexHeads)
	}
}

// adjust keeps the small matrices in floats, as converters do, and gives weight to
// what would otherwise be too small to show a mistake.
func (d deepSeek) adjust(_ spec, w *graph.Weight, n noise) {
	ends := func(suffix string) bool { return strings.HasSuffix(w.Name, suffix) }
	switch {
	case ends("tid2eid"):
		w.Type, w.Source = dtype.I64, routes{n.seed, d.experts, d.used}
		return
	case ends("scale"):
		n.centre = 128
	case ends("position_bias"), ends("embed_tokens.weight"):
		n.step = 1.0 / 64
	}
	if n.typ.Quantized() && (ends("position_bias") || ends("fn") || ends("mlp.gate.weight")) {
		n.typ = dtype.F32
	}
	w.Type, w.Source = n.typ, n
}

// routes gives each token some experts that differ.
type routes struct {
	seed          uint64
	experts, used int
}

func (r routes) Rows(lo, hi int, buf []byte) ([]byte, error) {
	buf = buf[:0]
	for row := lo; row < hi; row++ {
		for _, expert := range rand.New(rand.NewPCG(r.seed, uint64(row))).Perm(r.experts)[:r.used] {
			buf = binary.LittleEndian.AppendUint64(buf, uint64(expert))
		}
	}
	return buf, nil
}

func (routes) Release(_, _ int) {}

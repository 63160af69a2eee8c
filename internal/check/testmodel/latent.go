package testmodel

import (
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// latent is the family of GLM-4.7-Flash. The spec's headSize is a value's.
type latent struct {
	queryRank, rank int
	// A head of queries or keys has a plain part, and one that RoPE turns.
	plain, turned int
	experts       qwenExperts
}

func (l latent) addConfig(s spec, c config) {
	delete(c, "head_dim")
	c["q_lora_rank"], c["kv_lora_rank"] = l.queryRank, l.rank
	c["qk_nope_head_dim"], c["qk_rope_head_dim"], c["v_head_dim"] = l.plain, l.turned, s.headSize
	c["n_routed_experts"], c["num_experts_per_tok"], c["moe_intermediate_size"] = l.experts.count, l.experts.used, l.experts.feedForward
}

func (l latent) addLayers(s spec, add func(name string, shape ...int)) {
	for i := range s.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm.weight", s.width)
		add(layer+"self_attn.q_a_proj.weight", s.width, l.queryRank)
		add(layer+"self_attn.q_a_layernorm.weight", l.queryRank)
		add(layer+"self_attn.q_b_proj.weight", l.queryRank, s.heads*(l.plain+l.turned))
		add(layer+"self_attn.kv_a_proj_with_mqa.weight", s.width, l.rank+l.turned)
		add(layer+"self_attn.kv_a_layernorm.weight", l.rank)
		add(layer+"self_attn.kv_b_proj.weight", l.rank, s.heads*(l.plain+s.headSize))
		add(layer+"self_attn.o_proj.weight", s.heads*s.headSize, s.width)
		add(layer+"post_attention_layernorm.weight", s.width)
		if i < l.experts.denseLayers {
			s.addGated(layer+"mlp.", s.feedForward, add)
			continue
		}
		l.experts.addExperts(s, layer, add)
		add(layer+"mlp.gate.e_score_correction_bias", l.experts.count)
		s.addGated(layer+"mlp.shared_experts.", l.experts.feedForward, add)
	}
}

// adjust keeps in floats the matrix that has to be transposed.
func (l latent) adjust(s spec, w *graph.Weight, n noise) {
	if strings.HasSuffix(w.Name, "kv_b_proj.weight") && n.typ.Quantized() {
		n.typ = dtype.F16
	}
	l.experts.adjust(s, w, n)
}

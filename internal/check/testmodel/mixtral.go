package testmodel

import (
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
)

// mixtral is the family of that name, with a tensor for each expert as in the published checkpoints.
type mixtral struct{ count, used int }

func (m mixtral) addConfig(_ spec, c config) {
	c["num_local_experts"], c["num_experts_per_tok"] = m.count, m.used
}

func (m mixtral) addLayers(s spec, add func(name string, shape ...int)) {
	for i := range s.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm.weight", s.width)
		s.addAttention(layer, 1, add)
		add(layer+"post_attention_layernorm.weight", s.width)
		add(layer+"block_sparse_moe.gate.weight", s.width, m.count)
		for e := range m.count {
			expert := fmt.Sprintf("%sblock_sparse_moe.experts.%d.", layer, e)
			add(expert+"w1.weight", s.width, s.feedForward)
			add(expert+"w2.weight", s.feedForward, s.width)
			add(expert+"w3.weight", s.width, s.feedForward)
		}
	}
}

func (mixtral) adjust(s spec, w *graph.Weight, n noise) { qwenExperts{}.adjust(s, w, n) }

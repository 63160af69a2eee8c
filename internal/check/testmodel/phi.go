package testmodel

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
)

// phi is the family of Phi-3 and Phi-4.
type phi struct {
	// RoPE turns some of each head, and LongRoPE stretches an original context.
	turned, original, stretch int
}

func (p phi) addConfig(s spec, c config) {
	c["partial_rotary_factor"], c["pad_token_id"] = float64(p.turned)/float64(s.headSize), nil
	factors := func(step float64) []float64 {
		return lo.Times(p.turned/2, func(i int) float64 { return 1 + float64(i)*step })
	}
	c["original_max_position_embeddings"] = p.original
	c["rope_scaling"] = config{"type": "longrope", "factor": p.stretch, "short_factor": factors(1.0 / 32), "long_factor": factors(0.75)}
}

func (phi) addLayers(s spec, add func(name string, shape ...int)) {
	for i := range s.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm.weight", s.width)
		add(layer+"self_attn.qkv_proj.weight", s.width, (s.heads+2*s.kvHeads)*s.headSize)
		add(layer+"self_attn.o_proj.weight", s.heads*s.headSize, s.width)
		add(layer+"post_attention_layernorm.weight", s.width)
		add(layer+"mlp.gate_up_proj.weight", s.width, 2*s.feedForward)
		add(layer+"mlp.down_proj.weight", s.feedForward, s.width)
	}
}

func (phi) adjust(spec, *graph.Weight, noise) {}

package testmodel

import (
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// qwenExperts is the family of Qwen3 with experts.
type qwenExperts struct {
	count, used, feedForward int
	// stacked keeps all of a layer's experts in two tensors, as transformers 5 holds them.
	stacked bool
	// denseLayers is how many of the first layers have no experts.
	denseLayers int
}

func (e qwenExperts) addConfig(_ spec, c config) {
	c["num_experts"], c["num_experts_per_tok"], c["moe_intermediate_size"] = e.count, e.used, e.feedForward
	if e.denseLayers > 0 {
		c["mlp_only_layers"] = lo.Range(e.denseLayers)
	}
}

func (e qwenExperts) addLayers(s spec, add func(name string, shape ...int)) {
	for i := range s.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm.weight", s.width)
		s.addAttention(layer, 1, add)
		add(layer+"post_attention_layernorm.weight", s.width)
		if i < e.denseLayers {
			s.addGated(layer+"mlp.", s.feedForward, add)
		} else {
			e.addExperts(s, layer, add)
		}
	}
}

// adjust keeps the routers in floats, as converters do.
func (qwenExperts) adjust(_ spec, w *graph.Weight, n noise) {
	if strings.HasSuffix(w.Name, ".gate.weight") && n.typ.Quantized() {
		n.typ = dtype.F32
	}
	w.Type, w.Source = n.typ, n
}

func (e qwenExperts) addExperts(s spec, layer string, add func(name string, shape ...int)) {
	add(layer+"mlp.gate.weight", s.width, e.count)
	if e.stacked {
		add(layer+"mlp.experts.gate_up_proj", s.width, 2*e.feedForward, e.count)
		add(layer+"mlp.experts.down_proj", e.feedForward, s.width, e.count)
		return
	}
	for i := range e.count {
		s.addGated(fmt.Sprintf("%smlp.experts.%d.", layer, i), e.feedForward, add)
	}
}

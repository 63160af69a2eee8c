package decoder

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/view"
)

// ExpertSizes are the dimensions of a mixture of experts. All are 0 for a dense model.
type ExpertSizes struct {
	// Each token goes to Used of Count experts.
	Count, Used, FeedForward int
}

// LoadExpertSizes reads them.
func LoadExpertSizes(h *header.Reader) ExpertSizes {
	if !h.Set("expert_count") {
		return ExpertSizes{}
	}
	e := ExpertSizes{h.Count("expert_count"), h.Count("expert_used_count"), h.Count("expert_feed_forward_length")}
	if e.Used > e.Count {
		h.Failf("%s is %d, but there are only %d experts", h.Key("expert_used_count"), e.Used, e.Count)
	}
	return e
}

// LoadUnscaledExpertSizes is for a model that must have experts, and puts no factor on their weights.
func LoadUnscaledExpertSizes(h *header.Reader) ExpertSizes {
	h.Count("expert_count") // 0 would mean a dense model
	if key := "expert_weights_scale"; h.Set(key) && h.Positive(key) != 1 {
		h.Refuse(key, "scaled weights of experts")
	}
	return LoadExpertSizes(h)
}

// Experts is a stack of gated feed-forward blocks.
type Experts struct {
	gate, up, down *graph.Weight
	activation     Activation
	// Limit is as in Gated.
	Limit float32
}

// LoadExperts reads the experts of the layer whose tensors begin with prefix.
func LoadExperts(h *header.Reader, prefix string, width int, s ExpertSizes, activation Activation) Experts {
	e := Experts{down: h.Tensor(prefix+"ffn_down_exps.weight", s.FeedForward, width, s.Count), activation: activation}
	gate, up := prefix+"ffn_gate_exps.weight", prefix+"ffn_up_exps.weight"
	// Some files have one stack, in which each expert's up follows its gate.
	both := h.Optional(prefix+"ffn_gate_up_exps.weight", width, 2*s.FeedForward, s.Count)
	if both != nil {
		e.gate, e.up = view.Half(gate, both, 0), view.Half(up, both, 1)
	} else {
		e.gate, e.up = h.Tensor(gate, width, s.FeedForward, s.Count), h.Tensor(up, width, s.FeedForward, s.Count)
	}
	return e
}

// Apply sends x through the chosen experts, and returns the weighted sum of their results.
func (e Experts) Apply(g *graph.Graph, x, choices, weights *graph.Value) *graph.Value {
	return g.Routed(x, choices, weights, e.multiply)
}

func (e Experts) multiply(g *graph.Graph, x, choices, weights *graph.Value) *graph.Value {
	gate, up := g.ExpertMatMul(x, choices, e.gate), g.ExpertMatMul(x, choices, e.up)
	return g.Combine(g.ExpertMatMul(e.activation.gate(g, gate, up, e.Limit), choices, e.down), weights)
}

package decoder

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/header"
)

// Mixture is the Block of Qwen's expert models: a softmax router and its experts.
type Mixture struct {
	router *graph.Weight
	used   int
	// normalized takes the softmax over the chosen experts, and not over all.
	normalized bool
	experts    Experts
}

// LoadMixture reads the block of the layer whose tensors begin with prefix.
func LoadMixture(h *header.Reader, prefix string, s Sizes) Mixture {
	sizes := LoadUnscaledExpertSizes(h)
	return Mixture{
		router:     h.Tensor(prefix+"ffn_gate_inp.weight", s.Width, sizes.Count),
		used:       sizes.Used,
		normalized: h.BoolOr("expert_weights_norm", true),
		experts:    LoadExperts(h, prefix, s.Width, sizes, (*graph.Graph).SiLU),
	}
}

// Experts is how many there are to choose from.
func (m Mixture) Experts() int { return m.router.Rows() }

// Apply implements Block.
func (m Mixture) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	scores := g.MatMul(x, m.router)
	choices := g.TopK(scores, m.used)
	weights := g.Softmax(g.Gather(scores, choices))
	if !m.normalized {
		weights = g.Gather(g.Softmax(scores), choices)
	}
	return m.experts.Apply(g, x, choices, weights)
}

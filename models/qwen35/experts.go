package qwen35

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// sharedMixture is the routed experts, and one that every token uses, with a weight of its own.
type sharedMixture struct {
	decoder.Mixture
	shared decoder.Gated
	gate   *graph.Weight
}

func loadSharedMixture(h *header.Reader, prefix string, s decoder.Sizes) decoder.Block {
	hidden := h.Count("expert_shared_feed_forward_length")
	return sharedMixture{
		Mixture: decoder.LoadMixture(h, prefix, s),
		shared:  decoder.LoadGated(h, prefix, "_shexp", s.Width, hidden, (*graph.Graph).SiLU),
		gate:    h.Tensor(prefix+"ffn_gate_inp_shexp.weight", s.Width),
	}
}

func (m sharedMixture) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	return g.Add(m.Mixture.Apply(g, x), g.Combine(m.shared.Apply(g, x), g.Sigmoid(g.MatMul(x, m.gate))))
}

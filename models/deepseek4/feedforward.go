package deepseek4

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// leastSum keeps the chosen experts' weights finite. It is float16's smallest normal number.
const leastSum = 0x1p-14

// feedForward is a shared expert and a few routed ones.
type feedForward struct {
	*sizes
	router *graph.Weight
	// The first layers have routes, a row of experts for each token. The others have a bias for choosing.
	routes, bias *graph.Weight
	routed       decoder.Experts
	always       decoder.Gated
}

func loadFeedForward(h *header.Reader, prefix string, s *sizes, layer int) feedForward {
	experts, silu := s.experts, (*graph.Graph).SiLU
	experts.FeedForward = int(s.expertWidths[layer])
	shared := s.shared * experts.FeedForward
	f := feedForward{
		sizes:  s,
		router: h.Tensor(prefix+"ffn_gate_inp.weight", s.Width, experts.Count),
		routed: decoder.LoadExperts(h, prefix, s.Width, experts, silu),
		always: decoder.LoadGated(h, prefix, "_shexp", s.Width, shared, silu),
	}
	f.routed.Limit, f.always.Limit = float32(s.limits[layer]), float32(s.sharedLimits[layer])
	if layer < s.hashLayers {
		f.routes = h.Indices(prefix+"ffn_gate_tid2eid.weight", experts.Used, s.Vocabulary)
	} else {
		f.bias = h.Tensor(prefix+"exp_probs_b.bias", experts.Count)
	}
	h.Ignore(prefix + "exp_probs_b_vl.bias") // for the tokens of images
	return f
}

func (f feedForward) apply(g *graph.Graph, x *graph.Value) *graph.Value {
	scores := g.Sqrt(g.Softplus(g.MatMul(x, f.router)))
	var choices *graph.Value
	if f.routes != nil {
		choices = g.Route(scores, f.routes)
	} else {
		choices = g.TopK(g.Bias(scores, f.bias), f.experts.Used)
	}
	weights := g.Gather(scores, choices)
	if f.normalized {
		weights = g.Normalize(weights, leastSum)
	}
	return g.Add(f.routed.Apply(g, x, choices, g.Scale(weights, f.weightScale)), f.always.Apply(g, x))
}

package deepseek2

import (
	"cmp"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

const (
	groupsKey, keptKey = "expert_group_count", "expert_group_used_count"

	gatingKey = "expert_gating_func"
	// These are gatingKey's values.
	softmax, sigmoid = 1, 2

	// leastSum keeps the chosen experts' weights finite.
	leastSum = 1e-20
)

// mixture is a few routed experts, and shared ones that make one wide block.
type mixture struct {
	decoder.ExpertSizes
	groups graph.Groups
	// bias, which may be nil, sways the choice of experts but not their weights.
	router, bias *graph.Weight
	score        decoder.Activation
	normalized   bool
	scale        float32
	routed       decoder.Experts
	shared       decoder.Gated
}

func loadMixture(h *header.Reader, prefix string, s decoder.Sizes) decoder.Block {
	h.Count("expert_count") // 0 would mean a dense model
	e, silu := decoder.LoadExpertSizes(h), (*graph.Graph).SiLU
	m := mixture{
		ExpertSizes: e,
		groups:      loadGroups(h, e),
		router:      h.Tensor(prefix+"ffn_gate_inp.weight", s.Width, e.Count),
		bias:        h.Optional(prefix+"exp_probs_b.bias", e.Count),
		normalized:  h.BoolOr("expert_weights_norm", false),
		scale:       float32(h.PositiveOr("expert_weights_scale", 1)),
		routed:      decoder.LoadExperts(h, prefix, s.Width, e, silu),
		shared:      decoder.LoadGated(h, prefix, "_shexp", s.Width, h.Count("expert_shared_count")*e.FeedForward, silu),
	}
	// The first files of GLM-4.7-Flash name no function. Every model with a bias has the sigmoid.
	switch gating := h.CountOrNone(gatingKey); {
	case gating == sigmoid || gating == 0 && m.bias != nil:
		m.score, m.groups.ByTwo = (*graph.Graph).Sigmoid, true
	case gating <= softmax:
		m.score = (*graph.Graph).Softmax
	default:
		h.Refuse(gatingKey, "a router that is neither a softmax nor a sigmoid")
	}
	return m
}

// loadGroups reads how the experts are grouped. The files of the large DeepSeeks
// did not say so at first, and are known by their numbers of experts.
func loadGroups(h *header.Reader, e decoder.ExpertSizes) graph.Groups {
	known := map[[2]int]graph.Groups{{160, 6}: {Count: 8, Kept: 3}, {256, 8}: {Count: 8, Kept: 4}}[[2]int{e.Count, e.Used}]
	count := h.CountOr(groupsKey, known.Count)
	return graph.Groups{Count: count, Kept: h.CountOr(keptKey, cmp.Or(known.Kept, count))}
}

// Experts is how many there are to choose from.
func (m mixture) Experts() int { return m.Count }

// Apply implements decoder.Block.
func (m mixture) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	scores := m.score(g, g.MatMul(x, m.router))
	choices := g.TopKInGroups(g.Bias(scores, m.bias), m.Used, m.groups)
	weights := g.Gather(scores, choices)
	if m.normalized {
		weights = g.Normalize(weights, leastSum)
	}
	return g.Add(m.routed.Apply(g, x, choices, g.Scale(weights, m.scale)), m.shared.Apply(g, x))
}

package deepseek2

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

const (
	gatingKey, groupsKey = "expert_gating_func", "expert_group_count"
	// These are gatingKey's values.
	softmax, sigmoid = 1, 2

	// leastSum keeps the chosen experts' weights finite.
	leastSum = 1e-20
)

// mixture is a few routed experts, and shared ones that make one wide block.
type mixture struct {
	decoder.ExpertSizes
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
	refuseGroups(h, e)
	m := mixture{
		ExpertSizes: e,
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
		m.score = (*graph.Graph).Sigmoid
	case gating <= softmax:
		m.score = (*graph.Graph).Softmax
	default:
		h.Refuse(gatingKey, "a router that is neither a softmax nor a sigmoid")
	}
	return m
}

// refuseGroups stops a model that chooses among groups of experts first, as the large DeepSeeks do.
// Their older files do not say so, and are known by the number of experts.
func refuseGroups(h *header.Reader, e decoder.ExpertSizes) {
	const inV2, inV3 = 160, 256
	if groups := h.CountOr(groupsKey, 1); h.CountOr("expert_group_used_count", groups) < groups {
		h.Refuse(groupsKey, "experts that are chosen by groups")
	}
	if !h.Set(groupsKey) && (e.Count == inV2 || e.Count == inV3) {
		h.Failf("a %s model with experts that are chosen by groups is not supported (it has %d, as DeepSeek's do, and lacks %s)", name, e.Count, h.Key(groupsKey))
	}
}

// Experts is how many there are to choose from.
func (m mixture) Experts() int { return m.Count }

// Apply implements decoder.Block.
func (m mixture) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	scores := m.score(g, g.MatMul(x, m.router))
	choices := g.TopK(g.Bias(scores, m.bias), m.Used)
	weights := g.Gather(scores, choices)
	if m.normalized {
		weights = g.Normalize(weights, leastSum)
	}
	return g.Add(m.routed.Apply(g, x, choices, g.Scale(weights, m.scale)), m.shared.Apply(g, x))
}

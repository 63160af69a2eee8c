package gptoss

import (
	"math"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

const (
	// sharpness makes x·sigmoid(sharpness·x) nearly GELU.
	sharpness = 1.702
	// limitKey is written only for a limit that is not the usual one, which llama.cpp always takes.
	limitKey, usualLimit = "swiglu_clamp_exp", 7
)

type expertSizes struct {
	decoder.ExpertSizes
	limit float32
}

func loadExpertSizes(h *header.Reader) expertSizes {
	return expertSizes{decoder.LoadUnscaledExpertSizes(h), float32(h.PositiveOr(limitKey, usualLimit))}
}

// mixture sends a token to the experts with the highest scores, and weighs them by the softmax of those.
type mixture struct {
	expertSizes
	router         decoder.Linear
	gate, up, down stack
}

// stack is a linear map for each expert.
type stack struct{ matrices, biases *graph.Weight }

func loadMixture(h *header.Reader, prefix string, width int, s expertSizes) mixture {
	load := func(role string, in, out int) stack {
		name := prefix + "ffn_" + role + "_exps"
		return stack{h.Tensor(name+".weight", in, out, s.Count), h.Tensor(name+".bias", out, s.Count)}
	}
	return mixture{
		s, decoder.LoadLinear(h, prefix+"ffn_gate_inp", width, s.Count),
		load("gate", width, s.FeedForward), load("up", width, s.FeedForward), load("down", s.FeedForward, width),
	}
}

func (s stack) apply(g *graph.Graph, x, choices *graph.Value) *graph.Value {
	return g.ExpertBias(g.ExpertMatMul(x, choices, s.matrices), choices, s.biases)
}

// Experts is how many there are to choose from.
func (m mixture) Experts() int { return m.Count }

// Apply implements decoder.Block.
func (m mixture) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	scores := m.router.Apply(g, x)
	choices := g.TopK(scores, m.Used)
	return g.Routed(x, choices, g.Softmax(g.Gather(scores, choices)), m.multiply)
}

// multiply is a SwiGLU with both sides clamped, and 1 added to the linear one.
func (m mixture) multiply(g *graph.Graph, x, choices, weights *graph.Value) *graph.Value {
	gate := g.Clamp(m.gate.apply(g, x, choices), float32(math.Inf(-1)), m.limit)
	up := g.Clamp(m.up.apply(g, x, choices), -m.limit, m.limit)
	swish := g.Scale(g.SiLU(g.Scale(gate, sharpness)), 1/sharpness)
	return g.Combine(m.down.apply(g, g.Mul(swish, g.Offset(up, 1)), choices), weights)
}

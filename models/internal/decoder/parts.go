package decoder

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/view"
)

// Linear is a matrix, and a bias if the model has one.
type Linear struct{ Matrix, Bias *graph.Weight }

// LoadLinear reads name.weight and name.bias.
func LoadLinear(h *header.Reader, name string, in, out int) Linear {
	return Linear{h.Tensor(name+".weight", in, out), h.Optional(name+".bias", out)}
}

// Part is one of several maps that a file keeps in one matrix.
type Part struct {
	Name string
	Rows int
}

// LoadJoined reads name.weight, and cuts it into its parts.
func LoadJoined(h *header.Reader, name string, in int, parts ...Part) []Linear {
	whole := h.Tensor(name+".weight", in, lo.SumBy(parts, func(p Part) int { return p.Rows }))
	maps, first := make([]Linear, len(parts)), 0
	if h.Err() != nil {
		return maps
	}
	for i, p := range parts {
		maps[i].Matrix = view.Rows(p.Name+".weight", whole, first, p.Rows)
		first += p.Rows
	}
	return maps
}

// addJoinedBias cuts name.bias, if there is one, as [LoadJoined] cut the matrix.
func addJoinedBias(h *header.Reader, name string, maps []Linear, parts []Part) {
	whole := h.Optional(name+".bias", lo.SumBy(parts, func(p Part) int { return p.Rows }))
	if whole == nil || h.Err() != nil {
		return
	}
	first := 0
	for i, p := range parts {
		var err error
		if maps[i].Bias, err = view.Span(p.Name+".bias", whole, first, p.Rows); err != nil {
			h.Failf("%w", err)
		}
		first += p.Rows
	}
}

// Apply returns Wx + b.
func (l Linear) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	return g.Bias(g.MatMul(x, l.Matrix), l.Bias)
}

// Norm is an RMS norm over rows or over heads.
type Norm struct {
	Scale   *graph.Weight
	Epsilon float32
}

// LoadNorm reads name.weight, for runs of width elements.
func LoadNorm(h *header.Reader, name string, width int) Norm {
	return Norm{h.Tensor(name+".weight", width), Epsilon(h)}
}

// PlainNorm is a Norm that has no learnt scale.
func PlainNorm(h *header.Reader, width int) Norm {
	return Norm{graph.Vector("ones", slices.Repeat([]float32{1}, width)), Epsilon(h)}
}

// Epsilon is what the model's norms add to the mean square.
func Epsilon(h *header.Reader) float32 {
	return float32(h.Positive("attention.layer_norm_rms_epsilon"))
}

// Apply normalises x.
func (n Norm) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	return g.RMSNorm(x, n.Scale, n.Epsilon)
}

// Activation is the function that gates a feed-forward block, such as (*graph.Graph).SiLU.
type Activation func(g *graph.Graph, x *graph.Value) *graph.Value

// Gated is the gated feed-forward block.
type Gated struct {
	Gate, Up, Down Linear
	Activation     Activation
	// Limit, if not 0, caps the gate from above, and up from both sides.
	Limit float32
}

// LoadGated reads the block of the layer whose tensors begin with prefix. Those of a shared expert have a suffix too.
func LoadGated(h *header.Reader, prefix, suffix string, width, hidden int, activation Activation) Gated {
	return Gated{
		Gate:       LoadLinear(h, prefix+"ffn_gate"+suffix, width, hidden),
		Up:         LoadLinear(h, prefix+"ffn_up"+suffix, width, hidden),
		Down:       LoadLinear(h, prefix+"ffn_down"+suffix, hidden, width),
		Activation: activation,
	}
}

// LoadDense reads the usual Block: Gated, with SiLU.
func LoadDense(h *header.Reader, prefix string, s Sizes) Block {
	return LoadGated(h, prefix, "", s.Width, h.Count("feed_forward_length"), (*graph.Graph).SiLU)
}

// Apply returns Down(Activation(Gate x) * Up x).
func (f Gated) Apply(g *graph.Graph, x *graph.Value) *graph.Value {
	return f.Down.Apply(g, f.Activation.gate(g, f.Gate.Apply(g, x), f.Up.Apply(g, x), f.Limit))
}

func (activation Activation) gate(g *graph.Graph, gate, up *graph.Value, limit float32) *graph.Value {
	if limit > 0 {
		gate, up = g.Clamp(gate, float32(math.Inf(-1)), limit), g.Clamp(up, -limit, limit)
	}
	return g.Mul(activation(g, gate), up)
}

// LoadOutput reads the map to logits, which is the embedding unless the model has another.
func LoadOutput(h *header.Reader, embedding *graph.Weight, s Sizes) Linear {
	return Linear{cmp.Or(h.Optional("output.weight", s.Width, s.Vocabulary), embedding), h.Optional("output.bias", s.Vocabulary)}
}

// QKV is the plain Projection: three linear maps.
type QKV struct{ Query, Key, Value Linear }

// LoadQKV reads the maps of the layer whose tensors begin with prefix.
// They may be one matrix, which is cut up here so that features see the same graph either way.
func LoadQKV(h *header.Reader, prefix string, s Sizes) QKV {
	if h.Has(prefix + "attn_qkv.weight") {
		keys := s.KVHeads * s.HeadSize
		parts := []Part{{prefix + "attn_q", s.Heads * s.HeadSize}, {prefix + "attn_k", keys}, {prefix + "attn_v", keys}}
		maps := LoadJoined(h, prefix+"attn_qkv", s.Width, parts...)
		addJoinedBias(h, prefix+"attn_qkv", maps, parts)
		return QKV{maps[0], maps[1], maps[2]}
	}
	return QKV{
		Query: LoadLinear(h, prefix+"attn_q", s.Width, s.Heads*s.HeadSize),
		Key:   LoadLinear(h, prefix+"attn_k", s.Width, s.KVHeads*s.HeadSize),
		Value: LoadLinear(h, prefix+"attn_v", s.Width, s.KVHeads*s.HeadSize),
	}
}

// Project implements Projection.
func (p QKV) Project(g *graph.Graph, x *graph.Value) (q, k, v *graph.Value) {
	return p.Query.Apply(g, x), p.Key.Apply(g, x), p.Value.Apply(g, x)
}

// Package decoder is the pre-norm transformer that Llama made common, and the
// parts that it is built from. A family says what its layers are made of.
package decoder

import (
	"fmt"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/rope"
)

// Layer adds two things to a token: what it takes from earlier tokens, and then
// what a feed-forward block makes of it.
type Layer struct {
	MixerNorm Norm
	Mixer     Mixer
	MixerOut  Linear

	BlockNorm Norm
	Block     Block
}

// Mixer is the part of a layer in which tokens meet, such as Attention.
type Mixer interface {
	Mix(g *graph.Graph, x, angles *graph.Value) *graph.Value
	// Describe adds its layer to a model's facts.
	Describe(m *capabilities.Model)
}

// Block works on each token alone, as Gated and Mixture do.
type Block interface {
	Apply(g *graph.Graph, x *graph.Value) *graph.Value
}

type network struct {
	architecture string
	Sizes
	embedding *graph.Weight
	angles    graph.Angles
	layers    []Layer
	norm      Norm
	output    Linear
}

// Build implements plugin.Network. No later layer reads the last one's other rows.
func (n *network) Build(g *graph.Graph) *graph.Value {
	_, _, end := n.pass(g)
	return g.Output(end(g.KeepOutputs), n.output.Apply)
}

// pass builds the layers as far as tokens meet. From there, end goes on to the hidden rows of the tokens that it keeps.
func (n *network) pass(g *graph.Graph) (embedded, angles *graph.Value, end func(keep func(*graph.Value) *graph.Value) *graph.Value) {
	embedded, angles = g.Input(g.Embed(n.embedding)), g.Angles(n.angles)
	x, last := embedded, len(n.layers)-1
	for i, l := range n.layers[:last] {
		g.SetLayer(i)
		x = l.finish(g, x, l.mix(g, x, angles))
	}
	g.SetLayer(last)
	mixed := n.layers[last].mix(g, x, angles)
	return embedded, angles, func(keep func(*graph.Value) *graph.Value) *graph.Value {
		return n.norm.Apply(g, n.layers[last].finish(g, keep(x), keep(mixed)))
	}
}

func (l Layer) mix(g *graph.Graph, x, angles *graph.Value) *graph.Value {
	return l.Mixer.Mix(g, l.MixerNorm.Apply(g, x), angles)
}

// finish is the part of the layer that works on each token alone.
func (l Layer) finish(g *graph.Graph, x, mixed *graph.Value) *graph.Value {
	x = g.Add(x, l.MixerOut.Apply(g, mixed))
	return g.Add(x, l.Block.Apply(g, l.BlockNorm.Apply(g, x)))
}

// Facts implements plugin.Network.
func (n *network) Facts() capabilities.Model {
	m := capabilities.Model{
		Architecture: n.architecture,
		Layers:       n.Layers,
		Heads:        n.Heads,
		KVHeads:      n.KVHeads,
		HeadSize:     n.HeadSize,
		Width:        n.Width,
		Vocabulary:   n.Vocabulary,
		Context:      n.Context,
	}
	for _, l := range n.layers {
		l.Mixer.Describe(&m)
		if mixture, ok := l.Block.(interface{ Experts() int }); ok {
			m.Experts = mixture.Experts()
		}
	}
	return m
}

// Assemble reads a whole model around its layers. It calls layer for each, with
// the prefix of that layer's tensors.
func Assemble(h *header.Reader, s Sizes, angles graph.Angles, layer func(i int, prefix string) Layer) (plugin.Network, error) {
	n := &network{
		architecture: h.Architecture(),
		Sizes:        s,
		embedding:    h.Tensor("token_embd.weight", s.Width, s.Vocabulary),
		angles:       angles,
		norm:         LoadNorm(h, "output_norm", s.Width),
	}
	n.output = LoadOutput(h, n.embedding, s)
	// A damaged count ends at the first layer that the file lacks.
	for i := 0; i < s.Layers && h.Err() == nil; i++ {
		n.layers = append(n.layers, layer(i, fmt.Sprintf("blk.%d.", i)))
	}
	if err := h.Finish(); err != nil {
		return nil, err
	}
	return n, nil
}

// Load reads a dense model in which every layer attends. It calls project for
// each layer, with the prefix of that layer's tensors.
func Load[P Projection](h *header.Reader, pairing graph.Pairing, project func(h *header.Reader, prefix string, s Sizes) P) (plugin.Network, error) {
	h.Refuse("expert_count", "experts")
	return LoadWithBlocks(h, pairing, project, LoadDense)
}

// LoadWithBlocks is Load with a family's own feed-forward blocks.
func LoadWithBlocks[P Projection](h *header.Reader, pairing graph.Pairing,
	project func(h *header.Reader, prefix string, s Sizes) P, block func(h *header.Reader, prefix string, s Sizes) Block,
) (plugin.Network, error) {
	s := LoadSizes(h)
	refusePartialRoPE(h, "", s.HeadSize)
	if err := h.Err(); err != nil {
		return nil, err
	}
	window, finish := LoadWindows(h, s), func(n plugin.Network) plugin.Network { return n }
	if h.Set(PoolingKey) {
		finish = LoadSummary(h, s.Width, true).Of
	}
	n, err := Assemble(h, s, rope.Load(h, s.HeadSize, pairing), func(i int, prefix string) Layer {
		return LoadLayer(h, prefix, s, Attention{project(h, prefix, s), s, window(i)}, block)
	})
	if err != nil {
		return nil, err
	}
	return finish(n), nil
}

// LoadLayer reads the rest of a layer that attends, under Llama's names.
func LoadLayer(h *header.Reader, prefix string, s Sizes, attention Mixer, block func(h *header.Reader, prefix string, s Sizes) Block) Layer {
	return Layer{
		MixerNorm: LoadNorm(h, prefix+"attn_norm", s.Width),
		Mixer:     attention,
		MixerOut:  LoadLinear(h, prefix+"attn_output", s.Heads*s.HeadSize, s.Width),
		BlockNorm: LoadNorm(h, prefix+"ffn_norm", s.Width),
		Block:     block(h, prefix, s),
	}
}

// WithAngles is a model from [Assemble] with another RoPE, and the same weights.
func WithAngles(model plugin.Network, angles graph.Angles) plugin.Network {
	n := *model.(*network)
	n.angles = angles
	return &n
}

// Package deepseek4 runs DeepSeek-V4. Its residual is several streams, joined by
// hyper-connections. Attention sees a short window and, in most layers, one
// compressed row for each block of earlier tokens. Every layer has experts.
package deepseek4

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

const name = "deepseek4"

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	h := header.New(name, file)
	s := loadSizes(h, file)
	n := &network{sizes: s, file: file, embedding: h.Tensor("token_embd.weight", s.Width, s.Vocabulary)}
	// The tensors vouch for the sizes before anything of those sizes is made.
	n.head = loadHead(h, headPrefix, s)
	if h.Err() != nil {
		return nil, h.Err()
	}
	n.streamNorm = decoder.PlainNorm(h, s.streams*s.Width)
	n.norm, n.output = decoder.LoadNorm(h, "output_norm", s.Width), decoder.LoadOutput(h, n.embedding, s.Sizes)
	n.plain, n.stretched = loadAngles(h, s)
	for i := 0; i < s.Layers && h.Err() == nil; i++ {
		n.layers = append(n.layers, loadLayer(h, fmt.Sprintf("blk.%d.", i), s, i, s.ratios[i]))
	}
	if err := h.Finish(); err != nil {
		return nil, err
	}
	return n, nil
}

type network struct {
	*sizes
	file      *plugin.File
	embedding *graph.Weight
	// plain is for the layers that compress nothing.
	plain, stretched graph.Angles
	streamNorm       decoder.Norm
	layers           []layer
	head             head
	norm             decoder.Norm
	output           decoder.Linear
}

type layer struct {
	aroundAttention, aroundFeedForward connection
	attention                          attention
	feedForward                        feedForward
}

func loadLayer(h *header.Reader, prefix string, s *sizes, i, ratio int) layer {
	return layer{
		loadConnection(h, prefix, "attn", s), loadConnection(h, prefix, "ffn", s),
		loadAttention(h, prefix, s, ratio), loadFeedForward(h, prefix, s, i),
	}
}

// ending is the part of a layer that works on each token alone. It gives the streams of the tokens that it keeps.
type ending = func(keep func(*graph.Value) *graph.Value) *graph.Value

// begin builds a layer as far as tokens meet.
func (l layer) begin(g *graph.Graph, streams *graph.Value, r rotary, streamNorm decoder.Norm) ending {
	x, weights := l.aroundAttention.read(g, streams, streamNorm)
	heads := l.attention.mix(g, x, r)
	return func(keep func(*graph.Value) *graph.Value) *graph.Value {
		streams := g.Spread(keep(streams), l.attention.project(g, keep(heads)), keep(weights))
		x, weights := l.aroundFeedForward.read(g, streams, streamNorm)
		return g.Spread(streams, l.feedForward.apply(g, x), weights)
	}
}

// Build implements plugin.Network. No later layer reads the last one's other rows.
func (n *network) Build(g *graph.Graph) *graph.Value {
	_, _, end := n.pass(g)
	return n.result(g, end(g.KeepOutputs))
}

// pass builds all but the last layer's ending.
func (n *network) pass(g *graph.Graph) (embedded *graph.Value, plain rotary, end ending) {
	embedded = g.Input(g.Embed(n.embedding))
	streams := g.Concat(slices.Repeat([]*graph.Value{embedded}, n.streams)...)
	plain, stretched := newRotary(g, n.plain, nil), newRotary(g, n.stretched, n.ratios)
	for i, l := range n.layers {
		if end != nil {
			streams = end(func(v *graph.Value) *graph.Value { return v })
		}
		g.SetLayer(i)
		rotary := stretched
		if l.attention.compressor == nil {
			rotary = plain
		}
		end = l.begin(g, streams, rotary, n.streamNorm)
	}
	return embedded, plain, end
}

func (n *network) result(g *graph.Graph, streams *graph.Value) *graph.Value {
	return g.Output(n.norm.Apply(g, n.head.read(g, streams, n.streamNorm)), n.output.Apply)
}

// Facts implements plugin.Network. Compressed rows are not counted as full attention.
func (n *network) Facts() capabilities.Model {
	return capabilities.Model{
		Architecture:  name,
		Layers:        n.Layers,
		SlidingLayers: n.Layers,
		Heads:         n.Heads,
		KVHeads:       1,
		HeadSize:      n.HeadSize,
		Experts:       n.experts.Count,
		Width:         n.Width,
		Vocabulary:    n.Vocabulary,
		Context:       n.Context,
	}
}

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
	n := &network{sizes: s, embedding: h.Tensor("token_embd.weight", s.Width, s.Vocabulary)}
	// The tensors vouch for the sizes before anything of those sizes is made.
	n.head = loadHead(h, s)
	if h.Err() != nil {
		return nil, h.Err()
	}
	n.streamNorm = decoder.PlainNorm(h, s.streams*s.Width)
	n.norm, n.output = decoder.LoadNorm(h, "output_norm", s.Width), decoder.LoadOutput(h, n.embedding, s.Sizes)
	n.plain, n.stretched = loadAngles(h, s)
	for i := 0; i < s.Layers && h.Err() == nil; i++ {
		prefix := fmt.Sprintf("blk.%d.", i)
		n.layers = append(n.layers, layer{
			loadConnection(h, prefix, "attn", s), loadConnection(h, prefix, "ffn", s),
			loadAttention(h, prefix, s, s.ratios[i]), loadFeedForward(h, prefix, s, i),
		})
	}
	if err := h.Finish(); err != nil {
		return nil, err
	}
	return n, nil
}

type network struct {
	*sizes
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

// Build implements plugin.Network.
func (n *network) Build(g *graph.Graph) *graph.Value {
	streams := g.Concat(slices.Repeat([]*graph.Value{g.Input(g.Embed(n.embedding))}, n.streams)...)
	plain, stretched := newRotary(g, n.plain, nil), newRotary(g, n.stretched, n.ratios)
	for i, l := range n.layers {
		g.SetLayer(i)
		rotary := stretched
		if l.attention.compressor == nil {
			rotary = plain
		}
		x, weights := l.aroundAttention.read(g, streams, n.streamNorm)
		heads := l.attention.mix(g, x, rotary)
		if i == len(n.layers)-1 {
			// No later layer reads the other rows.
			streams, weights, heads = g.KeepOutputs(streams), g.KeepOutputs(weights), g.KeepOutputs(heads)
		}
		streams = g.Spread(streams, l.attention.project(g, heads), weights)

		x, weights = l.aroundFeedForward.read(g, streams, n.streamNorm)
		streams = g.Spread(streams, l.feedForward.apply(g, x), weights)
	}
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

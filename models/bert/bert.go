// Package bert runs BERT and XLM-RoBERTa, which differ only in their tokenizers, as embedders and as
// cross-encoders. Every token sees the whole text, and each block is followed by a LayerNorm.
package bert

import (
	"fmt"
	"math"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/view"
)

const name = "bert"

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

type network struct {
	decoder.Sizes
	embedding, positions *graph.Weight
	// types has a row for each text of a pair, or one for all, or is nil.
	types      *graph.Weight
	norm       graph.LayerNorm
	activation decoder.Activation
	layers     []layer
}

type layer struct {
	decoder.QKV
	out, up, down                    decoder.Linear
	afterAttention, afterFeedForward graph.LayerNorm
}

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	h := header.New(name, file)
	n := &network{Sizes: loadSizes(h), activation: loadActivation(h)}
	summary := decoder.LoadSummary(h, n.Width, false)
	n.embedding, n.positions = h.Tensor("token_embd.weight", n.Width, n.Vocabulary), h.Tensor("position_embd.weight", n.Width, n.Context)
	n.types, n.norm = h.Optional("token_types.weight", n.Width, h.Rows("token_types.weight")), loadNorm(h, "token_embd_norm", n.Width)
	// A damaged count ends at the first layer that the file lacks.
	for i := 0; i < n.Layers && h.Err() == nil; i++ {
		prefix := fmt.Sprintf("blk.%d.", i)
		n.layers = append(n.layers, layer{
			QKV:              decoder.LoadQKV(h, prefix, n.Sizes),
			out:              decoder.LoadLinear(h, prefix+"attn_output", n.Heads*n.HeadSize, n.Width),
			afterAttention:   loadNorm(h, prefix+"attn_output_norm", n.Width),
			up:               decoder.LoadLinear(h, prefix+"ffn_up", n.Width, n.FeedForward),
			down:             decoder.LoadLinear(h, prefix+"ffn_down", n.FeedForward, n.Width),
			afterFeedForward: loadNorm(h, prefix+"layer_output_norm", n.Width),
		})
	}
	if err := h.Finish(); err != nil {
		return nil, err
	}
	if n.types != nil && !summary.Ranks() {
		n.types = view.Join(n.types.Name, []int{n.Width}, view.Run{Of: n.types, Count: 1})
	}
	return summary.Of(n), nil
}

func loadSizes(h *header.Reader) decoder.Sizes {
	h.Refuse("attention.causal", "causal attention")
	s := decoder.Sizes{
		Layers: h.Count("block_count"), Width: h.Count("embedding_length"), FeedForward: h.Count("feed_forward_length"),
		Heads: h.Count("attention.head_count"), Vocabulary: h.Rows("token_embd.weight"), Context: h.Count("context_length"),
	}
	s.KVHeads, s.HeadSize = s.Heads, decoder.LoadHeadSize(h, "", s.Width/s.Heads)
	return s
}

func loadActivation(h *header.Reader) decoder.Activation {
	switch h.StringOr(activationKey, "gelu") {
	case "gelu":
	case "gelu_new", "gelu_pytorch_tanh":
		return (*graph.Graph).GELU
	default:
		h.Refuse(activationKey, "an activation other than GELU")
	}
	return (*graph.Graph).ExactGELU
}

func loadNorm(h *header.Reader, name string, width int) graph.LayerNorm {
	return graph.LayerNorm{Scale: h.Tensor(name+".weight", width), Shift: h.Tensor(name+".bias", width), Epsilon: float32(h.Positive(epsilonKey))}
}

// Facts implements plugin.Network.
func (n *network) Facts() capabilities.Model {
	return capabilities.Model{
		Architecture: name, Layers: n.Layers, FullLayers: n.Layers, Heads: n.Heads, KVHeads: n.Heads, HeadSize: n.HeadSize,
		Width: n.Width, Vocabulary: n.Vocabulary, Context: n.Context,
	}
}

// Build implements plugin.Network, within [graph.Graph.Summarise].
func (n *network) Build(g *graph.Graph) *graph.Value {
	x := g.Input(g.Embed(n.embedding))
	if n.types != nil && n.types.Rows() > 1 {
		x = g.Add(x, g.Segments(n.types))
	} else {
		x = g.Bias(x, n.types)
	}
	x = g.LayerNorm(g.Add(x, g.Periodic(n.positions)), n.norm)
	for i, l := range n.layers {
		g.SetLayer(i)
		q, k, v := l.Project(g, x)
		mixed := g.Attend(q, g.Store(k, v, graph.KVCache{Heads: n.Heads, HeadSize: n.HeadSize}), float32(1/math.Sqrt(float64(n.HeadSize))))
		if i == len(n.layers)-1 {
			x, mixed = g.KeepOutputs(x), g.KeepOutputs(mixed)
		}
		x = g.LayerNorm(g.Add(x, l.out.Apply(g, mixed)), l.afterAttention)
		x = g.LayerNorm(g.Add(x, l.down.Apply(g, n.activation(g, l.up.Apply(g, x)))), l.afterFeedForward)
	}
	return g.Output(x, nil)
}

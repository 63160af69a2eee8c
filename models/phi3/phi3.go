// Package phi3 runs Phi-3, Phi-3.5-mini, Phi-4 and Phi-4-mini: Llama's decoder with its matrices joined,
// RoPE on all or part of each head, and LongRoPE for the long contexts.
package phi3

import (
	"maps"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/rope"
)

const (
	name      = "phi3"
	windowKey = "attention.sliding_window"

	// LongRoPE divides each frequency by a factor: the short one within the original context, and the long one beyond.
	shortFactors = "rope_factors_short.weight"
	longFactors  = "rope_factors_long.weight"
	originalKey  = "rope.scaling.original_context_length"
)

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	h := header.New(name, withoutScalingName(file))
	h.Refuse("expert_count", "experts")
	s := decoder.LoadSizes(h)
	turned, window := decoder.LoadTurned(h, s), h.CountOrNone(windowKey)
	if err := h.Err(); err != nil {
		return nil, err
	}
	// Microsoft's own files of the 4k models lack the key. Those are known by their sizes: mini's, and medium's.
	if file.Metadata[h.Key(windowKey)] == nil && s.Context == 4096 && (s.Layers == 32 || s.Layers == 40) {
		window = 2047
	}
	if window >= s.Context {
		window = 0 // the long-context models' way to say that they have none
	}
	short, original := rope.Load(h, turned, graph.Halves), s.Context
	long := short
	if h.Has(shortFactors) || h.Has(longFactors) {
		short.Divisors, long.Divisors, original = h.Tensor(shortFactors, turned/2), h.Tensor(longFactors, turned/2), h.Count(originalKey)
	}
	model, err := decoder.Assemble(h, s, short, func(_ int, prefix string) decoder.Layer {
		return decoder.LoadLayer(h, prefix, s, decoder.Attention{Projection: decoder.LoadQKV(h, prefix, s), Sizes: s, Window: window}, loadBlock)
	})
	if err != nil {
		return nil, err
	}
	return network{model, decoder.WithAngles(model, long), original}, nil
}

// withoutScalingName drops a key that some converters write. The tensors of factors say the same.
func withoutScalingName(file *plugin.File) *plugin.File {
	const key = name + ".rope.scaling.type"
	if kind, _ := file.Metadata.String(key); kind != "longrope" {
		return file
	}
	plain := *file
	plain.Metadata = maps.Clone(file.Metadata)
	delete(plain.Metadata, key)
	return &plain
}

// loadBlock reads a gated block whose ffn_up holds the gate's rows and then its own.
func loadBlock(h *header.Reader, prefix string, s decoder.Sizes) decoder.Block {
	hidden := h.Count("feed_forward_length")
	both := decoder.LoadJoined(h, prefix+"ffn_up", s.Width, decoder.Part{Name: prefix + "ffn_gate", Rows: hidden}, decoder.Part{Name: prefix + "ffn_up", Rows: hidden})
	return decoder.Gated{Gate: both[0], Up: both[1], Down: decoder.LoadLinear(h, prefix+"ffn_down", hidden, s.Width), Activation: (*graph.Graph).SiLU}
}

// network has the short factors, unless the context is longer than the original one.
//
// transformers goes by the length that a sequence has reached, and computes it all again when that passes the original
// context. A token's logits would then depend on how its prompt is cut, so this goes by the context, as llama.cpp does.
type network struct {
	plugin.Network
	long     plugin.Network
	original int
}

func (n network) Facts() capabilities.Model {
	m := n.Network.Facts()
	if n.original < m.Context {
		m.ShortContext = n.original
	}
	return m
}

func (n network) Build(g *graph.Graph) *graph.Value {
	if g.Context > n.original {
		return n.long.Build(g)
	}
	return n.Network.Build(g)
}

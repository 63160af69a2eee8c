// Package smollm3 runs SmolLM3: Llama's decoder, in which every fourth layer does without RoPE.
package smollm3

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/rope"
)

const (
	name = "smollm3"

	// patternKey lists which layers have RoPE. Older files lack it.
	patternKey      = "attention.rope_pattern"
	defaultInterval = 4
)

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	h := header.New(name, file)
	h.Refuse("expert_count", "experts")
	h.Accept(patternKey)
	s := decoder.LoadSizes(h)
	turned, window, listed := decoder.LoadTurned(h, s), decoder.LoadWindows(h, s), h.Flags(patternKey, s.Layers)
	if err := h.Err(); err != nil {
		return nil, err
	}
	return decoder.Assemble(h, s, rope.Load(h, turned, graph.Adjacent), func(i int, prefix string) decoder.Layer {
		a := attention{decoder.Attention{Projection: decoder.LoadQKV(h, prefix, s), Sizes: s, Window: window(i)}, turns(i, defaultInterval)}
		if listed != nil {
			a.turns = listed[i]
		}
		return decoder.LoadLayer(h, prefix, s, a, decoder.LoadDense)
	})
}

func turns(layer, interval int) bool { return (layer+1)%interval != 0 }

type attention struct {
	decoder.Attention
	turns bool
}

func (a attention) Mix(g *graph.Graph, x, angles *graph.Value) *graph.Value {
	if !a.turns {
		angles = nil
	}
	return a.Attention.Mix(g, x, angles)
}

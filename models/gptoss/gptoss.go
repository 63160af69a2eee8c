// Package gptoss runs OpenAI's gpt-oss. Every other layer sees only a window, each head
// has a sink that lets it attend to nothing, and every layer has experts with biases.
package gptoss

import (
	"math"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/rope"
)

const (
	name = "gpt-oss"

	truncateKey = "rope.scaling.yarn_truncate"
	patternKey  = "attention.sliding_window_pattern"
)

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	// The published files were converted before GGUF had a key for this.
	completed := *file
	completed.Metadata = lo.Assign(plugin.Metadata{name + "." + truncateKey: false}, file.Metadata)

	h := header.New(name, &completed)
	s, experts := decoder.LoadSizes(h), loadExpertSizes(h)
	s.HeadSize = decoder.LoadHeadSize(h, "", s.HeadSize)
	h.Refuse("rope.freq_base_swa", "another RoPE base in its sliding layers")
	window, slides := h.CountOrNone("attention.sliding_window"), h.Flags(patternKey, s.Layers)
	if err := h.Err(); err != nil {
		return nil, err
	}
	return decoder.Assemble(h, s, rope.Load(h, s.HeadSize, graph.Halves), func(i int, prefix string) decoder.Layer {
		a := attention{decoder.Attention{Projection: decoder.LoadQKV(h, prefix, s), Sizes: s}, h.Tensor(prefix+"attn_sinks.weight", s.Heads)}
		if slides == nil && i%2 == 0 || slides != nil && slides[i] {
			a.Window = window
		}
		return decoder.Layer{
			MixerNorm: decoder.LoadNorm(h, prefix+"attn_norm", s.Width),
			Mixer:     a,
			MixerOut:  decoder.LoadLinear(h, prefix+"attn_output", s.Heads*s.HeadSize, s.Width),
			BlockNorm: decoder.LoadNorm(h, prefix+"post_attention_norm", s.Width),
			Block:     loadMixture(h, prefix, s.Width, experts),
		}
	})
}

// attention is the usual one, with a learnt score for each head in the denominator of its softmax.
type attention struct {
	decoder.Attention
	sinks *graph.Weight
}

// Mix implements decoder.Mixer.
func (a attention) Mix(g *graph.Graph, x, angles *graph.Value) *graph.Value {
	q, k, v := a.Project(g, x)
	q, k = g.RoPE(q, angles, a.HeadSize), g.RoPE(k, angles, a.HeadSize)
	cache := g.Store(k, v, graph.KVCache{Heads: a.KVHeads, HeadSize: a.HeadSize, Window: a.Window})
	return g.AttendWithSinks(q, cache, float32(1/math.Sqrt(float64(a.HeadSize))), a.sinks)
}

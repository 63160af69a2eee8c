// Package mistral3 runs the language models of Mistral Small 3 and Ministral 3. They are Llama's decoder.
// Ministral stretches its context with YaRN, and scales each query up with its position, so that attention stays sharp far into a text.
package mistral3

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/rope"
)

const (
	name = "mistral3"

	growthKey   = "attention.temperature_scale"
	originalKey = "rope.scaling.original_context_length"
	// dampingKey is transformers' mscale_all_dim. At 1 it takes away all of YaRN's magnitude.
	dampingKey = "rope.scaling.yarn_log_multiplier"
)

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	h := header.New(name, file)
	h.Refuse("expert_count", "experts")
	h.Accept(growthKey, dampingKey)
	s := decoder.LoadSizes(h)
	turned, window, temperature := decoder.LoadTurned(h, s), decoder.LoadWindows(h, s), loadTemperature(h, s)
	if err := h.Err(); err != nil {
		return nil, err
	}
	return decoder.Assemble(h, s, loadAngles(h, turned), func(i int, prefix string) decoder.Layer {
		attention := decoder.Attention{Projection: projection{decoder.LoadQKV(h, prefix, s), temperature}, Sizes: s, Window: window(i)}
		return decoder.LoadLayer(h, prefix, s, attention, decoder.LoadDense)
	})
}

func loadAngles(h *header.Reader, turned int) graph.Angles {
	angles := rope.Load(h, turned, graph.Adjacent)
	if h.Set(dampingKey) && h.StringOr("rope.scaling.type", "") == "yarn" {
		angles.Magnitude /= float32(rope.YaRNMagnitude(h.PositiveOr("rope.scaling.factor", 1), h.Positive(dampingKey)))
	}
	return angles
}

func loadTemperature(h *header.Reader, s decoder.Sizes) graph.Temperature {
	if !h.Set(growthKey) {
		return graph.Temperature{}
	}
	return graph.Temperature{Growth: float32(h.Positive(growthKey)), Period: h.CountOr(originalKey, s.Context)}
}

type projection struct {
	linear      decoder.QKV
	temperature graph.Temperature
}

// Project scales the queries before RoPE, which gives the same as after, and leaves attention in the form that features know.
func (p projection) Project(g *graph.Graph, x *graph.Value) (q, k, v *graph.Value) {
	q, k, v = p.linear.Project(g, x)
	if p.temperature.Growth > 0 {
		q = g.Sharpen(q, p.temperature)
	}
	return q, k, v
}

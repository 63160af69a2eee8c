// Package qwen3 runs Qwen3, dense and with experts: Qwen2 without the biases, and
// with each query and key head normalised before RoPE.
package qwen3

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/hf"
)

const name = "qwen3"

// New returns the dense architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	return decoder.Load(header.New(name, file), graph.Halves, loadProjection)
}

func (architecture) ModelTypes() []string { return []string{name} }

func (architecture) Import(config []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c, err := hf.Parse(config, defaults)
	if err != nil {
		return nil, err
	}
	return c.File(name, tensors)
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, nil)
}

func defaults(modelType string) hf.Config {
	c := hf.QwenDefaults(modelType)
	c.HeadDim = new(uint32(128))
	return c
}

type projection struct {
	linear             decoder.QKV
	queryNorm, keyNorm decoder.Norm
}

func loadProjection(h *header.Reader, prefix string, s decoder.Sizes) projection {
	return projection{
		linear:    decoder.LoadQKV(h, prefix, s),
		queryNorm: decoder.LoadNorm(h, prefix+"attn_q_norm", s.HeadSize),
		keyNorm:   decoder.LoadNorm(h, prefix+"attn_k_norm", s.HeadSize),
	}
}

func (p projection) Project(g *graph.Graph, x *graph.Value) (q, k, v *graph.Value) {
	q, k, v = p.linear.Project(g, x)
	return p.queryNorm.Apply(g, q), p.keyNorm.Apply(g, k), v
}

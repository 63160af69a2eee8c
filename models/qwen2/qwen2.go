// Package qwen2 runs Qwen2 and Qwen2.5: Llama's decoder with biases on the
// queries, keys and values, and RoPE over the two halves of each head.
package qwen2

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/hf"
)

const name = "qwen2"

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	return decoder.Load(header.New(name, file), graph.Halves, decoder.LoadQKV)
}

func (architecture) ModelTypes() []string { return []string{name} }

func (architecture) Import(config []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c, err := hf.Parse(config, hf.QwenDefaults)
	if err != nil {
		return nil, err
	}
	return c.File(name, tensors)
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, nil)
}

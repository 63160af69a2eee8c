package qwen3

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/hf"
)

// NewExperts returns the architecture with experts, which is also a plugin.Importer.
func NewExperts() plugin.Architecture { return withExperts{} }

type withExperts struct{}

func (withExperts) Name() string { return "qwen3moe" }

func (a withExperts) Load(file *plugin.File) (plugin.Network, error) {
	return decoder.LoadWithBlocks(header.New(a.Name(), file), graph.Halves, loadProjection, loadBlock)
}

// loadBlock lets the tensors say which layers a config has left dense.
func loadBlock(h *header.Reader, prefix string, s decoder.Sizes) decoder.Block {
	if h.Has(prefix + "ffn_gate.weight") {
		return decoder.LoadDense(h, prefix, s)
	}
	return decoder.LoadMixture(h, prefix, s)
}

func (withExperts) ModelTypes() []string { return []string{"qwen3_moe"} }

func (a withExperts) Import(config []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c, err := hf.Parse(config, func(modelType string) hf.Config {
		c := hf.QwenDefaults(modelType)
		c.KVHeads, c.Mixture = new(uint32(4)), hf.Mixture{HasExperts: true, Experts: 128, ExpertsUsed: 8, ExpertFeedForward: 768}
		return c
	})
	if err != nil {
		return nil, err
	}
	// In this family a window, if there is one, is every layer's.
	c.FullLayers, c.LayerTypes = 0, nil
	return c.File(a.Name(), tensors)
}

// ImportFactors implements plugin.AdapterImporter.
func (withExperts) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, nil)
}

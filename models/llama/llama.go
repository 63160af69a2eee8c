// Package llama runs Llama 1 to 3, Mistral, Mixtral, SmolLM2 and the other models that
// GGUF files under the architecture "llama".
package llama

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/hf"
)

const name = "llama"

// New returns the architecture, which is also a plugin.Importer.
func New() plugin.Architecture { return architecture{} }

type architecture struct{}

func (architecture) Name() string { return name }

func (architecture) Load(file *plugin.File) (plugin.Network, error) {
	h := header.New(name, file)
	if h.Set("expert_count") {
		return loadMixtral(file)
	}
	return decoder.Load(h, graph.Adjacent, decoder.LoadQKV)
}

func (architecture) ModelTypes() []string { return []string{"llama", "mistral", "mixtral"} }

func (architecture) Import(config []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c, err := hf.Parse(config, defaults)
	if err != nil {
		return nil, err
	}
	// Llama has no window, whatever its config has picked up.
	c.UseWindow, c.FullLayers = c.ModelType != "llama", 0
	// Each of Mixtral's experts is a whole feed-forward block, and the chosen ones' weights always add up to 1.
	c.ExpertFeedForward, c.Normalized = c.FeedForward, true
	return c.LlamaFile(name, tensors)
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, model plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.LlamaFactors(model, f)
}

func defaults(modelType string) hf.Config {
	switch modelType {
	case "mistral":
		return hf.MistralDefaults()
	case "mixtral":
		return mixtralDefaults()
	}
	return hf.Config{Context: 2048}
}

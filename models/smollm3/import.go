package smollm3

import (
	"errors"
	"fmt"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
)

func (architecture) ModelTypes() []string { return []string{name} }

func (architecture) Import(config []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c, err := hf.Parse(config, func(string) hf.Config {
		return hf.Config{Context: 32768, KVHeads: new(uint32(4)), RopeTheta: 2e6, Tied: true}
	})
	if err != nil {
		return nil, err
	}
	c.FullLayers = 0
	file, err := c.LlamaFile(name, tensors)
	if err != nil {
		return nil, err
	}
	pattern, err := readPattern(config, int(c.Layers))
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	file.Metadata[name+"."+patternKey] = pattern
	if c.UseWindow && c.Window != nil && c.LayerTypes == nil {
		// Then the window is for the layers without RoPE.
		file.Metadata[name+".attention.sliding_window_pattern"] = lo.Map(pattern, func(turns bool, _ int) bool { return !turns })
	}
	return file, nil
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, model plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.LlamaFactors(model, f)
}

// readPattern tells which layers have RoPE. Despite its name, no_rope_layers has a 1 for those.
func readPattern(config []byte, layers int) ([]bool, error) {
	c := struct {
		Listed   []int `json:"no_rope_layers"`
		Interval int   `json:"no_rope_layer_interval"`
	}{Interval: defaultInterval}
	switch err := hf.Unmarshal(config, &c); {
	case err != nil:
		return nil, err
	case c.Listed == nil && c.Interval < 1:
		return nil, errors.New("no_rope_layer_interval must be 1 or more")
	case c.Listed == nil:
		return lo.Times(layers, func(i int) bool { return turns(i, c.Interval) }), nil
	case len(c.Listed) < layers:
		return nil, fmt.Errorf("no_rope_layers lists %d layers, but num_hidden_layers is %d", len(c.Listed), layers)
	}
	return lo.Times(layers, func(i int) bool { return c.Listed[i] != 0 }), nil
}

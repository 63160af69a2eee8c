package mistral3

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
)

// ministral is the model_type of Ministral's language model. That of Mistral Small is "mistral".
const ministral = "ministral3"

func (architecture) ModelTypes() []string { return []string{name, ministral} }

func (architecture) Import(config []byte, tensors []*graph.Weight) (*plugin.File, error) {
	text, tensors, err := hf.TextPart(config, tensors)
	if err != nil {
		return nil, err
	}
	kind := cmp.Or(hf.ModelType(text), "mistral")
	if kind != "mistral" && kind != ministral {
		return nil, fmt.Errorf("config.json: a language model of the model_type %.40q (text_config) is not supported; mistral and %s are", kind, ministral)
	}
	c, err := hf.Parse(text, defaults)
	if err != nil {
		return nil, err
	}
	c.UseWindow, c.FullLayers, c.LayerTypes = true, 0, nil
	// The multimodal wrapper ties by default, whatever its text part says. An lm_head that is there is still used.
	c.Tied = c.Tied || hf.ModelType(config) == name
	file, err := c.LlamaFile(name, tensors)
	if err != nil || kind != ministral {
		return file, err
	}
	if err := addTemperature(file.Metadata, text); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	return file, nil
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, model plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.LlamaFactors(model, f)
}

func defaults(modelType string) hf.Config {
	if modelType == ministral {
		return hf.Config{Context: 262144, KVHeads: new(uint32(8)), HeadDim: new(uint32(128)), Epsilon: 1e-5}
	}
	return hf.MistralDefaults()
}

func addTemperature(keys plugin.Metadata, text []byte) error {
	type parameters struct {
		Growth   float32 `json:"llama_4_scaling_beta"`
		Original uint32  `json:"original_max_position_embeddings"`
	}
	var c struct {
		Scaling    *parameters `json:"rope_scaling"`
		Parameters *parameters `json:"rope_parameters"`
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return err
	}
	p := cmp.Or(c.Scaling, c.Parameters)
	if p == nil {
		return errors.New("rope_parameters is missing")
	}
	keys[name+"."+growthKey] = p.Growth
	if p.Original > 0 {
		keys[name+"."+originalKey] = p.Original
	}
	return nil
}

package gptoss

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
	"github.com/jacquard/jacquard/models/internal/view"
)

func (architecture) ModelTypes() []string { return []string{"gpt_oss"} }

func (architecture) Import(data []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c, limit, err := parseConfig(data)
	if err != nil {
		return nil, err
	}
	if tensors, err = separateExperts(tensors); err != nil {
		return nil, err
	}
	if c.LayerTypes == nil && int(c.Layers) <= len(tensors) { // or else File refuses it
		c.LayerTypes = slices.Repeat([]string{"sliding_attention", "full_attention"}, int(c.Layers))[:c.Layers]
	}
	file, err := c.File(name, tensors)
	if err != nil {
		return nil, err
	}
	// Where a key is absent, the loader's default is not that of transformers.
	fill := func(key string, value any) {
		if file.Metadata[name+"."+key] == nil {
			file.Metadata[name+"."+key] = value
		}
	}
	fill(patternKey, slices.Repeat([]bool{true}, int(c.Layers)))
	fill(truncateKey, true)
	if limit != usualLimit {
		fill(limitKey, limit)
	}
	return file, nil
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, nil)
}

// parseConfig starts from the larger model's sizes, as transformers does.
func parseConfig(data []byte) (c *hf.Config, limit float32, err error) {
	c, err = hf.Parse(data, func(string) hf.Config {
		return hf.Config{
			Layers: 36, Width: 2880, FeedForward: 2880, Heads: 64, KVHeads: new(uint32(8)), HeadDim: new(uint32(64)),
			Context: 131072, Window: new(uint32(128)), RopeTheta: 150000,
			Mixture: hf.Mixture{HasExperts: true, Experts: 128, ExpertsUsed: 4},
			Names:   map[string]string{"self_attn.sinks": "attn_sinks.weight", "post_attention_layernorm": "post_attention_norm", "mlp.router": "ffn_gate_inp"},
		}
	})
	if err != nil {
		return nil, 0, err
	}
	own := struct {
		Epsilon   float32 `json:"rms_norm_eps"`
		Sharpness float32 `json:"swiglu_alpha"`
		Limit     float32 `json:"swiglu_limit"`
	}{1e-5, sharpness, usualLimit}
	err = hf.Unmarshal(data, &own)
	if err == nil && c.RopeScaling == nil && c.RopeParameters == nil {
		err = json.Unmarshal([]byte(`{"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096, "truncate": false}`), &c.RopeScaling)
	}
	if err == nil && own.Sharpness != sharpness {
		err = fmt.Errorf("swiglu_alpha is %g, and only %g is supported", own.Sharpness, sharpness)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("config.json: %w", err)
	}
	c.Epsilon, c.ExpertFeedForward, c.UseWindow, c.Normalized = own.Epsilon, c.FeedForward, true, true
	return c, own.Limit, nil
}

// separateExperts gives gate, up and down a stack and biases each. A checkpoint has the outputs of gate and up in turns.
func separateExperts(tensors []*graph.Weight) ([]*graph.Weight, error) {
	var result []*graph.Weight
	for _, t := range tensors {
		layer, role, _ := strings.Cut(t.Name, ".experts.")
		role, isBias := strings.CutSuffix(role, "_bias")
		parts := map[string][]string{"gate_up_proj": {"gate_proj", "up_proj"}, "down_proj": {"down_proj"}}[role]
		if parts == nil {
			result = append(result, t)
		}
		for i, part := range parts {
			w, err := separate(layer+".experts."+part, t, isBias, view.Stride{First: i, Step: len(parts)})
			if err != nil {
				return nil, err
			}
			result = append(result, w)
		}
	}
	return result, nil
}

// separate picks some of the outputs. They are a matrix's rows in MXFP4, but its columns in floats.
func separate(name string, t *graph.Weight, isBias bool, outputs view.Stride) (*graph.Weight, error) {
	switch {
	case t.Bytes() == 0:
	case isBias && len(t.Shape) == 2 && t.Cols()%outputs.Step == 0:
		return outputs.Elements(name+".bias", t)
	case isBias || len(t.Shape) != 3:
	case t.Type.Quantized() && t.Type != dtype.MXFP4:
		return nil, fmt.Errorf("tensor %s is quantised, but not in MXFP4, which is not supported; use the model in MXFP4 or floats, or a GGUF", t.Name)
	case t.Type.Quantized() && outputs.Step == 1:
		return &graph.Weight{Name: name + ".weight", Type: t.Type, Shape: t.Shape, Source: t.Source}, nil
	case t.Type.Quantized() && t.Shape[1]%outputs.Step == 0:
		return outputs.Rows(name+".weight", t), nil
	case t.Cols()%outputs.Step == 0:
		return outputs.Transposed(name+".weight", t)
	}
	return nil, fmt.Errorf("tensor %s has shape %v, which does not suit a stack of experts; download the model again", t.Name, t.Shape)
}

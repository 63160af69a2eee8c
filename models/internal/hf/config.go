// Package hf presents a Hugging Face checkpoint as llama.cpp's converter would
// write it: the same keys, tensor names and row order.
package hf

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
)

// Config is config.json, in the spellings of transformers 4 and 5. A nil
// pointer is a field that is absent or null.
type Config struct {
	ModelType   string  `json:"model_type"`
	Layers      uint32  `json:"num_hidden_layers"`
	Width       uint32  `json:"hidden_size"`
	FeedForward uint32  `json:"intermediate_size"`
	Heads       uint32  `json:"num_attention_heads"`
	KVHeads     *uint32 `json:"num_key_value_heads"`
	HeadDim     *uint32 `json:"head_dim"`
	Vocabulary  uint32  `json:"vocab_size"`
	Context     uint32  `json:"max_position_embeddings"`
	Epsilon     float32 `json:"rms_norm_eps"`
	Activation  string  `json:"hidden_act"`
	Tied        bool    `json:"tie_word_embeddings"`

	// Window applies if UseWindow is set: to the layers that LayerTypes marks as
	// sliding, or failing that to all but the first FullLayers.
	UseWindow  bool     `json:"use_sliding_window"`
	Window     *uint32  `json:"sliding_window"`
	FullLayers uint32   `json:"max_window_layers"`
	LayerTypes []string `json:"layer_types"`

	RopeTheta      float64         `json:"rope_theta"`
	RopeShare      float64         `json:"partial_rotary_factor"`
	RopeScaling    *ropeParameters `json:"rope_scaling"`
	RopeParameters *ropeParameters `json:"rope_parameters"`

	Mixture

	Causal *bool `json:"is_causal"`

	// Names has the family's own names of modules and tensors, beside the common ones.
	Names map[string]string `json:"-"`
}

// Parse reads config.json. transformers leaves out fields that have their
// family's default, so defaults supplies those for the file's model_type.
func Parse(data []byte, defaults func(modelType string) Config) (*Config, error) {
	c := defaults(ModelType(data))
	c.Epsilon, c.Activation = cmp.Or(c.Epsilon, 1e-6), "silu"
	if err := errors.Join(Unmarshal(data, &c), c.Check()); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	if c.Activation != "silu" && c.Activation != "swish" {
		return nil, fmt.Errorf("config.json: the activation %.40q (hidden_act) is not supported; silu is", c.Activation)
	}
	return &c, nil
}

// Unmarshal reads a family's own fields from config.json.
func Unmarshal(data []byte, fields any) error {
	return json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), fields)
}

// ModelType returns a config's model_type, or "" if that cannot be read.
func ModelType(data []byte) string {
	var c struct {
		ModelType string `json:"model_type"`
	}
	// Reading the whole config reports what is wrong with it.
	_ = Unmarshal(data, &c)
	return c.ModelType
}

// Check refuses missing sizes, and variations that no family has.
func (c *Config) Check() error {
	for _, field := range []struct {
		name  string
		value uint32
	}{
		{"num_hidden_layers", c.Layers},
		{"hidden_size", c.Width},
		{"num_attention_heads", c.Heads},
		{"max_position_embeddings", c.Context},
	} {
		if field.value == 0 {
			return fmt.Errorf("%s is missing or 0", field.name)
		}
	}
	switch {
	case c.FeedForward == 0 && !c.HasExperts:
		return errors.New("intermediate_size is missing or 0")
	case c.LocalExperts > 0 && !c.HasExperts:
		return fmt.Errorf("a %.40s model with experts is not supported (num_local_experts is %d)", c.ModelType, c.LocalExperts)
	case c.Causal != nil && !*c.Causal:
		return errors.New("a model with bidirectional attention is not supported (is_causal is false)")
	}
	return decoder.CheckHeadSize(c.HeadSize())
}

// HeadSize is the width of one attention head.
func (c *Config) HeadSize() int {
	if c.HeadDim != nil {
		return int(*c.HeadDim)
	}
	return int(c.Width / c.Heads)
}

// File gives the model under the keys of an architecture, with its tensors
// renamed. It reads no weights.
func (c *Config) File(architecture string, tensors []*graph.Weight) (*plugin.File, error) {
	weights, err := c.rename(tensors)
	if err != nil {
		return nil, err
	}
	if int(c.Layers) > len(weights) {
		return nil, fmt.Errorf("config.json: num_hidden_layers is %d, but the model has only %d tensors", c.Layers, len(weights))
	}
	if !c.Tied && !slices.ContainsFunc(weights, func(w *graph.Weight) bool { return w.Name == "output.weight" }) {
		return nil, errors.New("the model lacks tensor lm_head.weight, and config.json does not set tie_word_embeddings")
	}

	keys := plugin.Metadata{
		"block_count":                      c.Layers,
		"context_length":                   c.Context,
		"embedding_length":                 c.Width,
		"attention.head_count":             c.Heads,
		"attention.layer_norm_rms_epsilon": c.Epsilon,
	}
	if c.FeedForward > 0 {
		keys["feed_forward_length"] = c.FeedForward
	}
	if c.HasExperts {
		c.addExperts(keys)
	}
	if c.KVHeads != nil {
		keys["attention.head_count_kv"] = *c.KVHeads
	}
	if c.HeadDim != nil {
		keys["attention.key_length"], keys["attention.value_length"] = *c.HeadDim, *c.HeadDim
	}
	divisors, err := c.addRoPE(keys)
	err = errors.Join(err, c.addWindow(keys))
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	if divisors != nil {
		weights = slices.Insert(weights, 0, divisors)
	}

	file := &plugin.File{Metadata: plugin.Metadata{"general.architecture": architecture}, Weights: weights}
	for key, value := range keys {
		file.Metadata[architecture+"."+key] = value
	}
	return file, nil
}

// addWindow writes keys that llama.cpp has but ignores for these families.
func (c *Config) addWindow(keys plugin.Metadata) error {
	if !c.UseWindow || c.Window == nil {
		return nil
	}
	if c.LayerTypes != nil && len(c.LayerTypes) != int(c.Layers) {
		return fmt.Errorf("layer_types lists %d layers, but num_hidden_layers is %d", len(c.LayerTypes), c.Layers)
	}
	slides := make([]bool, c.Layers)
	for i := range slides {
		switch {
		case c.LayerTypes == nil:
			slides[i] = i >= int(c.FullLayers)
		case c.LayerTypes[i] == "sliding_attention":
			slides[i] = true
		case c.LayerTypes[i] != "full_attention":
			return fmt.Errorf("layers of type %.40q (layer_types) are not supported; full_attention and sliding_attention are", c.LayerTypes[i])
		}
	}
	if slices.Contains(slides, true) {
		keys["attention.sliding_window"] = *c.Window
		if slices.Contains(slides, false) {
			keys["attention.sliding_window_pattern"] = slides
		}
	}
	return nil
}

// QwenDefaults gives the defaults that the dense Qwen families share.
func QwenDefaults(string) Config {
	return Config{Context: 32768, Window: new(uint32(4096)), FullLayers: 28}
}

// MistralDefaults gives those of the model_type "mistral".
func MistralDefaults() Config {
	return Config{Context: 131072, KVHeads: new(uint32(8)), Window: new(uint32(4096))}
}

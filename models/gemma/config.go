package gemma

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
	"github.com/jacquard/jacquard/models/internal/rope"
)

const (
	slidingType = "sliding_attention"
	fullType    = "full_attention"
	gelu        = "gelu_pytorch_tanh"
)

// names maps transformers' names of Gemma's own modules and tensors to GGUF's.
var names = map[string]string{
	"post_attention_layernorm":   "post_attention_norm",
	"pre_feedforward_layernorm":  "ffn_norm",
	"post_feedforward_layernorm": "post_ffw_norm",
	"layer_scalar":               "layer_output_scale.weight",

	"embed_tokens_per_layer":     "per_layer_token_embd",
	"per_layer_model_projection": "per_layer_model_proj",
	"per_layer_projection_norm":  "per_layer_proj_norm",
	"per_layer_input_gate":       "inp_gate",
	"per_layer_projection":       "proj",
	"post_per_layer_input_norm":  "post_norm",

	"router.proj":                  "ffn_gate_inp",
	"router.scale":                 "ffn_gate_inp.scale",
	"router.per_expert_scale":      "ffn_down_exps.scale",
	"experts.gate_up_proj":         "ffn_gate_up_exps.weight",
	"experts.down_proj":            "ffn_down_exps.weight",
	"pre_feedforward_layernorm_2":  "pre_ffw_norm_2",
	"post_feedforward_layernorm_1": "post_ffw_norm_1",
	"post_feedforward_layernorm_2": "post_ffw_norm_2",

	"pre_projection":                  "nextn.pre_projection",
	"post_projection":                 "nextn.post_projection",
	"masked_embedding.centroids":      centroidsName,
	"masked_embedding.token_ordering": orderName,
}

// config is the part of config.json that both generations have.
type config struct {
	hf.Config
	Gate          string  `json:"hidden_activation"`
	Period        uint32  `json:"sliding_window_pattern"`
	SlidingBase   float64 `json:"rope_local_base_freq"`
	LogitLimit    float32 `json:"final_logit_softcapping"`
	ScoreLimit    float32 `json:"attn_logit_softcapping"`
	Bidirectional any     `json:"use_bidirectional_attention"`
	// embeds says that the generation has a form whose tokens see both ways.
	embeds bool
}

// defaults gives what transformers leaves out of a config. The published
// multimodal checkpoints rely on them.
func defaults(modelType string, layers, window uint32) config {
	return config{Gate: gelu, Period: usualPeriod, SlidingBase: rope.DefaultBase, Config: hf.Config{
		ModelType: modelType, Layers: layers, Width: 2304, FeedForward: 9216, Heads: 8, KVHeads: new(uint32(4)),
		HeadDim: new(uint32(256)), Context: 131072, Epsilon: 1e-6, Tied: true, Window: &window, RopeTheta: 1e6, Names: names,
	}}
}

// parse reads a checkpoint's config into whole, of which c is a part, and returns
// the tensors of its text model. It leaves the type of every layer in c.LayerTypes.
func (c *config) parse(whole any, data []byte, tensors []*graph.Weight) ([]*graph.Weight, error) {
	data, tensors, err := hf.TextPart(data, tensors)
	if err != nil {
		return nil, err
	}
	err = errors.Join(json.Unmarshal(data, whole), c.Check(), c.check(len(tensors)))
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	base, err := c.SplitRoPE()
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	c.SlidingBase, c.UseWindow = cmp.Or(base, c.SlidingBase), true
	if c.LayerTypes == nil {
		c.LayerTypes = periodic(int(c.Layers), int(c.Period))
	}
	return tensors, nil
}

func (c *config) check(tensors int) error {
	switch {
	case int(c.Layers) > tensors:
		return fmt.Errorf("num_hidden_layers is %d, but the text model has only %d tensors", c.Layers, tensors)
	case c.LayerTypes != nil && len(c.LayerTypes) != int(c.Layers):
		return fmt.Errorf("layer_types lists %d layers, but num_hidden_layers is %d", len(c.LayerTypes), c.Layers)
	case c.KVHeads == nil || c.HeadDim == nil || c.Period == 0:
		return errors.New("num_key_value_heads, head_dim and sliding_window_pattern must be numbers above 0")
	case c.Gate != gelu:
		return fmt.Errorf("the activation %.40q (hidden_activation) is not supported; %s is", c.Gate, gelu)
	case c.ScoreLimit != 0:
		return errors.New("capped attention scores (attn_logit_softcapping) are not supported")
	case c.Bidirectional == "all", c.Bidirectional == true && !c.embeds:
		return errors.New("a model with bidirectional attention (use_bidirectional_attention) is not supported")
	}
	return nil
}

// periodic gives the types of layers of which the last in each period is full.
func periodic(layers, period int) []string {
	types := slices.Repeat([]string{slidingType}, layers)
	for i := period - 1; i < layers; i += period {
		types[i] = fullType
	}
	return types
}

// file gives the model in GGUF's terms, with a generation's own keys added.
func (c *config) file(architecture string, tensors []*graph.Weight, keys plugin.Metadata) (*plugin.File, error) {
	file, err := c.File(architecture, tensors)
	if err != nil {
		return nil, err
	}
	keys["rope.freq_base_swa"] = float32(c.SlidingBase)
	// Even 0 is written, since llama.cpp gives a Gemma 4 without this key a limit of 30.
	keys[limitKey] = c.LogitLimit
	// The models need it, but a folder may leave it to the chat template.
	file.Metadata["tokenizer.ggml.add_bos_token"] = true
	for key, value := range keys {
		file.Metadata[architecture+"."+key] = value
	}
	return file, nil
}

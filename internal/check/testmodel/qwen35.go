package testmodel

import (
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
)

// qwenHybrid is the family of Qwen3.5, and with grouped heads that of Qwen3-Next.
type qwenHybrid struct {
	graph.DeltaHeads
	taps int
	// pattern has a letter for each layer, and repeats: d for a delta net, a for attention.
	pattern string
	// experts has a count of 0 in a dense model.
	experts           qwenExperts
	sharedFeedForward int
}

func (f qwenHybrid) recurs(layer int) bool { return f.pattern[layer%len(f.pattern)] == 'd' }

func (f qwenHybrid) addConfig(s spec, c config) {
	types := make([]string, s.layers)
	for i := range types {
		types[i] = full
		if f.recurs(i) {
			types[i] = "linear_attention"
		}
	}
	c["layer_types"], c["head_dim"], c["linear_conv_kernel_dim"] = types, s.headSize, f.taps
	c["linear_num_key_heads"], c["linear_key_head_dim"] = f.Keys, f.KeySize
	c["linear_num_value_heads"], c["linear_value_head_dim"] = f.Values, f.ValueSize
	// llama.cpp also takes this for the lengths of queries and keys, where transformers always has 1e-6.
	c["rms_norm_eps"] = 1e-6
	if f.experts.count > 0 {
		f.experts.addConfig(s, c)
		c["shared_expert_intermediate_size"] = f.sharedFeedForward
		delete(c, "intermediate_size")
	}
}

func (f qwenHybrid) addLayers(s spec, add func(name string, shape ...int)) {
	for i := range s.layers {
		f.addLayer(s, fmt.Sprintf("model.layers.%d.", i), f.recurs(i), add)
	}
	// Without the rest, this is a stray tensor of the prediction layer.
	add("mtp.fc.weight", 2*s.width, s.width)
	if s.predicts {
		f.addLayer(s, "mtp.layers.0.", false, add)
		for _, norm := range []string{"pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"} {
			add("mtp."+norm+".weight", s.width)
		}
	}
}

func (f qwenHybrid) addLayer(s spec, layer string, recurs bool, add func(name string, shape ...int)) {
	add(layer+"input_layernorm.weight", s.width)
	if recurs {
		f.addDeltaNet(s, layer+"linear_attn.", add)
	} else {
		s.addAttention(layer, 2, add)
	}
	add(layer+"post_attention_layernorm.weight", s.width)
	if f.experts.count == 0 {
		s.addGated(layer+"mlp.", s.feedForward, add)
		return
	}
	f.experts.addExperts(s, layer, add)
	s.addGated(layer+"mlp.shared_expert.", f.sharedFeedForward, add)
	add(layer+"mlp.shared_expert_gate.weight", s.width, 1)
}

func (f qwenHybrid) addDeltaNet(s spec, prefix string, add func(name string, shape ...int)) {
	values := f.Values * f.ValueSize
	mixed := 2*f.Keys*f.KeySize + values
	if f.Grouped {
		add(prefix+"in_proj_qkvz.weight", s.width, mixed+values)
		add(prefix+"in_proj_ba.weight", s.width, 2*f.Values)
	} else {
		add(prefix+"in_proj_qkv.weight", s.width, mixed)
		add(prefix+"in_proj_z.weight", s.width, values)
		add(prefix+"in_proj_b.weight", s.width, f.Values)
		add(prefix+"in_proj_a.weight", s.width, f.Values)
	}
	add(prefix+"conv1d.weight", f.taps, 1, mixed)
	add(prefix+"dt_bias", f.Values)
	add(prefix+"A_log", f.Values)
	add(prefix+"norm.weight", f.ValueSize)
	add(prefix+"out_proj.weight", values, s.width)
}

func (f qwenHybrid) adjust(s spec, w *graph.Weight, n noise) {
	switch {
	case strings.HasSuffix(w.Name, "A_log"):
		// Some heads forget within a few tokens, and some remember a whole prompt.
		n.centre, n.step = -96, 1.0/32
	case strings.HasSuffix(w.Name, "norm.weight") && !strings.Contains(w.Name, "linear_attn"):
		n.centre = 0 // these scales are stored as their distance from 1
	}
	f.experts.adjust(s, w, n)
}

// qwen36 is the shape of Qwen3.6-35B-A3B, whole or cut down so that its experts dominate.
func qwen36(layers, vocabulary int) spec {
	return spec{
		modelType: "qwen3_5_moe_text", layers: layers, width: 2048, heads: 16, kvHeads: 2, headSize: 256,
		family: qwenHybrid{
			DeltaHeads: graph.DeltaHeads{Keys: 16, KeySize: 128, Values: 32, ValueSize: 128}, taps: 4, pattern: "ddda",
			experts: qwenExperts{count: 256, used: 8, feedForward: 512, stacked: true}, sharedFeedForward: 512,
		},
		vocabulary: vocabulary, context: 262144, extra: config{"rope_theta": 10000000.0},
	}
}

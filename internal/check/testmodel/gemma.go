package testmodel

import (
	"cmp"
	"fmt"
	"strings"
)

func (s spec) isGemma() bool { return strings.HasPrefix(s.modelType, "gemma") }

func (s spec) isGemma4() bool { return strings.HasPrefix(s.modelType, "gemma4") }

// addGemmaConfig puts a config in Gemma's terms.
func (s spec) addGemmaConfig(c config) {
	delete(c, "hidden_act")
	delete(c, "mlp_bias")
	c["head_dim"], c["hidden_activation"] = s.headSize, "gelu_pytorch_tanh"
	if !s.isGemma4() {
		return
	}
	c["num_kv_shared_layers"], c["use_double_wide_mlp"], c["attention_k_eq_v"] = s.sharedLayers, s.sharedLayers > 0, s.fullKVHeads > 0
	if s.extra["per_layer_config"] == nil {
		c["global_head_dim"], c["num_global_key_value_heads"] = s.fullHeadSize, cmp.Or(s.fullKVHeads, s.kvHeads)
	}
	if s.modelType == "gemma4_text" {
		c["hidden_size_per_layer_input"], c["vocab_size_per_layer_input"] = s.perLayerWidth, s.vocabulary
	}
	if s.experts > 0 {
		c["enable_moe_block"], c["num_experts"] = true, s.experts
		c["top_k_experts"], c["moe_intermediate_size"] = s.expertsUsed, s.expertFeedForward
	}
}

// addGemmaLayers lists the tensors between the embedding and the last norm.
func (s spec) addGemmaLayers(add func(name string, shape ...int)) {
	if s.perLayerWidth > 0 {
		add("model.embed_tokens_per_layer.weight", s.layers*s.perLayerWidth, s.vocabulary)
		add("model.per_layer_model_projection.weight", s.width, s.layers*s.perLayerWidth)
		add("model.per_layer_projection_norm.weight", s.perLayerWidth)
	}
	for i := range s.layers {
		s.addGemmaLayer(i, func(name string, shape ...int) { add(fmt.Sprintf("model.layers.%d.%s", i, name), shape...) })
	}
}

func (s spec) addGemmaLayer(i int, add func(name string, shape ...int)) {
	keysAreValues := false
	if s.isGemma4() {
		add("layer_scalar", 1)
		if s.extra["layer_types"].([]string)[i] == full {
			s.headSize, s.kvHeads, keysAreValues = s.fullHeadSize, cmp.Or(s.fullKVHeads, s.kvHeads), s.fullKVHeads > 0
		}
	}
	norms := func(names ...string) {
		for _, name := range names {
			add(name+".weight", s.width)
		}
	}
	norms("input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm", "post_feedforward_layernorm")
	add("self_attn.q_proj.weight", s.width, s.heads*s.headSize)
	add("self_attn.q_norm.weight", s.headSize)
	add("self_attn.o_proj.weight", s.heads*s.headSize, s.width)
	if i >= s.layers-s.sharedLayers {
		if s.served == 0 {
			s.feedForward *= 2
		}
	} else {
		add("self_attn.k_proj.weight", s.width, s.kvHeads*s.headSize)
		add("self_attn.k_norm.weight", s.headSize)
		if !keysAreValues {
			add("self_attn.v_proj.weight", s.width, s.kvHeads*s.headSize)
		}
	}
	s.addGated("mlp.", s.feedForward, add)
	if s.experts > 0 {
		norms("pre_feedforward_layernorm_2", "post_feedforward_layernorm_1", "post_feedforward_layernorm_2")
		add("router.proj.weight", s.width, s.experts)
		add("router.scale", s.width)
		add("router.per_expert_scale", s.experts)
		add("experts.gate_up_proj", s.width, 2*s.expertFeedForward, s.experts)
		add("experts.down_proj", s.expertFeedForward, s.width, s.experts)
	}
	if s.perLayerWidth > 0 {
		norms("post_per_layer_input_norm")
		add("per_layer_input_gate.weight", s.width, s.perLayerWidth)
		add("per_layer_projection.weight", s.perLayerWidth, s.width)
	}
}

// adjustForGemma keeps a tensor's noise where activations and scores stay near 1.
func (s spec) adjustForGemma(name string, n *noise) {
	switch {
	case !s.isGemma4():
		n.centre = 0 // Gemma 3 adds the 1 itself
	case strings.HasSuffix(name, "k_norm.weight"):
		n.step = inverseRoot(n.cols) / 128 // nothing else scales Gemma 4's scores
	case strings.HasSuffix(name, "router.scale"):
		n.centre, n.step = 128, n.step/inverseRoot(n.cols) // the router divides by that root
	case strings.HasSuffix(name, "per_expert_scale"), strings.HasSuffix(name, "layer_scalar"):
		n.centre = 128
	}
}

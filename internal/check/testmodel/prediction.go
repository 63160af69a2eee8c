package testmodel

import (
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// The suffixes of a tiny model's name. The first gives the same model with a prediction layer, for Qwen3.5
// and DeepSeek-V4. The others give an assistant for a Gemma 4 model, whose head is whole or in clusters.
const (
	WithLayer          = "+mtp"
	Assistant          = "+assistant"
	ClusteredAssistant = "+clusters"
)

// assistant is what sets one apart from a Gemma 4 model.
type assistant struct {
	// served is the width of its model.
	served, clusters int
}

// tinySpec finds a tiny model by a name that may have a suffix.
func tinySpec(name string) (spec, bool) {
	base, _, _ := strings.Cut(name, "+")
	s, ok := tiny[base]
	switch strings.TrimPrefix(name, base) {
	case "":
		return s, ok
	case WithLayer:
		s.predicts = true
		return s, ok && (strings.HasPrefix(s.modelType, "qwen3_5") || s.modelType == "qwen3_next" || s.modelType == "deepseek_v4")
	case Assistant:
		return s.assistantFor(0), s.isGemma4()
	case ClusteredAssistant:
		return s.assistantFor(10), s.isGemma4()
	}
	return s, false
}

// assistantFor has the model's heads and RoPE, and twice the queries.
func (s spec) assistantFor(clusters int) spec {
	a := s
	a.assistant = assistant{s.width, clusters}
	a.layers, a.width, a.feedForward, a.heads, a.textPrefix = 3, 32, 64, 2*s.heads, ""
	a.gemma4 = gemma4{fullHeadSize: s.fullHeadSize, fullKVHeads: s.fullKVHeads, sharedLayers: a.layers}
	a.extra = config{"sliding_window": s.extra["sliding_window"], "layer_types": []string{sliding, sliding, full}}
	if rope := s.extra["rope_parameters"]; rope != nil {
		a.extra["rope_parameters"] = rope
	}
	return a
}

func (s spec) assistantConfig(text config) config {
	text["use_double_wide_mlp"], text["vocab_size_per_layer_input"], text["hidden_size_per_layer_input"] = false, 0, 0
	return config{
		"model_type": strings.TrimSuffix(s.modelType, "text") + "assistant", "text_config": text, "backbone_hidden_size": s.served,
		"use_ordered_embeddings": s.clusters > 0, "num_centroids": max(1, s.clusters), "centroid_intermediate_top_k": 3,
	}
}

// addAssistant lists the tensors around its layers, and returns those that are not noise.
func (s spec) addAssistant(add func(name string, shape ...int)) []*graph.Weight {
	add("pre_projection.weight", 2*s.served, s.width)
	add("post_projection.weight", s.width, s.served)
	if s.clusters == 0 {
		return nil
	}
	add("masked_embedding.centroids.weight", s.width, s.clusters)
	return []*graph.Weight{{Name: "masked_embedding.token_ordering", Type: dtype.I64, Shape: []int{s.vocabulary}, Source: routes{1, s.vocabulary, s.vocabulary}}}
}

package gemma

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/view"
)

// importAssistant writes what llama.cpp's converter does, and keeps the clusters, which that leaves out.
func importAssistant(data []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c := struct {
		Text      json.RawMessage `json:"text_config"`
		Served    uint32          `json:"backbone_hidden_size"`
		Clustered bool            `json:"use_ordered_embeddings"`
		Scored    uint32          `json:"centroid_intermediate_top_k"`
	}{Served: 1536, Scored: usualScored}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &c); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	if c.Text == nil {
		return nil, errors.New("config.json: an assistant needs a text_config")
	}
	tensors = slices.DeleteFunc(slices.Clone(tensors), func(w *graph.Weight) bool {
		return !c.Clustered && strings.HasPrefix(w.Name, "masked_embedding.")
	})
	file, err := import4(assistantName, unified(data), c.Text, tensors)
	if err != nil {
		return nil, err
	}
	key := func(key string) string { return assistantName + "." + key }
	layers := file.Metadata[key("block_count")]
	file.Metadata[key(servedWidthKey)], file.Metadata[key(sharedKey)], file.Metadata[key("nextn_predict_layers")] = c.Served, layers, layers
	if c.Clustered {
		file.Metadata[key(scoredKey)] = c.Scored
	}
	for _, w := range file.Weights {
		view.Narrow(w)
	}
	return file, nil
}

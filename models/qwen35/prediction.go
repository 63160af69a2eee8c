package qwen35

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// predictionKey counts the last blocks, which guess further tokens. No logit of the model depends on them.
const predictionKey = "nextn_predict_layers"

// network is a model whose file may have a prediction layer.
type network struct {
	plugin.Network
	family architecture
	file   *plugin.File
	sizes  decoder.Sizes
}

// Prediction implements plugin.Predictor. The layer is the block after the model's last, and has the model's sizes.
func (n network) Prediction(apart *plugin.File) (*plugin.Prediction, error) {
	prefix := fmt.Sprintf("blk.%d.", n.sizes.Layers)
	file := header.Part(n.file, apart, prefix)
	if len(file.Weights) == 0 {
		return nil, nil //nolint:nilnil // as the interface says
	}
	h := header.New(n.family.Name(), file)
	if !h.Has(prefix + "nextn.eh_proj.weight") {
		return nil, fmt.Errorf("a %s model of %d layers needs its prediction layer in tensors such as %snextn.eh_proj.weight", h.Architecture(), n.sizes.Layers, prefix)
	}
	return decoder.LoadPrediction(h, n.Network, prefix, n.family.loadLayer(h, prefix, n.sizes, nil))
}

// predictionNames has GGUF's names for the modules around a folder's prediction layer.
var predictionNames = map[string]string{
	"mtp.fc":                    "nextn.eh_proj",
	"mtp.pre_fc_norm_embedding": "nextn.enorm",
	"mtp.pre_fc_norm_hidden":    "nextn.hnorm",
	"mtp.norm":                  "nextn.shared_head_norm",
}

// placePrediction moves a folder's first prediction layer behind the model's layers, and reports whether there
// is one. The config cannot say: transformers keeps its count of them, but saves a model without their tensors.
func placePrediction(tensors []*graph.Weight, layers uint32) (_ []*graph.Weight, found bool) {
	const first = "mtp.layers.0."
	found = slices.ContainsFunc(tensors, func(w *graph.Weight) bool { return strings.HasPrefix(strings.TrimPrefix(w.Name, "model."), first) })
	return lo.Filter(tensors, func(w *graph.Weight, _ int) bool {
		name := strings.TrimPrefix(w.Name, "model.")
		if !strings.HasPrefix(name, "mtp.") {
			return true
		}
		w.Name = fmt.Sprintf("model.layers.%d.%s", layers, strings.TrimPrefix(name, first))
		return found && (strings.HasPrefix(name, first) || predictionNames[strings.TrimSuffix(name, ".weight")] != "")
	}), found
}

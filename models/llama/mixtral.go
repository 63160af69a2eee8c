package llama

import (
	"fmt"
	"maps"
	"regexp"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/hf"
	"github.com/jacquard/jacquard/models/internal/view"
)

// loadMixtral reads Llama's decoder with a mixture of experts for each feed-forward block.
func loadMixtral(file *plugin.File) (plugin.Network, error) {
	weights, err := stackExperts(file.Weights)
	if err != nil {
		return nil, err
	}
	stacked := &plugin.File{Metadata: maps.Clone(file.Metadata), Weights: weights, Reshape: file.Reshape}
	stacked.Metadata[name+".expert_feed_forward_length"] = file.Metadata[name+".feed_forward_length"]
	h := header.New(name, stacked)
	h.Count("feed_forward_length")
	return decoder.LoadWithBlocks(h, graph.Adjacent, decoder.LoadQKV, func(h *header.Reader, prefix string, s decoder.Sizes) decoder.Block {
		return decoder.LoadMixture(h, prefix, s)
	})
}

var oneExpert = regexp.MustCompile(`^(blk\.\d+\.ffn_(?:gate|up|down))\.\d+\.weight$`)

// stackExperts joins the experts of a file from before April 2024, which has a tensor for each. The best known files of Mixtral are such.
func stackExperts(weights []*graph.Weight) (result []*graph.Weight, _ error) {
	byName := lo.KeyBy(weights, func(w *graph.Weight) string { return w.Name })
	members := lo.CountValuesBy(weights, func(w *graph.Weight) string { return oneExpert.ReplaceAllString(w.Name, "$1") })
	for _, w := range weights {
		match := oneExpert.FindStringSubmatch(w.Name)
		if match == nil {
			result = append(result, w)
			continue
		}
		role := match[1]
		if members[role] == 0 {
			continue // done at its first member
		}
		stack, odd := view.Stack(role+"_exps.weight", members[role], func(i int) *graph.Weight { return byName[fmt.Sprintf("%s.%d.weight", role, i)] })
		if stack == nil {
			return nil, fmt.Errorf("tensor %s.%d.weight is missing, or unlike the other experts' in type or shape; download or convert the model again", role, odd)
		}
		result, members[role] = append(result, stack), 0
	}
	return result, nil
}

func mixtralDefaults() hf.Config {
	return hf.Config{
		Context: 131072, KVHeads: new(uint32(8)), Epsilon: 1e-5, RopeTheta: 1e6,
		Mixture: hf.Mixture{HasExperts: true, Experts: 8, ExpertsUsed: 2},
		Names: map[string]string{
			"block_sparse_moe.gate":       "ffn_gate_inp",
			"block_sparse_moe.experts.w1": "ffn_gate_exps",
			"block_sparse_moe.experts.w2": "ffn_down_exps",
			"block_sparse_moe.experts.w3": "ffn_up_exps",
		},
	}
}

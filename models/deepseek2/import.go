package deepseek2

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/hf"
	"github.com/jacquard/jacquard/models/internal/view"
)

// bothUp is the matrix from the latent to each head's plain key, and then its value.
const bothUp = "attn_kv_b"

func (architecture) ModelTypes() []string { return []string{glm, v2, v3} }

func (architecture) Import(data []byte, tensors []*graph.Weight) (*plugin.File, error) {
	c, err := parseConfig(data, strings.ToLower(hf.ModelType(data)))
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	common, err := hf.Parse(data, func(string) hf.Config {
		return hf.Config{HeadDim: new(c.Turned), Mixture: hf.Mixture{HasExperts: true}, Names: names()}
	})
	if err != nil {
		return nil, err
	}
	common.HeadDim = new(c.Turned) // whatever head_dim says
	common.Experts, common.LocalExperts, common.UseWindow = c.Experts, 0, false
	file, err := common.File(name, slices.DeleteFunc(slices.Clone(tensors), func(t *graph.Weight) bool { return predicts(t, int(common.Layers)) }))
	if err != nil {
		return nil, err
	}
	dense := lo.CountBy(file.Weights, func(w *graph.Weight) bool { return strings.HasSuffix(w.Name, ".ffn_gate.weight") })
	if err := c.addKeys(file.Metadata, dense); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	file.Weights, err = c.separateUp(file.Weights, int(common.Heads))
	return file, err
}

// ImportFactors implements plugin.AdapterImporter.
func (architecture) ImportFactors(_ *plugin.File, _ plugin.Network, f graph.LowRank) ([]graph.LowRank, error) {
	return hf.Factors(f, names())
}

// predicts reports whether a tensor is of a prediction layer, which follows the model's own.
func predicts(t *graph.Weight, layers int) bool {
	var layer int
	_, err := fmt.Sscanf(t.Name, "model.layers.%d.", &layer)
	return err == nil && layer >= layers
}

// separateUp gives keys and values a stack each, with a matrix for each head. The keys' are transposed, since queries go back through them.
func (c *config) separateUp(weights []*graph.Weight, heads int) (result []*graph.Weight, err error) {
	plain, values := int(c.Plain), int(c.ValueSize)
	for _, w := range weights {
		layer, found := strings.CutSuffix(w.Name, bothUp+".weight")
		if !found {
			result = append(result, w)
			continue
		}
		if want := []int{int(c.Rank), heads * (plain + values)}; !slices.Equal(w.Shape, want) || min(plain, values, w.Cols()) == 0 {
			return nil, fmt.Errorf("tensor %s has shape %v, but the model's sizes call for %v", w.Name, w.Shape, want)
		}
		keyUp, valueUp := cutHeads(w, heads, plain)
		keyUp.Shape, valueUp.Shape = []int{w.Cols(), plain, heads}, []int{w.Cols(), values, heads}
		valueUp.Name = layer + "attn_v_b.weight"
		if keyUp, err = (view.Stride{Step: 1}).Transposed(layer+"attn_k_b.weight", keyUp); err != nil {
			return nil, err
		}
		result = append(result, keyUp, valueUp)
	}
	return result, nil
}

func names() map[string]string {
	return map[string]string{
		"self_attn.q_a_proj":               "attn_q_a",
		"self_attn.q_a_layernorm":          "attn_q_a_norm",
		"self_attn.q_b_proj":               "attn_q_b",
		"self_attn.kv_a_proj_with_mqa":     "attn_kv_a_mqa",
		"self_attn.kv_a_layernorm":         "attn_kv_a_norm",
		"self_attn.kv_b_proj":              bothUp,
		"mlp.gate.e_score_correction_bias": "exp_probs_b.bias",
		"mlp.shared_experts.gate_proj":     "ffn_gate_shexp",
		"mlp.shared_experts.up_proj":       "ffn_up_shexp",
		"mlp.shared_experts.down_proj":     "ffn_down_shexp",
	}
}

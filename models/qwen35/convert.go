package qwen35

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/view"
)

// names has GGUF's names for this family's own modules.
var names = map[string]string{
	"linear_attn.in_proj_qkv":     "attn_qkv",
	"linear_attn.in_proj_z":       "attn_gate",
	"linear_attn.in_proj_b":       "ssm_beta",
	"linear_attn.in_proj_a":       "ssm_alpha",
	"linear_attn.conv1d":          "ssm_conv1d",
	"linear_attn.dt_bias":         "ssm_dt.bias",
	"linear_attn.A_log":           "ssm_a",
	"linear_attn.norm":            "ssm_norm",
	"linear_attn.out_proj":        "ssm_out",
	"post_attention_layernorm":    "post_attention_norm",
	"mlp.shared_expert.gate_proj": "ffn_gate_shexp",
	"mlp.shared_expert.up_proj":   "ffn_up_shexp",
	"mlp.shared_expert.down_proj": "ffn_down_shexp",
	"mlp.shared_expert_gate":      "ffn_gate_inp_shexp",
}

// convert makes a renamed tensor hold what it would in a GGUF file.
func convert(w *graph.Weight, heads graph.DeltaHeads) error {
	order, keys := valueOrder(heads), 2*heads.Keys*heads.KeySize
	named := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(w.Name, "."+name) })
	}
	switch {
	case named("ssm_conv1d.weight"):
		if len(w.Shape) == 3 && w.Shape[1] == 1 {
			w.Shape = []int{w.Shape[0], w.Shape[2]}
		}
		return reorderRows(w, keys, heads.ValueSize, order)
	case named("attn_qkv.weight"):
		return reorderRows(w, keys, heads.ValueSize, order)
	case named("attn_gate.weight"):
		return reorderRows(w, 0, heads.ValueSize, order)
	case named("ssm_beta.weight", "ssm_alpha.weight"):
		return reorderRows(w, 0, 1, order)
	case named("ssm_a"):
		err := view.Map(w, func(x float32) float32 { return -float32(math.Exp(float64(x))) })
		if err != nil {
			return err
		}
		return reorderColumns(w, order)
	case named("ssm_dt.bias", "ssm_out.weight"):
		return reorderColumns(w, order)
	case strings.HasSuffix(w.Name, "norm.weight") && !named("ssm_norm.weight"):
		return view.Map(w, view.PlusOne)
	}
	return nil
}

// valueOrder lists transformers' value heads in GGUF's order. The first keeps those of one key
// head together, and in the second they take the key heads in turn, except in Qwen3-Next.
func valueOrder(h graph.DeltaHeads) []int {
	if h.Grouped {
		return lo.Range(h.Values)
	}
	return lo.Times(h.Values, func(i int) int { return i%h.Keys*(h.Values/h.Keys) + i/h.Keys })
}

// reorderRows moves heads of size rows, which follow some rows that stay.
func reorderRows(w *graph.Weight, staying, size int, order []int) error {
	if rows := staying + len(order)*size; w.Rows() != rows {
		return fmt.Errorf("tensor %s has shape %v, but the model's sizes call for %d rows", w.Name, w.Shape, rows)
	}
	stored := *w
	runs := []view.Run{{Of: &stored, Count: staying}}
	for _, head := range order {
		runs = append(runs, view.Run{Of: &stored, First: staying + head*size, Count: size})
	}
	*w = *view.Join(w.Name, w.Shape, runs...)
	return nil
}

func reorderColumns(w *graph.Weight, order []int) error {
	if slices.IsSorted(order) {
		return nil
	}
	return view.Columns(w, order)
}

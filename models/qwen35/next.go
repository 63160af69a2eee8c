package qwen35

import (
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/view"
)

// Qwen3-Next joins a delta net's matrices by key head: all the rows for the first, then all for the second.
const (
	// inputsName has each key head's query, key, values and their gates. Only the first GGUF files keep it whole.
	inputsName = "ssm_in.weight"
	// controlsName has each key head's strengths and times.
	controlsName = "ssm_ba.weight"
)

var nextNames = map[string]string{"linear_attn.in_proj_qkvz": "ssm_in", "linear_attn.in_proj_ba": "ssm_ba"}

// splitInputs gives the matrices that later files have in its place.
func splitInputs(w *graph.Weight, h graph.DeltaHeads) (qkv, gate *graph.Weight) {
	values := h.Run() * h.ValueSize
	query, key := span{0, h.KeySize}, span{h.KeySize, h.KeySize}
	value, gates := span{2 * h.KeySize, values}, span{2*h.KeySize + values, values}
	return pick(w, "attn_qkv", h.Keys, query, key, value), pick(w, "attn_gate", h.Keys, gates)
}

func splitControls(w *graph.Weight, h graph.DeltaHeads) (strength, time *graph.Weight) {
	return pick(w, "ssm_beta", h.Keys, span{0, h.Run()}), pick(w, "ssm_alpha", h.Keys, span{h.Run(), h.Run()})
}

// span is some rows of each key head.
type span struct{ first, count int }

// pick gives the first span of every key head, then the next of every one, as a matrix of w's layer. A missing w gives nil.
func pick(w *graph.Weight, role string, keys int, spans ...span) *graph.Weight {
	if w == nil {
		return nil
	}
	var runs []view.Run
	rows := 0
	for _, s := range spans {
		for head := range keys {
			runs = append(runs, view.Run{Of: w, First: head*(w.Rows()/keys) + s.first, Count: s.count})
			rows += s.count
		}
	}
	layer, _, _ := strings.Cut(w.Name, "ssm_")
	return view.Join(layer+role+".weight", []int{w.Cols(), rows}, runs...)
}

// splitAllInputs does to a folder's tensors what the converter does.
func splitAllInputs(weights []*graph.Weight, h graph.DeltaHeads) (result []*graph.Weight, _ error) {
	rows := 2 * (h.Keys*h.KeySize + h.Values*h.ValueSize)
	for _, w := range weights {
		if !strings.HasSuffix(w.Name, "."+inputsName) {
			result = append(result, w)
			continue
		}
		if w.Rows() != rows {
			return nil, fmt.Errorf("tensor %s has shape %v, but the model's sizes call for %d rows", w.Name, w.Shape, rows)
		}
		qkv, gate := splitInputs(w, h)
		result = append(result, qkv, gate)
	}
	return result, nil
}

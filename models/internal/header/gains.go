package header

import (
	"path"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
)

// NVFP4's own scales have little range, so llama.cpp's converter keeps a further one in a
// tensor beside each matrix, or one for each matrix of a stack. It stays when the matrix is converted, even to floats.

// gainsOf names that tensor.
func gainsOf(matrix string) string { return strings.TrimSuffix(matrix, ".weight") + ".scale" }

// isHint reports whether a tensor only says how a device might round activations or caches to short floats.
func isHint(name string) bool {
	return slices.Contains([]string{".input_scale", ".k_scale", ".v_scale"}, path.Ext(name))
}

// withGains gives a matrix its gains, unless the family has taken that tensor already, to apply it itself.
func (r *Reader) withGains(w *graph.Weight) *graph.Weight {
	if w == nil || !w.Type.Quantized() && w.Rows() < 2 {
		return w
	}
	if name := gainsOf(w.Name); r.Has(name) && !r.used[name] {
		scaled := *w
		matrices, _ := w.Stack()
		scaled.Gains, r.scaled[w] = r.find(name, false, []int{matrices}), &scaled
	}
	if scaled := r.scaled[w]; scaled != nil {
		return scaled
	}
	return w
}

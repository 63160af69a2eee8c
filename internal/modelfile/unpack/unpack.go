// Package unpack presents the tensors of a folder in FP8 or MXFP4 as ordinary weights under
// their ordinary names, so that no family need know of scales. Nothing is read until rows are.
package unpack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
)

// runtimeScales end the names of the scales with which other engines round activations and the cache.
var runtimeScales = []string{"activation_scale", ".input_scale", ".output_scale", ".k_scale", ".v_scale", ".kv_scale", ".q_scale", ".prob_scale"}

// Tensors joins each tensor of codes with its scales. MXFP4 keeps its values. FP8, which no
// kernel reads, is rounded to Q8_0, and rounded counts those. The weights are sorted by name.
func (s Scheme) Tensors(file *safetensors.File) (weights []*graph.Weight, rounded int, err error) {
	f := folder{
		floats: lo.KeyBy(file.Weights, func(w *graph.Weight) string { return w.Name }),
		bytes:  lo.KeyBy(file.Bytes, func(b *safetensors.Bytes) string { return b.Name }),
	}
	for _, codes := range file.Bytes {
		var w *graph.Weight
		switch {
		case codes.Type == safetensors.E4M3:
			w, err = s.fp8(codes, f.takeScales(codes.Name))
			rounded++
		case codes.Type == safetensors.I8, codes.Type == safetensors.U8 && strings.HasSuffix(codes.Name, "_blocks"):
			w, err = mxfp4(codes, f.takeScales(codes.Name))
		default:
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		delete(f.bytes, codes.Name)
		weights = append(weights, w)
	}
	for _, b := range file.Bytes {
		if f.bytes[b.Name] != nil {
			return nil, 0, unsupported(b)
		}
	}
	for name, w := range f.floats {
		if s == (Scheme{}) || !slices.ContainsFunc(runtimeScales, func(end string) bool { return strings.HasSuffix(name, end) }) {
			weights = append(weights, w)
		}
	}
	slices.SortStableFunc(weights, func(a, b *graph.Weight) int { return cmp.Compare(a.Name, b.Name) })
	return weights, rounded, nil
}

func unsupported(b *safetensors.Bytes) error {
	return fmt.Errorf("tensor %.80q has type %s and no scales that make it FP8 or MXFP4; use the model's unquantised folder, or a GGUF", b.Name, b.Type)
}

func misfit(codes *safetensors.Bytes, s *scales) error {
	return fmt.Errorf("tensor %.80q of shape %v does not go with scales of shape %v; use the model's unquantised folder, or a GGUF",
		codes.Name, codes.Shape, s.shape)
}

// folder is the tensors that nothing has taken yet.
type folder struct {
	floats map[string]*graph.Weight
	bytes  map[string]*safetensors.Bytes
}

// takeScales finds a tensor's scales under the name that any of the tools gives them, or returns nil.
func (f folder) takeScales(of string) *scales {
	names := []string{of + "_scale_inv", of + "_scale"} // both multiply
	if module, ok := strings.CutSuffix(of, ".weight"); ok {
		names = append(names, module+".scale")
	} else if stack, ok := strings.CutSuffix(of, "_blocks"); ok {
		names = []string{stack + "_scales"}
	}
	for _, name := range names {
		if w := f.floats[name]; w != nil && !w.Type.Integer() {
			delete(f.floats, name)
			return &scales{Source: w.Source, shape: w.Shape, float: w.Type}
		}
		if b := f.bytes[name]; b != nil && (b.Type == safetensors.E8M0 || b.Type == safetensors.U8) {
			delete(f.bytes, name)
			return &scales{Source: b.Source, shape: b.Shape, exponents: true}
		}
	}
	return nil
}

// room is the start of buf, or new memory for a caller that expected a view of the file.
func room(buf []byte, size int) []byte { return slices.Grow(buf[:0], size)[:size] }

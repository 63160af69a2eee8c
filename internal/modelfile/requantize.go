package modelfile

import (
	"maps"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

const (
	embeddingName = "token_embd.weight"
	outputName    = "output.weight"

	fileTypeKey = "general.file_type"
	// quantizationVersion is ggml's number for the present block layouts.
	quantizationVersion uint32 = 2
)

// Requantize returns a view of file with its matrices in the target type, and leaves
// file as it is. Nothing is converted until a weight's rows are asked for, which is
// also when a weight that is not finite becomes an error.
//
// As in llama.cpp, the output matrix keeps more bits than the rest, and so may others. With pure they do not.
func Requantize(file *plugin.File, target Target, pure bool) (*plugin.File, error) {
	m, err := target.mix()
	if err != nil {
		return nil, err
	}
	r, c := newRecipe(file, m, pure), newConverter()
	out := &plugin.File{Metadata: plugin.Metadata{}}
	for _, w := range file.Weights {
		t, err := r.typeOf(w)
		if err != nil {
			return nil, err
		}
		out.Weights = append(out.Weights, c.view(w, t))
	}

	// These describe how the source was cut and quantised, not the result.
	maps.Copy(out.Metadata, file.Metadata)
	maps.DeleteFunc(out.Metadata, func(key string, _ any) bool {
		return strings.HasPrefix(key, "split.") || strings.HasPrefix(key, "quantize.")
	})
	out.Metadata[fileTypeKey] = m.fileType
	out.Metadata["general.quantization_version"] = quantizationVersion
	return out, nil
}

// RequantizeToRun is [Requantize] for a model that is to be loaded. A weight whose type stays
// is the stored one, unchecked, so that a back end can leave it in its mapped file.
func RequantizeToRun(file *plugin.File, target Target, pure bool) (*plugin.File, error) {
	out, err := Requantize(file, target, pure)
	if err != nil {
		return nil, err
	}
	for i, w := range file.Weights {
		if out.Weights[i].Type == w.Type {
			out.Weights[i] = w
		}
	}
	return out, nil
}

// find returns the weight of that name, or nil.
func find(file *plugin.File, name string) *graph.Weight {
	w, _ := lo.Find(file.Weights, func(w *graph.Weight) bool { return w.Name == name })
	return w
}

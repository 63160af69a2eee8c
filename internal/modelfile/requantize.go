package modelfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant"
)

const (
	embeddingName = "token_embd.weight"
	outputName    = "output.weight"

	fileTypeKey = "general.file_type"
	// quantizationVersion is ggml's number for the present block layouts.
	quantizationVersion uint32 = 2
)

// fileTypes gives general.file_type for a file that is mostly of one type.
var fileTypes = map[dtype.Type]uint32{
	dtype.F32: 0, dtype.F16: 1, dtype.BF16: 32, dtype.Q40: 2, dtype.Q80: 7, dtype.TQ31S: 43, dtype.TQ41S: 44,
}

// keptAsStored are parts of the names of matrices that are too small to be worth
// quantising, or too sensitive.
var keptAsStored = []string{
	"_norm.weight", "ffn_gate_inp", "position_embd", "token_types",
	"ssm_conv1d", "shortconv.conv", "altup", "laurel", "per_layer_model_proj",
	"hc_attn_", "hc_ffn_", "output_hc_", "hc_head_", "compressor_ape", "attn_sinks",
}

// Targets lists the types that Requantize converts to.
func Targets() []dtype.Type { return []dtype.Type{dtype.Q80, dtype.Q40, dtype.TQ41S, dtype.TQ31S} }

// ParseTarget finds one of the Targets by name.
func ParseTarget(name string) (dtype.Type, error) {
	target, err := quant.ParseType(name)
	if err != nil {
		return target, err
	}
	return target, checkTarget(target)
}

func checkTarget(target dtype.Type) error {
	if !slices.Contains(Targets(), target) {
		return fmt.Errorf("cannot quantise to %s; the choices are %s", target, quant.TypeNames(Targets()))
	}
	return nil
}

// Requantize returns a view of file with its matrices in the target type, and leaves
// file as it is. Nothing is converted until a weight's rows are asked for, which is
// also when a weight that is not finite becomes an error.
//
// As in llama.cpp, the output matrix keeps more bits than the rest, and so do the keys
// and values of a model with eight experts. With pure they get the target type too.
func Requantize(file *plugin.File, target dtype.Type, pure bool) (*plugin.File, error) {
	if err := checkTarget(target); err != nil {
		return nil, err
	}
	r, c := newRecipe(file, target, pure), newConverter()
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
	out.Metadata[fileTypeKey] = fileTypes[target]
	out.Metadata["general.quantization_version"] = quantizationVersion
	return out, nil
}

// recipe decides which tensor gets which type.
type recipe struct {
	target dtype.Type
	pure   bool
	// output names the matrix that gives the logits, and outputType is its type.
	output     string
	outputType dtype.Type
	experts    int
}

func newRecipe(file *plugin.File, target dtype.Type, pure bool) recipe {
	r := recipe{target: target, pure: pure, output: outputName, outputType: dtype.Q6K}
	if find(file, outputName) == nil {
		r.output = embeddingName
	}
	architecture, _ := file.Metadata.String("general.architecture")
	if target == dtype.Q80 || architecture == "falcon" {
		r.outputType = dtype.Q80
	}
	r.experts, _ = file.Metadata.Int(architecture + ".expert_count")
	return r
}

func (r recipe) typeOf(w *graph.Weight) (dtype.Type, error) {
	t := r.wanted(w)
	if t == dtype.Q6K && w.Cols()%t.BlockValues() != 0 {
		t = dtype.Q80
	}
	switch {
	case w.Cols()%t.BlockValues() == 0:
		return t, nil
	case t.Rotated():
		return 0, fmt.Errorf("tensor %q has rows of %d values, and %s needs a multiple of %d; "+
			"choose %s or %s, which store such a tensor as %s", w.Name, w.Cols(), t, t.BlockValues(), dtype.Q80, dtype.Q40, dtype.F16)
	default:
		return dtype.F16, nil
	}
}

func (r recipe) wanted(w *graph.Weight) dtype.Type {
	named := func(part string) bool { return strings.Contains(w.Name, part) }
	switch {
	case w.Rows() == 1 || w.Type.Integer() || !strings.HasSuffix(w.Name, "weight") || slices.ContainsFunc(keptAsStored, named):
		return w.Type
	case r.pure:
		return r.target
	case w.Name == r.output:
		return r.outputType
	case r.experts == 8 && (named("attn_k.weight") || named("attn_v.weight")):
		return dtype.Q80
	default:
		return r.target
	}
}

// find returns the weight of that name, or nil.
func find(file *plugin.File, name string) *graph.Weight {
	w, _ := lo.Find(file.Weights, func(w *graph.Weight) bool { return w.Name == name })
	return w
}

package modelfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// keptAsStored are parts of the names of matrices that are too small to be worth
// quantising, or too sensitive.
var keptAsStored = []string{
	"_norm.weight", "ffn_gate_inp", "position_embd", "token_types",
	"ssm_conv1d", "shortconv.conv", "altup", "laurel", "per_layer_model_proj",
	"hc_attn_", "hc_ffn_", "output_hc_", "hc_head_", "compressor_ape", "attn_sinks",
}

// fallbacks are for rows that are not a multiple of 256.
var fallbacks = map[dtype.Type]dtype.Type{dtype.Q4K: dtype.Q50, dtype.Q5K: dtype.Q51, dtype.Q6K: dtype.Q80}

// recipe decides which tensor gets which type, as llama-quantize does.
type recipe struct {
	mix
	pure bool
	// outputs names the matrices that get outputType: the one that gives the logits, and any that counts as that.
	outputs    []string
	outputType dtype.Type
	// values lists the matrices that make attention's values, in the order of their layers.
	values          []*graph.Weight
	layers, experts int
	// seventyB is the shape of Llama 70B and Qwen2 72B, whose value matrices are cheap to keep finer.
	seventyB bool
}

func newRecipe(file *plugin.File, m mix, pure bool) recipe {
	r := recipe{mix: m, pure: pure, outputs: []string{outputName}, outputType: dtype.Q6K}
	if find(file, outputName) == nil {
		r.outputs = []string{embeddingName}
		if _, isK := fallbacks[m.base]; isK {
			r.outputs = append(r.outputs, "per_layer_"+embeddingName)
		}
	}
	architecture, _ := file.Metadata.String("general.architecture")
	if m.base == dtype.Q80 || architecture == "falcon" {
		r.outputType = dtype.Q80
	}
	size := func(key string) int {
		n, _ := file.Metadata.Int(architecture + "." + key)
		return n
	}
	r.layers, r.experts = size("block_count"), size("expert_count")
	heads := size("attention.head_count")
	r.seventyB = r.layers == 80 && (architecture == "qwen2" || architecture == "llama" && cmp.Or(size("attention.head_count_kv"), heads) != heads)

	for _, w := range file.Weights {
		if named(w, "attn_v.weight", "attn_qkv.weight", "attn_qkv_gate.weight", "attn_kv_b.weight") {
			r.values = append(r.values, w)
		}
	}
	slices.SortStableFunc(r.values, func(a, b *graph.Weight) int { return cmp.Compare(layerOf(a), layerOf(b)) })
	return r
}

func named(w *graph.Weight, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(w.Name, part) })
}

// layerOf is 0 for a tensor of no layer.
func layerOf(w *graph.Weight) (layer int) {
	_, _ = fmt.Sscanf(w.Name, "blk.%d.", &layer)
	return layer
}

func (r recipe) typeOf(w *graph.Weight) (dtype.Type, error) {
	t := r.wanted(w)
	if other, ok := fallbacks[t]; ok && w.Cols()%t.BlockValues() != 0 {
		t = other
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
	const manyValues = 256
	value := slices.Index(r.values, w)
	switch {
	case w.Rows() == 1 || w.Type.Integer() || !strings.HasSuffix(w.Name, "weight") || named(w, keptAsStored...):
		return w.Type
	case r.pure:
		return r.base
	case w.Type == dtype.MXFP4 && w.Type.Bytes(manyValues) < r.base.Bytes(manyValues):
		return w.Type // converting it would take more room and lose accuracy
	case slices.Contains(r.outputs, w.Name):
		return r.outputType
	case r.experts == 8 && (value >= 0 || named(w, "attn_k.weight")):
		return dtype.Q80
	case r.medium && value >= 0 && favoured(value, len(r.values)), r.medium && named(w, "ffn_down") && favoured(layerOf(w), r.layers):
		return dtype.Q6K
	case r.base == dtype.Q4K && r.wantsAFifthBit(w, value):
		return dtype.Q5K
	default:
		return r.base
	}
}

// favoured tells the first and last eighth of n, and every third between.
func favoured(i, n int) bool { return i < n/8 || i >= 7*n/8 || (i-n/8)%3 == 2 }

// wantsAFifthBit is given the matrix's place among the values, or -1.
func (r recipe) wantsAFifthBit(w *graph.Weight, value int) bool {
	switch {
	case value >= 0:
		return r.seventyB || !r.medium && value < 4
	case named(w, "ffn_down"):
		return !r.medium && layerOf(w) < r.layers/8
	default:
		return r.experts == 8 && named(w, "attn_output.weight")
	}
}

package tests

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// The files of one family have had several layouts over the years, and the old ones are still downloaded.

func rowsOf(w *graph.Weight, name string, first, count int) *graph.Weight {
	data := lo.Must(w.Source.Rows(first, first+count, make([]byte, count*w.RowBytes())))
	return &graph.Weight{Name: name, Type: w.Type, Shape: []int{w.Cols(), count}, Source: graph.Memory{Data: data, RowBytes: w.RowBytes()}}
}

func tensorForEachExpert(f *plugin.File) {
	delete(f.Metadata, "llama.expert_feed_forward_length")
	f.Weights = lo.FlatMap(f.Weights, func(w *graph.Weight, _ int) []*graph.Weight {
		role, stacked := strings.CutSuffix(w.Name, "_exps.weight")
		if !stacked {
			return []*graph.Weight{w}
		}
		count, rows := w.Stack()
		return lo.Times(count, func(i int) *graph.Weight { return rowsOf(w, fmt.Sprintf("%s.%d.weight", role, i), i*rows, rows) })
	})
}

func TestMixtralMayHaveATensorForEachExpert(t *testing.T) {
	m := open(t, rewrite(t, "mixtral", tensorForEachExpert))
	assertClose(t, readFloats(t, recording("mixtral")), sample(logits(t, m, tinyTokens(), 90)), tinyTolerance, "apart")

	for want, damage := range map[string]func(f *plugin.File, i int){
		"blk.1.ffn_up.2.weight is missing":        func(f *plugin.File, i int) { f.Weights = slices.Delete(f.Weights, i, i+1) },
		"unlike the other experts' in type or sh": func(f *plugin.File, i int) { f.Weights[i].Type = dtype.F16 },
	} {
		file := lo.Must(testmodel.File("mixtral", dtype.F32))
		tensorForEachExpert(file)
		damage(file, slices.IndexFunc(file.Weights, func(w *graph.Weight) bool { return w.Name == "blk.1.ffn_up.2.weight" }))
		_, err := testmodel.Architecture("llama").Load(file)
		assert.ErrorContains(t, err, want)
	}
}

// The first converter kept the checkpoint's matrix as it was.
func TestQwen3NextMayHaveItsInputsInOneMatrix(t *testing.T) {
	_, tensors := testmodel.Checkpoint(t, "qwen3next")
	joined, _ := lo.Find(tensors, func(w *graph.Weight) bool { return strings.HasSuffix(w.Name, "in_proj_qkvz.weight") })
	path := rewrite(t, "qwen3next", func(f *plugin.File) {
		f.Weights = lo.Reject(f.Weights, func(w *graph.Weight, _ int) bool {
			return w.Name == "blk.0.attn_qkv.weight" || w.Name == "blk.0.attn_gate.weight"
		})
		f.Weights = append(f.Weights, rowsOf(joined, "blk.0.ssm_in.weight", 0, joined.Rows()))
	})
	m := open(t, path)
	assertClose(t, readFloats(t, recording("qwen3next")), sample(logits(t, m, tinyTokens(), 90)), tinyTolerance, "joined")

	t.Run("as llama.cpp reads it", func(t *testing.T) {
		floats, text := llamaQuantize(t, path, "F32"), string(lo.Must(os.ReadFile(prose))[:100])
		tokens := m.Tokenizer().Encode(text, true)
		assertClose(t, llamaLogits(t, floats, text, tokens), logits(t, m, tokens, len(tokens)), tinyTolerance, "llama.cpp")
	})
}

func TestKeysThatOnlySomeConvertersWrite(t *testing.T) {
	for name, keys := range map[string]plugin.Metadata{
		"phi3":       {"phi3.rope.scaling.type": "longrope", "phi3.attention.sliding_window": uint32(262144)},
		"ministral3": {"mistral3.rope.scaling.attn_factor": float32(1), "mistral3.rope.scaling.yarn_log_multiplier": float32(1)},
	} {
		m := open(t, rewrite(t, name, func(f *plugin.File) { f.Metadata = lo.Assign(f.Metadata, keys) }))
		assertClose(t, readFloats(t, recording(name)), sample(logits(t, m, tinyTokens(), 90)), tinyTolerance, name)
		require.Zero(t, m.Facts().SlidingLayers, name)
	}
}

func TestPhi3Of4kHasItsWindowWithoutTheKey(t *testing.T) {
	const key = "phi3.attention.sliding_window"
	for _, c := range []struct {
		layers, context int
		stated          any
		want            int
	}{{32, 4096, nil, 2047}, {40, 4096, nil, 2047}, {32, 4096, uint32(0), 0}, {40, 16384, nil, 0}, {2, 4096, nil, 0}} {
		f := lo.Must(testmodel.File("phi3", dtype.F32))
		require.Equal(t, uint32(0), f.Metadata[key], "a folder with no window says so")
		f.Metadata["phi3.block_count"], f.Metadata["phi3.context_length"], f.Metadata[key] = uint32(c.layers), uint32(c.context), c.stated
		for _, w := range slices.Clone(f.Weights) {
			for layer := 2; layer < c.layers && strings.HasPrefix(w.Name, "blk.0."); layer++ {
				f.Weights = append(f.Weights, &graph.Weight{Name: fmt.Sprintf("blk.%d.%s", layer, w.Name[len("blk.0."):]), Type: w.Type, Shape: w.Shape})
			}
		}
		g := graph.New(graph.Decode, 1)
		require.NoError(t, g.Finish(lo.Must(testmodel.Architecture("phi3").Load(f)).Build(g)))
		windows := lo.FilterMap(g.Nodes, func(n *graph.Node, _ int) (int, bool) {
			op, ok := n.Op.(graph.Store)
			return lo.FromPtr(op.Cache).Window, ok
		})
		assert.Equal(t, slices.Repeat([]int{c.want}, c.layers), windows, c)
	}
}

func TestTheDefaultContextKeepsLongRoPEsShortFactors(t *testing.T) {
	path := rewrite(t, "phi3", func(f *plugin.File) {
		f.Metadata["phi3.context_length"], f.Metadata["phi3.rope.scaling.original_context_length"] = uint32(8192), uint32(4096)
	})
	m := open(t, path)
	assert.Equal(t, 4096, m.Settings().Context)
	assert.Equal(t, 8192, m.Facts().Context, "advice on a full context goes by this")
	err := lo.Must(m.NewSession()).Evaluate(t.Context(), make([]int32, 4097), 0, func(int, []float32) {})
	assert.ErrorContains(t, err, "raise the context size (-c)")
	assert.Equal(t, 8192, open(t, path, jacquard.WithContext(8192)).Settings().Context)
}

// The converter's --fuse-qkv joins the biases too.
func TestQueriesKeysAndValuesMayShareOneBias(t *testing.T) {
	for _, name := range []string{"qwen2", "gpt-oss"} {
		path := rewrite(t, name, func(f *plugin.File) {
			for _, kind := range []string{"weight", "bias"} {
				var data []byte
				var part *graph.Weight
				for _, role := range []string{"q", "k", "v"} {
					i := slices.IndexFunc(f.Weights, func(w *graph.Weight) bool { return w.Name == "blk.0.attn_"+role+"."+kind })
					part = f.Weights[i]
					data = append(data, lo.Must(part.Source.Rows(0, part.Rows(), make([]byte, part.Bytes())))...)
					f.Weights = slices.Delete(f.Weights, i, i+1)
				}
				shape := slices.Clone(part.Shape)
				shape[len(shape)-1] = shape[len(shape)-1] * len(data) / part.Bytes()
				source := graph.Memory{Data: data, RowBytes: part.Type.Bytes(shape[0])}
				f.Weights = append(f.Weights, &graph.Weight{Name: "blk.0.attn_qkv." + kind, Type: part.Type, Shape: shape, Source: source})
			}
		})
		assertClose(t, readFloats(t, recording(name)), sample(logits(t, open(t, path), tinyTokens(), 90)), tinyTolerance, name)
	}
}

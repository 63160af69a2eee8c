package tests

import (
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

// Newer converters write two pairs of a delta net's matrices as one tensor each.
func TestADeltaNetMayComeWithItsMatricesMerged(t *testing.T) {
	path := rewrite(t, "qwen35", func(f *plugin.File) {
		take := func(name string) (rows []byte) {
			w, i, found := lo.FindIndexOf(f.Weights, func(w *graph.Weight) bool { return w.Name == name+".weight" })
			require.True(t, found, name)
			f.Weights = slices.Delete(f.Weights, i, i+1)
			return lo.Must(w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes())))
		}
		const width = 96
		for _, layer := range []string{"blk.0.", "blk.2."} {
			for _, names := range [][3]string{{"attn_qkv", "attn_gate", "attn_qkv_gate"}, {"ssm_beta", "ssm_alpha", "ssm_beta_alpha"}} {
				both := graph.Memory{Data: slices.Concat(take(layer+names[0]), take(layer+names[1])), RowBytes: 4 * width}
				f.Weights = append(f.Weights, &graph.Weight{Name: layer + names[2] + ".weight", Shape: []int{width, len(both.Data) / both.RowBytes}, Source: both})
			}
		}
	})
	assertClose(t, readFloats(t, recording("qwen35")), sample(logits(t, open(t, path), tinyTokens(), 90)), tinyTolerance, "merged")
}

// llama.cpp chooses each tensor's type here, and quantises the stacks of experts.
func TestPerplexityOfQwensThatLlamaCppQuantised(t *testing.T) {
	for _, name := range []string{"qwen3moe", "qwen35", "qwen35moe"} {
		t.Run(name, func(t *testing.T) {
			assertSamePerplexity(t, llamaQuantize(t, testmodel.GGUF(t, name, dtype.F32), "Q5_K_M"), "-c", "256")
		})
	}
}

func TestTheQwen36ProfileIsWhatItsLoaderReports(t *testing.T) {
	file, err := testmodel.File("qwen3.6-35b-a3b", dtype.TQ41S)
	require.NoError(t, err)
	network, err := testmodel.Architecture("qwen35moe").Load(file)
	require.NoError(t, err)
	facts := network.Facts()
	// The fork's recipes leave some matrices in Q8_0.
	facts.WeightTypes = []string{"q8_0"}
	for _, w := range file.Weights {
		if len(w.Shape) > 1 {
			facts.WeightTypes = append(facts.WeightTypes, strings.ToLower(w.Type.String()))
		}
	}
	facts.WeightTypes = slices.Compact(slices.Sorted(slices.Values(facts.WeightTypes)))

	plan, err := jacquard.Resolve("qwen3.6-tq4", jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	assert.Equal(t, &facts, plan.Model)
}

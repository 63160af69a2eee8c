package lora

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

func ones(name string, cols, rows uint8) *graph.Weight {
	return compute(name, int(cols), int(rows), computed{rows: func(from, to int) ([]float32, error) {
		return slices.Repeat([]float32{1}, (to-from)*int(cols)), nil
	}})
}

// FuzzPEFT holds that an adapter which is accepted can be read whole, beside its model and merged.
func FuzzPEFT(f *testing.F) {
	const config = `{"peft_type": "LORA", "r": 2, "alpha_pattern": {"out.*": 3}, "rank_pattern": null}`
	f.Add(config, "output.lora_A.weight", "output.lora_B.weight", uint8(4), uint8(2), uint8(2), uint8(6))
	f.Add(config, "token_embd.lora_embedding_A", "token_embd.lora_embedding_B", uint8(6), uint8(2), uint8(2), uint8(4))
	model := &plugin.File{Weights: []*graph.Weight{ones(embeddingName, 4, 6), ones(outputName, 4, 6)}}
	f.Fuzz(func(t *testing.T, text, down, up string, a, b, c, d uint8) {
		same := func(f graph.LowRank) ([]graph.LowRank, error) { return []graph.LowRank{f}, nil }
		var adapted *plugin.File
		adapter, err := FromPEFT([]byte(text), []*graph.Weight{ones(down, a, b), ones(up, c, d)}, same)
		if err == nil {
			adapter.Scale = 1
			adapted, err = Apply(model, []*Adapter{adapter, adapter})
		}
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b", "a file's own text must not reach the terminal")
			return
		}
		whole, err := Merge(adapted)
		require.NoError(t, err)
		for _, w := range slices.Concat(whole.Weights, adapted.Weights[0].Adapter.Weights(), adapted.Weights[1].Adapter.Weights()) {
			rows, err := w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))
			require.True(t, err != nil || len(rows) == w.Bytes())
		}
	})
}

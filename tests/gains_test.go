package tests

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func quantisedModel(t *testing.T, name string) *plugin.File {
	file, err := testmodel.File(name, dtype.F32)
	require.NoError(t, err)
	file, err = modelfile.Requantize(file, "Q8_0", true)
	require.NoError(t, err)
	return file
}

// addGains doubles each matrix that it picks a few times, and adds the tensors with which llama.cpp's converter would undo that.
func addGains(t *testing.T, file *plugin.File, pick func(*graph.Weight) bool) {
	for i, w := range slices.Clone(file.Weights) {
		name := strings.TrimSuffix(w.Name, "weight")
		if !w.Type.Quantized() || !pick(w) || slices.ContainsFunc(file.Weights, func(w *graph.Weight) bool { return w.Name == name+"scale" }) {
			continue
		}
		data, err := w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))
		require.NoError(t, err)
		_, rows := w.Stack()
		var gains []float32
		data = slices.Clone(data)
		for matrix := range slices.Chunk(data, rows*w.RowBytes()) {
			times := 1 + (i+len(gains))%4
			panel.Of(w.Type).Double(matrix, times)
			gains = append(gains, float32(math.Ldexp(1, -times)))
		}
		file.Weights[i] = &graph.Weight{Name: w.Name, Type: w.Type, Shape: w.Shape, Source: graph.Memory{Data: data, RowBytes: w.RowBytes()}}
		file.Weights = append(file.Weights, graph.Vector(name+"scale", gains), graph.Vector(name+"input_scale", slices.Repeat([]float32{3}, len(gains))))
	}
}

// Powers of two round nothing, so the gains must give the very bits back.
func TestEveryFamilyAppliesTheGainsOfItsMatrices(t *testing.T) {
	tokens := modeltest.Tokens(9, 1)
	for _, name := range testmodel.Names() {
		t.Run(name, func(t *testing.T) {
			if !slices.Contains([]string{"deepseek4", "gemma4-experts", "phi3", "qwen35moe"}, name) { // these cut their matrices up
				testenv.Slow(t)
			}
			file := quantisedModel(t, name)
			_, plain := modeltest.Open(t, save(t, file))
			addGains(t, file, func(*graph.Weight) bool { return true })
			file.Weights = append(file.Weights, graph.Vector("blk.0.attn_k.k_scale", []float32{3}))
			_, scaled := modeltest.Open(t, save(t, file))
			modeltest.RequireSameBits(t, modeltest.Decoded(t, plain, tokens, 7), modeltest.Decoded(t, scaled, tokens, 7))
		})
	}
}

// Gemma 4 has tensors of its own by the same names.
func TestFloatMatricesHaveGainsToo(t *testing.T) {
	decoded := func(file *plugin.File) []float32 {
		floats := &plugin.File{Metadata: file.Metadata}
		for _, w := range file.Weights {
			values, err := quant.DecodeWeight(w)
			require.NoError(t, err)
			source := graph.Vector("", values).Source.(graph.Memory)
			source.RowBytes = dtype.F32.Bytes(w.Cols())
			floats.Weights = append(floats.Weights, &graph.Weight{Name: w.Name, Type: dtype.F32, Shape: w.Shape, Source: source})
		}
		return logits(t, open(t, save(t, floats)), modeltest.Tokens(9, 1), 7)
	}
	file := quantisedModel(t, "gemma4-experts")
	plain := decoded(file)
	addGains(t, file, func(*graph.Weight) bool { return true })
	assert.Equal(t, plain, decoded(file))
}

func TestGainsOfTheWrongShapeAreRefused(t *testing.T) {
	file := quantisedModel(t, "qwen3moe")
	file.Weights = append(file.Weights, graph.Vector("blk.0.ffn_up_exps.scale", []float32{1, 2}))
	_, err := jacquard.Open(t.Context(), save(t, file))
	assert.ErrorContains(t, err, "tensor blk.0.ffn_up_exps.scale has shape [2], but the model's sizes call for [12]")
}

func TestPerplexityOfNVFP4WithGains(t *testing.T) {
	for _, name := range []string{"qwen3moe", "llama-wide"} {
		t.Run(name, func(t *testing.T) {
			if name != "qwen3moe" {
				testenv.Slow(t)
			}
			file := quantisedModel(t, name)
			for i, w := range file.Weights {
				if w.Type.Quantized() && w.Cols()%dtype.NVFP4.BlockValues() == 0 {
					file.Weights[i] = testmodel.RandomBlocks(w, dtype.NVFP4)
				}
			}
			plain := llamaPerplexity(t, "-m", save(t, file), "-f", prose, "-c", "256")
			addGains(t, file, func(w *graph.Weight) bool { return strings.HasPrefix(w.Name, "blk.") })
			model := save(t, file)
			require.Contains(t, open(t, model).Facts().WeightTypes, "nvfp4")
			assert.Equal(t, plain, assertNearPerplexity(t, model, "256"), "llama.cpp reads the gains as they are meant here")
		})
	}
}

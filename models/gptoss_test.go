package models_test

import (
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// The floats are held to transformers' logits, and Q8_0 is off by about 0.5%.
func TestQuantisedExpertsOfGPTOSSNeedNoTransposing(t *testing.T) {
	floats, quantised := file(t, "gpt-oss"), lo.Must(testmodel.File("gpt-oss", dtype.Q80))
	stacks := lo.Filter(quantised.Weights, func(w *graph.Weight, _ int) bool { return strings.HasSuffix(w.Name, "_exps.weight") })
	require.Len(t, stacks, 6)
	for _, w := range stacks {
		want := weight(floats, w.Name)
		require.Equal(t, want.Shape, w.Shape)
		assert.Less(t, floattest.RelativeError(lo.Must(quant.DecodeWeight(want)), lo.Must(quant.DecodeWeight(w))), 0.01, w.Name)
	}
}

func TestVariationsOfGPTOSSAreRefusedByName(t *testing.T) {
	_, err := importWith(t, "gpt-oss", config{"swiglu_alpha": 1})
	assert.ErrorContains(t, err, "swiglu_alpha is 1")
	_, err = importWith(t, "gpt-oss", nil, &graph.Weight{Name: "model.layers.2.mlp.experts.down_proj", Type: dtype.Q80, Shape: []int{32, 32, 2}})
	assert.ErrorContains(t, err, "down_proj is quantised, but not in MXFP4")
	for _, shape := range [][]int{{7, 4, 2}, {8, 4}, {8, 0, 2}} {
		_, err = importWith(t, "gpt-oss", nil, &graph.Weight{Name: "model.layers.2.mlp.experts.gate_up_proj", Type: dtype.BF16, Shape: shape})
		assert.ErrorContains(t, err, "does not suit a stack of experts", shape)
	}
}

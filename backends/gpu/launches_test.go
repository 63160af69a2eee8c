package gpu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// Qwen3 normalises its heads too, in the same launches.
func TestADenseLayerDecodesInNineLaunches(t *testing.T) {
	layer := []string{
		"norm_quantize", "product_vector_Q4_0", "heads", "attend", "merge", "product_vector_Q4_0",
		"norm_quantize", "product_vector_Q4_0", "product_vector_Q4_0",
	}
	for _, model := range []string{"llama-wide", "qwen3"} {
		s := newSpy(t)
		_, session := modeltest.Open(t, testmodel.GGUF(t, model, dtype.Q40), s.options(jacquard.WithEnable("all"))...)
		modeltest.Logits(t, session, modeltest.Tokens(1, 1), 0)
		assert.Equal(t, layer, s.launched[1:][:len(layer)], "%s, after its embedding", model)
	}
}

package jacquard_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func TestAModelWithExpertsHasALargerBatchUnlessOneIsAskedFor(t *testing.T) {
	for _, c := range []struct {
		model       string
		asked, want int
	}{{"qwen3", 0, 128}, {"qwen3moe", 0, 512}, {"qwen3moe", 7, 7}} {
		model, _ := modeltest.Open(t, testmodel.GGUF(t, c.model, dtype.Q80), jacquard.WithContext(600), jacquard.WithBatch(c.asked))
		assert.Equal(t, c.want, model.Settings().Batch, c)
	}
}

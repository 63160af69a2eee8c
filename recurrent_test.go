package jacquard_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// A recurrent state cannot be cut short as a cache can, so these go back in every way that a session may.

func TestARecurrentModelGoesBackToTheBitsOfAColdRun(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35", dtype.Q80)
	for _, prefill := range []string{"fast", "exact"} {
		model, warm := modeltest.Open(t, path, jacquard.WithBatch(24), jacquard.WithPrefill(prefill))
		held := modeltest.Tokens(200, 5)
		modeltest.Decoded(t, warm, held, 190)
		// Each departs from the one before: at its end, a token back, near and past checkpoints, and at the start.
		for i, shared := range []int{200, 209, 205, 192, 191, 150, 20, 0} {
			held = slices.Concat(held[:shared], modeltest.Tokens(10, uint64(20+i)))
			cold, err := model.NewSession()
			require.NoError(t, err)
			modeltest.RequireSameBits(t, modeltest.Logits(t, cold, held, shared), modeltest.Decoded(t, warm, held, shared), prefill, shared)
			modeltest.RequireSameBits(t, modeltest.Logits(t, cold, held, shared), modeltest.Logits(t, warm, held, shared), prefill, shared)
			require.NoError(t, cold.Close())
		}
	}
}

// endsAfter is a context that ends once it has been asked about so many times, as it is between layers.
type endsAfter struct {
	context.Context //nolint:containedctx // it is one
	left            atomic.Int32
}

func (c *endsAfter) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestAStepCancelledAtAnyLayerLeavesTheStateAsItWas(t *testing.T) {
	tokens := modeltest.Tokens(100, 6)
	model, cold := modeltest.Open(t, testmodel.GGUF(t, "qwen35moe", dtype.Q80), jacquard.WithBatch(40))
	want := modeltest.Logits(t, cold, tokens, 90)
	session, err := model.NewSession()
	require.NoError(t, err)
	// A prefill of two steps, and a decode. Each step has four layers.
	for end, layers := range map[int]int32{90: 8, 41: 4} {
		for layer := range layers {
			modeltest.Logits(t, session, tokens[:40], 40)
			ctx := &endsAfter{Context: t.Context()}
			ctx.left.Store(layer)
			require.ErrorIs(t, session.Evaluate(ctx, tokens[:end], end, nil), context.Canceled)
			modeltest.RequireSameBits(t, want, modeltest.Logits(t, session, tokens, 90), end, layer)
		}
	}
}

func TestARecurrentModelKeepsMostOfAPromptForTheNext(t *testing.T) {
	model, warm := modeltest.Open(t, testmodel.GGUF(t, "qwen35", dtype.Q80))
	few, prompt := jacquard.Generation{MaxTokens: 6}, strings.Repeat("1", 50)
	// A digit is a token, and each prompt drops the end of the one before, as a template drops the reasoning.
	for _, cached := range []int{0, 46, 96} {
		cold, err := model.NewSession()
		require.NoError(t, err)
		want := collect(cold.Complete(t.Context(), prompt+"2222", few))
		require.Equal(t, len(prompt)+4, want.last.Usage.PromptTokens)
		for _, cached := range []int{cached, len(prompt) - 4} {
			got := collect(warm.Complete(t.Context(), prompt+"2222", few))
			assert.Equal(t, want.text, got.text)
			assert.Equal(t, cached, got.last.Usage.CachedTokens)
		}
		prompt += strings.Repeat("3", 50)
	}
}

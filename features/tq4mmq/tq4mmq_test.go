package tq4mmq_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func TestItRunsFromMinBatchInFastPrefillAlone(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.TQ41S)
	// All seven products of the first layer. In the last only Q, K and V have a row for each token.
	const products = 7 + 3
	rollback := jacquard.WithEnvironment(map[string]string{"GGML_TQ_MMQ": "0"})
	for name, c := range map[string]struct {
		tokens int
		option jacquard.Option
		want   int64
	}{
		"at the minimum":     {8, jacquard.WithThreads(1), products},
		"under it":           {7, jacquard.WithThreads(1), 0},
		"with no fusion":     {8, jacquard.WithDisable("fuse_qkv", "fuse_gate_up", "fuse_residual"), products},
		"a lower minimum":    {2, jacquard.WithParam("tq4_mmq", "min_batch", 2), products},
		"under a higher":     {15, jacquard.WithParam("tq4_mmq", "min_batch", 16), 0},
		"at a higher":        {16, jacquard.WithParam("tq4_mmq", "min_batch", 16), products},
		"decode, whatever":   {1, jacquard.WithParam("tq4_mmq", "min_batch", 1), 0},
		"in exact prefill":   {20, jacquard.WithPrefill("exact"), 0},
		"after its rollback": {20, rollback, 0},
	} {
		model, session := modeltest.Open(t, path, c.option)
		modeltest.Logits(t, session, modeltest.Tokens(c.tokens, 1), c.tokens-1)
		assert.Equal(t, c.want, model.KernelCalls()["tq4_mmq"], name)
	}
}

func TestItLeavesOtherTypesAlone(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.TQ31S))
	modeltest.Logits(t, session, modeltest.Tokens(20, 1), 19)
	assert.Zero(t, model.KernelCalls()["tq4_mmq"])
}

func TestItsLogits(t *testing.T) {
	path, tokens := testmodel.GGUF(t, "llama", dtype.TQ41S), modeltest.Tokens(45, 2)
	open := func(options ...jacquard.Option) *jacquard.Session {
		_, session := modeltest.Open(t, path, options...)
		return session
	}
	on, off := open(), open(jacquard.WithDisable("tq4_mmq"))
	decoded, floats := modeltest.Decoded(t, off, tokens, 0), modeltest.Logits(t, off, tokens, 0)
	modeltest.RequireSameBits(t, decoded, modeltest.Decoded(t, on, tokens, 0), "decode is untouched")
	modeltest.RequireSameBits(t, decoded, modeltest.Logits(t, on, tokens, 0), "eight bits round as decode does")

	sevenBits, portable := jacquard.WithParam("tq4_mmq", "centroid_bits", 7), jacquard.WithEnvironment(map[string]string{"JACQUARD_CPU_ISA": "generic"})
	coarse := modeltest.Logits(t, open(sevenBits), tokens, 0)
	modeltest.RequireSameBits(t, coarse, modeltest.Logits(t, open(sevenBits, portable), tokens, 0), "the portable kernels")

	// Rounding adds up to 0.9% to a product, and a logit is behind about ten of them.
	const bound = 0.009 * 10 / 2
	eight := floattest.RelativeError(floats, decoded)
	seven := floattest.RelativeError(floats, coarse)
	assert.Positive(t, eight)
	assert.Greater(t, seven, eight)
	assert.Less(t, seven, bound)
}

func TestItTakesExperts(t *testing.T) {
	path, tokens := testmodel.GGUF(t, "qwen3moe", dtype.TQ41S), modeltest.Tokens(45, 2)
	_, off := modeltest.Open(t, path, jacquard.WithDisable("tq4_mmq"))
	decoded := modeltest.Decoded(t, off, tokens, 0)
	assert.Positive(t, floattest.RelativeError(decoded, modeltest.Logits(t, off, tokens, 0)), "the plain graph has floats")
	for _, option := range []jacquard.Option{jacquard.WithThreads(3), jacquard.WithDisable("fuse_gate_up")} {
		model, on := modeltest.Open(t, path, option)
		modeltest.RequireSameBits(t, decoded, modeltest.Logits(t, on, tokens, 0), "every product rounds as decode does")
		// Four products of attention and three of experts, in the first layer. In the last, Q, K and V.
		assert.EqualValues(t, 4+3+3, model.KernelCalls()["tq4_mmq"])
	}
}

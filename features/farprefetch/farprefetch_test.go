package farprefetch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

const name = "far_prefetch"

func decide(t *testing.T, options ...jacquard.Option) resolve.Decision {
	t.Helper()
	plan, err := jacquard.Resolve("", append(options, jacquard.WithEnvironment(map[string]string{}))...)
	require.NoError(t, err)
	e, err := plan.Explain(name)
	require.NoError(t, err)
	return e.Decision
}

func skipWithoutKernels(t *testing.T) {
	t.Helper()
	if d := decide(t, jacquard.WithDevice("cpu"), jacquard.WithEnable(name)); !*d.Enabled {
		t.Skip("this processor has no x86 tier")
	}
}

func TestItRunsOnlyOnX86Tiers(t *testing.T) {
	for device, want := range map[string]bool{"avx2": true, "avxvnni": true, "avx512": true, "neon": false, "i8mm": false} {
		assert.Equal(t, &want, decide(t, jacquard.WithDevice(device), jacquard.WithEnable(name)).Enabled, device)
	}
}

func TestItTakesQuantisedProductsInDecodeAlone(t *testing.T) {
	skipWithoutKernels(t)
	// Seven products in each of two layers, and the logits.
	const products = 2*7 + 1
	for label, c := range map[string]struct {
		weights dtype.Type
		tokens  int
		want    int64
	}{
		"decode":        {dtype.Q40, 1, products},
		"rotated":       {dtype.TQ41S, 1, products},
		"prefill":       {dtype.Q40, 9, 0},
		"float weights": {dtype.F16, 1, 0},
	} {
		model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", c.weights), jacquard.WithEnable(name))
		modeltest.Logits(t, session, modeltest.Tokens(c.tokens, 1), c.tokens-1)
		assert.Equal(t, c.want, model.KernelCalls()[name], label)
	}
}

// The longest distance reaches past the end of these models' weights.
func TestNoDistanceChangesABit(t *testing.T) {
	skipWithoutKernels(t)
	path, tokens := testmodel.GGUF(t, "qwen3moe", dtype.Q40), modeltest.Tokens(9, 2)
	_, off := modeltest.Open(t, path, jacquard.WithDisable(name))
	want := modeltest.Decoded(t, off, tokens, 0)
	for _, distance := range []int{64, 4099, 1 << 20} {
		model, on := modeltest.Open(t, path, jacquard.WithEnable(name), jacquard.WithParam(name, "distance", distance))
		modeltest.RequireSameBits(t, want, modeltest.Decoded(t, on, tokens, 0), "a prefetch reads nothing")
		// In each of two layers, four products of attention and three of experts; then the logits.
		assert.EqualValues(t, len(tokens)*(2*(4+3)+1), model.KernelCalls()[name])
	}
}

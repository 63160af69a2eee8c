package jacquard_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// pageTokens is how many positions a page holds on the CPU.
const pageTokens = 64

// cacheKinds has a model with each kind of state.
var cacheKinds = map[string]string{"dense": "llama", "sliding window": "gemma3", "recurrent": "qwen35", "compressed": "deepseek4"}

func TestForksRewindsAndEvictionsAlwaysGiveAColdRunsLogits(t *testing.T) {
	for kind, family := range cacheKinds {
		path, inputs := testmodel.GGUF(t, family, dtype.Q80), graph.Rows
		if kind == "dense" || kind == "sliding window" {
			inputs |= graph.Mask
		}
		for name, options := range map[string][]jacquard.Option{
			"f16":       nil,
			"quantised": {jacquard.WithCacheTypes("q8_0", "turbo4")},
			"split":     {jacquard.WithPlugins(fake(fakegpu.Hopper())), jacquard.WithDevice("fake"), jacquard.WithGPULayers(1)},
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				walk := modeltest.Walk{Seed: uint64(len(kind) + len(name)), Inputs: inputs, Tokens: 400, Moves: 30}
				walk.Run(t, path, append(options, jacquard.WithThreads(1))...)
			})
		}
	}
}

func TestMemoryFollowsTheTokensAndForksShareIt(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80))
	tokens := modeltest.Tokens(2*pageTokens+10, 1)
	require.Zero(t, model.Stats().CacheBytes)
	modeltest.Logits(t, session, tokens[:1], 1)
	page := model.Stats().CacheBytes
	require.Positive(t, page)
	pages := func() int { return int(model.Stats().CacheBytes / page) }

	modeltest.Logits(t, session, tokens, len(tokens))
	assert.Equal(t, 3, pages())
	fork, err := session.Fork()
	require.NoError(t, err)
	assert.Equal(t, 3, pages(), "a fork copies nothing")

	before := model.Stats().Tokens
	modeltest.Logits(t, fork, slices.Concat(tokens, []int32{1}), len(tokens))
	assert.Equal(t, before+1, model.Stats().Tokens, "a fork reads nothing again")
	assert.Equal(t, 4, pages(), "it copies the page that it writes")
	require.NoError(t, session.Close())
	assert.Equal(t, 3, pages())
	modeltest.Logits(t, fork, tokens[:pageTokens], pageTokens)
	assert.Equal(t, 1, pages(), "going back frees pages")

	_, err = session.Fork()
	assert.ErrorIs(t, err, jacquard.ErrClosed)
	require.NoError(t, fork.Evaluate(t.Context(), tokens[:1], 0, func(int, []float32) {
		_, err := fork.Fork()
		assert.ErrorIs(t, err, jacquard.ErrBusy)
	}))
}

func TestAForkOfEveryKindOfStateGoesOnFromWhereItWasMade(t *testing.T) {
	tokens := modeltest.Tokens(400, 1)
	for kind, family := range cacheKinds {
		model, session := modeltest.Open(t, testmodel.GGUF(t, family, dtype.Q80))
		modeltest.Logits(t, session, tokens[:399], 399)
		fork, err := session.Fork()
		require.NoError(t, err)
		want := modeltest.Logits(t, session, tokens, 399)
		modeltest.Logits(t, session, modeltest.Tokens(300, 2), 300)
		before := model.Stats().Tokens
		modeltest.RequireSameBits(t, want, modeltest.Logits(t, fork, tokens, 399), kind)
		assert.Equal(t, before+1, model.Stats().Tokens, kind)
	}
}

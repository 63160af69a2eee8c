package tests

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func TestGuessesChangeNoTokenOfSmolLM2(t *testing.T) {
	modeltest.GuessesChangeNothing(t, testenv.RealGGUF(t), "The history of the loom begins", 60, 7, 2)
}

func TestSmolLM2IsGuessedByItsTextAndByItsUnquantisedSelf(t *testing.T) {
	path := testenv.RealGGUF(t)
	plain, _ := modeltest.Open(t, path, jacquard.WithDisable("spec_lookup"))
	const list = "1. The mill stands by the river.\n2. The looms are on the first floor.\n3. The wool is dyed in the yard.\n"
	for feature, options := range map[string][]jacquard.Option{
		"spec_lookup": nil,
		"spec_draft":  {jacquard.WithDraftModel(testenv.RealFolder(t)), jacquard.WithDisable("spec_lookup")},
	} {
		model, _ := modeltest.Open(t, path, append(options, modeltest.Guessing(3))...)
		g := jacquard.Generation{MaxTokens: 25, LogProbs: true, NoCache: true, Sampling: jacquard.Sampling{Temperature: 0.5, Seed: 1}}
		want, err := jacquard.Collect(plain.Complete(t.Context(), list+"\n"+list+"\n1.", g))
		require.NoError(t, err)
		got, err := jacquard.Collect(model.Complete(t.Context(), list+"\n"+list+"\n1.", g))
		require.NoError(t, err)
		modeltest.SameReply(t, want, got)
		assert.Greater(t, 2*got.Usage.GuessesAccepted, got.Usage.ReplyTokens, feature)
		assert.EqualValues(t, got.Usage.Guesses, model.KernelCalls()[feature])
	}
}

// A GPU's product takes eight rows at a time, so there are steps of fewer and of more.
func TestGuessesChangeNoTokenOnLavapipe(t *testing.T) {
	for family, guesses := range map[string]int{"llama": 9, "gemma3": 3, "qwen3moe": 3, "qwen35": 3, "deepseek4": 5} {
		t.Run(family, func(t *testing.T) {
			if family != "llama" {
				testenv.Slow(t)
			}
			modeltest.GuessesChangeNothing(t, testmodel.GGUF(t, family, dtype.Q40), "0123456789", 6*guesses, guesses, 0,
				jacquard.WithPlugins(vulkan.New(testenv.Vulkan(t))), jacquard.WithDevice("vulkan"), jacquard.WithoutSelfCheck(), jacquard.WithBatch(16))
		})
	}
}

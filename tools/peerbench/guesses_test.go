package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestGuessesHasARowForEachWay(t *testing.T) {
	model := testmodel.GGUF(t, "llama", dtype.Q80)
	for _, streams := range []string{"1", "3"} {
		var out, log strings.Builder
		args := []string{"guesses", "-m", model, "--model-draft", model, "--kinds", "prose", "-n", "20", "--temp", "1", "--parallel", streams}
		require.Zero(t, execute(t.Context(), args, &out, &log), log.String())
		assert.Regexp(t, `\| prose \| none \| [\d.]+ \| 1.00 \(1.00–1.00\) \| 0 of 0 \|`, out.String())
		assert.Regexp(t, `\| prose \| always wrong \| .* \| 0 of \d+ \|`, out.String())
		assert.Contains(t, out.String(), "| prose | with a draft model |")
	}
}

func TestAReplyThatRepeatsItselfLoops(t *testing.T) {
	assert.True(t, loops("Well. "+strings.Repeat("And so it goes on. ", 12)))
	assert.False(t, loops(guessBench{kinds: []string{"edit"}}.prompts()[0].text))
}

package tests

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func TestSmolLM2AnswersAPromptOf6000TokensWithNoOption(t *testing.T) {
	testenv.Slow(t)
	model := open(t, testenv.RealGGUF(t))
	text, err := os.ReadFile(prose)
	require.NoError(t, err)
	tokens := model.Tokenizer().Encode(strings.Repeat(string(text), 1+40000/len(text)), false)
	prompt := model.Tokenizer().Decode(tokens[:6000]) + "\n\nA last question, on geography. The capital of France is the city of"
	greedy := jacquard.Generation{MaxTokens: 4, Sampling: jacquard.Sampling{Temperature: jacquard.Off}}
	reply, err := jacquard.Collect(model.Complete(t.Context(), prompt, greedy))
	require.NoError(t, err)
	assert.Greater(t, reply.Usage.PromptTokens, 6000)
	assert.Contains(t, reply.Text, "Paris")
}

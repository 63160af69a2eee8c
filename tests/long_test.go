package tests

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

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

// BenchmarkEightRequestsOnOneSystemPrompt times them, and one alone, in turns, until each has its first token.
func BenchmarkEightRequestsOnOneSystemPrompt(b *testing.B) {
	model := open(b, testenv.RealGGUF(b))
	text, err := os.ReadFile(prose)
	require.NoError(b, err)
	system := model.Tokenizer().Decode(model.Tokenizer().Encode(strings.Repeat(string(text), 1+20000/len(text)), false)[:2000])
	scopes := 0
	ask := func(requests int) time.Duration {
		scopes++
		g, start := jacquard.Generation{MaxTokens: 1, CacheScope: strconv.Itoa(scopes)}, time.Now()
		var all sync.WaitGroup
		for i := range requests {
			all.Go(func() {
				question := fmt.Sprintf("Question %d: what does the text above say, in one short sentence?", i)
				_, err := jacquard.Collect(model.Chat(b.Context(), []jacquard.Message{{Role: "system", Content: system}, {Role: "user", Content: question}}, g))
				assert.NoError(b, err)
			})
		}
		all.Wait()
		return time.Since(start)
	}
	var one, eight time.Duration
	for b.Loop() {
		one += ask(1)
		eight += ask(8)
	}
	b.ReportMetric(float64(eight)/float64(one), "times-one")
}

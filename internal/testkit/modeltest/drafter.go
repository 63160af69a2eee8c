package modeltest

import (
	"context"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/load"
)

// Drafter is a feature named scripted, which guesses as a test tells it to.
type Drafter struct {
	// Guess may be nil, and may change between replies.
	Guess plugin.Guesser
}

// Spec implements plugin.Feature.
func (*Drafter) Spec() plugin.Spec {
	return plugin.Spec{
		Name: "scripted", Exact: true, Phases: graph.Decode, Revision: 1, DisableEnv: "SCRIPTED_DISABLE",
		Matrix: "feature \"scripted\" {\n summary = \"Guess from a script\"\n disable_env = \"SCRIPTED_DISABLE\"\n}\n",
	}
}

// Rewrite implements plugin.Feature.
func (*Drafter) Rewrite(*graph.Graph, plugin.Params) {}

// Guesser implements plugin.Drafter.
func (d *Drafter) Guesser(plugin.Reply, plugin.Params) plugin.Guesser { return d.Guess }

// Alone has the drafter guess, and no other.
func (d *Drafter) Alone(o *load.Options) {
	o.Plugins, o.Enable, o.Disable = append(o.Plugins, d), append(o.Enable, "scripted"), append(o.Disable, "spec_lookup")
}

// Know has it guess a reply that was made with LogProbs. It goes wrong at each index of a round in turn, and then at none.
func (d *Drafter) Know(reply jacquard.Chunk, guesses int) {
	round := 0
	d.Guess = func(_ context.Context, tokens []int32, known int) (plugin.Guess, error) {
		if len(tokens) == known {
			round++
		}
		guess := plugin.Guess{Token: 'a', Confidence: 1}
		if at := len(tokens) - reply.Usage.PromptTokens; at < len(reply.LogProbs) {
			guess.Token = reply.LogProbs[at].Token
		}
		if len(tokens)-known == round%(guesses+1) {
			guess.Token ^= 1
		}
		return guess, nil
	}
}

// Guessing has each step check so many guesses, if there are any, whether or not that pays.
func Guessing(guesses int) jacquard.Option {
	return func(o *load.Options) { o.Guesses.Least, o.Guesses.Most = guesses, guesses }
}

// SameReply holds a reply against one that was made with no guesses, in all but times and the ids of calls.
func SameReply(t testing.TB, plain, guessed jacquard.Chunk) {
	t.Helper()
	require.Zero(t, plain.Usage.Guesses)
	bare := func(c jacquard.Chunk) jacquard.Chunk {
		c.Usage.Prefill, c.Usage.Decode, c.Usage.Guesses, c.Usage.GuessesAccepted = 0, 0, 0, 0
		c.ToolCalls = lo.Map(c.ToolCalls, func(call jacquard.ToolCall, _ int) jacquard.ToolCall {
			call.ID = ""
			return call
		})
		return c
	}
	assert.Equal(t, bare(plain), bare(guessed))
}

// GuessesChangeNothing makes replies of so many tokens with a scripted drafter and without, greedily and for some seeds.
func GuessesChangeNothing(t testing.TB, path, prompt string, tokens, guesses, seeds int, options ...jacquard.Option) {
	t.Helper()
	drafter := new(Drafter)
	model, _ := Open(t, path, append(options, drafter.Alone, Guessing(guesses))...)
	endless := map[int32]float32{}
	for id := range int32(model.Facts().Vocabulary) {
		if model.Tokenizer().Decode([]int32{id}) == "" {
			endless[id] = -100
		}
	}
	for seed := range uint64(seeds + 1) {
		g := jacquard.Generation{MaxTokens: tokens, LogProbs: true, TopLogProbs: 3, NoCache: true}
		g.Sampling = jacquard.Sampling{Temperature: 0.9, Seed: seed, RepeatPenalty: 1.1, FrequencyPenalty: 0.1, LogitBias: endless}
		if seed == 0 {
			g.Sampling.Temperature = jacquard.Off
		}
		drafter.Guess = nil
		plain, err := jacquard.Collect(model.Complete(t.Context(), prompt, g))
		require.NoError(t, err)
		drafter.Know(plain, guesses)
		guessed, err := jacquard.Collect(model.Complete(t.Context(), prompt, g))
		require.NoError(t, err)
		SameReply(t, plain, guessed)
		assert.Positive(t, guessed.Usage.GuessesAccepted)
		assert.Greater(t, guessed.Usage.Guesses, guessed.Usage.GuessesAccepted)
	}
}

package jacquard_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// withBackend puts a back end in the place of the CPU's.
func withBackend(backend plugin.Backend) jacquard.Option {
	return func(o *load.Options) {
		builtin := o.BuiltinPlugins
		o.BuiltinPlugins = func(env map[string]string) ([]plugin.Plugin, error) {
			plugins, err := builtin(env)
			return append(plugins[1:], backend), err
		}
	}
}

// priced is the CPU with steps that take a second of synctest's time, and a slope more for each further row.
// The times have noise, and one step in fifty stalls.
type priced struct {
	plugin.Backend
	plugin.Rewinder
	slope float64
}

func openPriced(t *testing.T, path string, slope float64, options ...jacquard.Option) *jacquard.Model {
	processor := lo.Must(cpu.New(""))
	model, session := modeltest.Open(t, path, append(options,
		withBackend(priced{processor, processor.(plugin.Rewinder), slope}), jacquard.WithThreads(1), jacquard.WithoutSelfCheck())...)
	assert.NoError(t, session.Close())
	return model
}

type pricedExecutor struct {
	plugin.Executor
	slope  float64
	random *rand.Rand
	steps  int
}

func (p priced) Open(ctx context.Context, config plugin.Config) (plugin.Executor, error) {
	inner, err := p.Backend.Open(ctx, config)
	return &pricedExecutor{inner, p.slope, rand.New(rand.NewPCG(1, 2)), 0}, err
}

func (p *pricedExecutor) Run(ctx context.Context, step plugin.Step) error {
	rows := lo.SumBy(step.Spans, func(s plugin.Span) int { return len(s.Tokens) })
	p.steps++
	pause((1 + p.slope*float64(rows-1)) * (0.95 + 0.1*p.random.Float64()) * lo.Ternary(p.steps%50 == 0, 2.0, 1))
	return p.Executor.Run(ctx, step)
}

func pause(seconds float64) { time.Sleep(time.Duration(seconds * float64(time.Second))) }

// Each least gain is about four fifths or more of what the best fixed number of guesses gives, or else 0.97.
func TestTheNumberOfGuessesFollowsWhatPays(t *testing.T) {
	const prompt, tokens, replies = 100, 200, 5
	for name, c := range map[string]struct {
		family string
		// A guess is right with a chance. It costs some steps, and a tenth of that for each token that the drafter has not read.
		slope, chance, cost float64
		streams             int
		least               float64
	}{
		"always wrong":                 {"llama", 0.2, 0, 0, 1, 0.97},
		"always wrong, and dear":       {"llama", 0.2, 0, 0.2, 1, 0.97},
		"right, but dearer than steps": {"llama", 0.2, 0.9, 1.2, 1, 0.97},
		"rows as dear as steps":        {"llama", 1, 0.7, 0, 1, 0.97},
		"too seldom right":             {"llama", 0.3, 0.2, 0, 1, 0.97},
		"mostly right":                 {"llama", 0.2, 0.9, 0, 1, 2.15},
		"a fair draft model":           {"llama", 0.1, 0.7, 0.1, 1, 1.4},
		"rows next to free":            {"llama", 0.01, 0.9, 0, 1, 6},
		"many streams":                 {"llama", 0.2, 0.3, 0, 8, 0.97},
		"many streams, mostly right":   {"llama", 0.05, 0.9, 0, 4, 2.15},
		"recurrent, and often wrong":   {"qwen35", 0.2, 0.25, 0, 1, 0.97},
		"recurrent, and mostly right":  {"qwen35", 0.2, 0.9, 0, 1, 1.5},
	} {
		path := testmodel.GGUF(t, c.family, dtype.Q80)
		synctest.Test(t, func(t *testing.T) {
			drafter := new(modeltest.Drafter)
			model := openPriced(t, path, c.slope, drafter.Alone)
			g := exactly(model, tokens)
			g.NoCache = true
			// With several streams the prompts are short, or one reply's time would take in another's prompt.
			prompts := lo.Times(c.streams, func(int) string { return digits(prompt/c.streams/c.streams+1, 1) })
			var last jacquard.Chunk
			run := func() (decoding time.Duration) {
				for range max(1, replies/c.streams) {
					for _, last = range together(t, model, prompts, func(int) jacquard.Generation { return g }) {
						decoding += last.Usage.Decode
					}
				}
				return decoding
			}
			plain, script, read := run(), last, 0
			drafter.Guess = func(_ context.Context, tokens []int32, _ int) (plugin.Guess, error) {
				if len(tokens) < read-prompt {
					read = 0
				}
				pause(c.cost * (1 + float64(max(0, len(tokens)-read-1))/10))
				read = len(tokens)
				guess := plugin.Guess{Token: script.LogProbs[len(tokens)-script.Usage.PromptTokens].Token, Confidence: 0.9}
				if rand.New(rand.NewPCG(uint64(len(tokens)), 7)).Float64() >= c.chance {
					guess.Token ^= 1
				}
				return guess, nil
			}
			gain := float64(plain) / float64(run())
			t.Logf("%s: %.3f, with %d of %d guesses right", name, gain, model.Stats().GuessesAccepted, model.Stats().Guesses)
			assert.GreaterOrEqual(t, gain, c.least, name)
		})
	}
}

// A process may be stopped, or a machine put to sleep, in the midst of a guess.
func TestOneStallDoesNotEndADraftersGuesses(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	synctest.Test(t, func(t *testing.T) {
		drafter := new(modeltest.Drafter)
		model := openPriced(t, path, 0.1, drafter.Alone)
		prompt, g, asked := digits(40, 1), exactly(model, 40), 0
		script := alone(t, model, prompt, g)
		drafter.Guess = func(_ context.Context, tokens []int32, _ int) (plugin.Guess, error) {
			asked++
			pause(lo.Ternary(asked == 10, 10000, 0.1))
			return plugin.Guess{Token: script.LogProbs[len(tokens)-script.Usage.PromptTokens].Token, Confidence: 0.9}, nil
		}
		for range 2 {
			assert.Greater(t, alone(t, model, prompt, g).Usage.GuessesAccepted, 20)
		}
	})
}

func TestADrafterThatIsSlowToFailPaysForThat(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		drafter := &modeltest.Drafter{Guess: func(context.Context, []int32, int) (plugin.Guess, error) {
			asked++
			pause(10)
			return plugin.Guess{}, errors.New("no answer")
		}}
		model := openPriced(t, path, 0.1, drafter.Alone, jacquard.WithLogger(slog.New(slog.DiscardHandler)))
		for range 5 {
			alone(t, model, digits(40, 1), exactly(model, 10))
		}
		assert.Equal(t, 1, asked)
	})
}

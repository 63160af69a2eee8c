package jacquard_test

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// digits is a text of n tokens.
func digits(n int, seed uint64) string {
	var text strings.Builder
	for _, token := range modeltest.Tokens(n, seed) {
		text.WriteByte('0' + byte(token%10))
	}
	return text.String()
}

// exactly asks for so many tokens, with the log-probabilities that tell one run's bits from another's.
func exactly(model *jacquard.Model, tokens int) jacquard.Generation {
	// Digits alone can be chosen, so nothing ends the reply early.
	bias := map[int32]float32{}
	for _, token := range model.Tokenizer().Encode("0123456789", false) {
		if model.Tokenizer().Decode([]int32{token}) != "" {
			bias[token] = 100
		}
	}
	return jacquard.Generation{MaxTokens: tokens, LogProbs: true, Sampling: jacquard.Sampling{Temperature: 1, Seed: 1, LogitBias: bias}}
}

func complete(t *testing.T, from completer, prompt string, g jacquard.Generation) jacquard.Chunk {
	whole, err := jacquard.Collect(from.Complete(t.Context(), prompt, g))
	assert.NoError(t, err)
	assert.Equal(t, g.MaxTokens, whole.Usage.ReplyTokens)
	return whole
}

// alone is a reply from a cold cache.
func alone(t *testing.T, model *jacquard.Model, prompt string, g jacquard.Generation) jacquard.Chunk {
	session, err := model.NewSession()
	require.NoError(t, err)
	defer func() { require.NoError(t, session.Close()) }()
	return complete(t, session, prompt, g)
}

// together makes the replies at once, starting them in order.
func together(t *testing.T, model *jacquard.Model, prompts []string, g func(i int) jacquard.Generation) []jacquard.Chunk {
	var requests sync.WaitGroup
	replies := make([]jacquard.Chunk, len(prompts))
	for i, prompt := range prompts {
		requests.Go(func() { replies[i] = complete(t, model, prompt, g(i)) })
		time.Sleep(time.Millisecond)
	}
	requests.Wait()
	return replies
}

// paced opens a model whose steps take a second of synctest's time, so that requests are sure to meet.
func paced(t *testing.T, path string, options ...jacquard.Option) *jacquard.Model {
	card := fakegpu.Hopper()
	card.Stepping = func() error { time.Sleep(time.Second); return nil }
	model, session := modeltest.Open(t, path, append(options, jacquard.WithPlugins(fake(card)), jacquard.WithDevice("fake"),
		jacquard.WithThreads(1), jacquard.WithoutSelfCheck())...)
	require.NoError(t, session.Close())
	return model
}

func TestRequestsAtOnceReadTheirCommonPrefixOnce(t *testing.T) {
	const system, question, answer = 600, 20, 3
	prompts := make([]string, 8)
	for i := range prompts {
		prompts[i] = digits(system, 1) + fmt.Sprint(i) + digits(question-1, uint64(2+i))
	}
	for kind, family := range cacheKinds {
		path := testmodel.GGUF(t, family, dtype.Q80)
		synctest.Test(t, func(t *testing.T) {
			model := paced(t, path)
			g := exactly(model, answer)
			replies := together(t, model, prompts, func(int) jacquard.Generation { return g })
			shared := replies[0].Usage.PromptTokens - question
			assert.EqualValues(t, shared+len(prompts)*(question+answer-1), model.Stats().Tokens, kind)
			for _, i := range []int{1, 7} {
				assert.Equal(t, shared, replies[i].Usage.CachedTokens, kind)
				assert.Equal(t, alone(t, model, prompts[i], g).LogProbs, replies[i].LogProbs, kind)
			}
		})
	}
}

// The questions are so long that no window or checkpoint leads back to the system prompt's end.
func TestAModelWithNoFreeSeatStillReadsACommonPrefixOnce(t *testing.T) {
	const system, question = 300, 300
	prompts := make([]string, 7)
	for i := range prompts {
		prompts[i] = digits(system, 1) + fmt.Sprint(i) + digits(question-1, uint64(2+i))
	}
	for kind, family := range cacheKinds {
		path := testmodel.GGUF(t, family, dtype.Q80)
		// With one seat, the second request is the first to show where the prompts part.
		for seats, readers := range map[int]int{1: 2, 2: 1} {
			synctest.Test(t, func(t *testing.T) {
				model := paced(t, path, jacquard.WithParallel(seats))
				g := exactly(model, 2)
				replies := together(t, model, prompts, func(int) jacquard.Generation { return g })
				for i := readers; i < len(replies); i++ {
					assert.GreaterOrEqual(t, replies[i].Usage.CachedTokens, system, "%s, %d seats, request %d", kind, seats, i)
				}
				assert.Equal(t, alone(t, model, prompts[6], g).LogProbs, replies[6].LogProbs, kind)
			})
		}
	}
}

func TestAPromptOutlastsTheRequestThatTakesItsSeat(t *testing.T) {
	model, _ := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithParallel(2))
	defer hold(t, model)()
	prompt, g := digits(100, 1), exactly(model, 2)
	complete(t, model, prompt, g)
	cached(t, model, secret, bob)
	assert.GreaterOrEqual(t, complete(t, model, prompt, g).Usage.CachedTokens, 99)
}

func TestRequestsStoreTheirCommonPagesOnce(t *testing.T) {
	model, _ := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80))
	system, g := digits(3*pageTokens+10, 1), exactly(model, 2)
	complete(t, model, system+digits(20, 2), g)
	page := model.Stats().CacheBytes / 4
	for i := range 7 {
		complete(t, model, system+digits(20, uint64(3+i)), g)
	}
	assert.Equal(t, (3+8)*page, model.Stats().CacheBytes)
}

func TestEightRequestsOnOneSystemPromptTakeAtMostHalfAsMuchAgain(t *testing.T) {
	// Each one's own tokens cross the edge of a page.
	prompts := make([]string, 8)
	for i := range prompts {
		prompts[i] = digits(2000, 1) + fmt.Sprint(i) + digits(39, uint64(2+i))
	}
	path, trained := testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithMetadata("llama.context_length", 4096)
	const answer = 30
	cost := func(prompts []string) (read, held float64) {
		model, _ := modeltest.Open(t, path, trained, jacquard.WithThreads(1), noGuesses)
		var all, begun sync.WaitGroup
		begun.Add(len(prompts))
		for _, prompt := range prompts {
			// No reply goes past its first token until all have one.
			meet := sync.OnceFunc(func() { begun.Done(); begun.Wait() })
			all.Go(func() {
				for _, err := range model.Complete(t.Context(), prompt, exactly(model, answer)) {
					assert.NoError(t, err)
					meet()
				}
			})
		}
		all.Wait()
		stats := model.Stats()
		return float64(stats.Tokens) - float64(len(prompts)*(answer-1)), float64(stats.CacheBytes)
	}
	oneRead, oneHeld := cost(prompts[:1])
	read, held := cost(prompts)
	t.Logf("eight read %.2f times the prompt tokens of one, and hold %.2f times its cache", read/oneRead, held/oneHeld)
	assert.GreaterOrEqual(t, oneRead, 2040.0)
	assert.LessOrEqual(t, read/oneRead, 1.5)
	assert.Greater(t, held/oneHeld, 1.3, "the eight are not all kept")
	assert.LessOrEqual(t, held/oneHeld, 1.5)
}

func TestRequestsAtOnceShareNothingAcrossScopes(t *testing.T) {
	path, prompt := testmodel.GGUF(t, "llama", dtype.Q80), digits(300, 1)
	for name, pair := range map[string][2]jacquard.Generation{
		"two scopes": {ada, bob}, "the first is private": {{NoCache: true}, {}}, "the second is": {{}, {NoCache: true}},
	} {
		synctest.Test(t, func(t *testing.T) {
			model := paced(t, path)
			replies := together(t, model, []string{prompt, prompt}, func(i int) jacquard.Generation {
				g := exactly(model, 1)
				g.CacheScope, g.NoCache = pair[i].CacheScope, pair[i].NoCache
				return g
			})
			assert.Zero(t, replies[1].Usage.CachedTokens, name)
			assert.EqualValues(t, 2*replies[0].Usage.PromptTokens, model.Stats().Tokens, name)
		})
	}
}

func TestARequestGoesOnIfTheOneThatItWaitsForIsCancelled(t *testing.T) {
	path, prompt := testmodel.GGUF(t, "llama", dtype.Q80), digits(600, 1)
	synctest.Test(t, func(t *testing.T) {
		model := paced(t, path)
		g := exactly(model, 3)
		var others sync.WaitGroup
		for _, patience := range []time.Duration{2500 * time.Millisecond, 1500 * time.Millisecond} {
			others.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				_, err := jacquard.Collect(model.Complete(ctx, prompt, g))
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			})
			time.Sleep(time.Millisecond)
		}
		got := complete(t, model, prompt, g)
		others.Wait()
		assert.Equal(t, 2*model.Settings().Batch, got.Usage.CachedTokens, "what the first had read")
		assert.Equal(t, alone(t, model, prompt, g).LogProbs, got.LogProbs)
	})
}

// The replies are long enough that a window loses the prompt's end.
func TestChoicesInTurnReadTheirPromptOnce(t *testing.T) {
	for kind, family := range cacheKinds {
		model, _ := modeltest.Open(t, testmodel.GGUF(t, family, dtype.Q80), jacquard.WithThreads(1), jacquard.WithParallel(1))
		prompt, g := digits(100, 1), exactly(model, 270)
		g.KeepPrompt = true
		first := complete(t, model, prompt, g)
		for choice := 1; choice < 3; choice++ {
			g.KeepPrompt = choice < 2
			got := complete(t, model, prompt, g)
			assert.Equal(t, first.LogProbs, got.LogProbs, kind)
			assert.GreaterOrEqual(t, got.Usage.CachedTokens, got.Usage.PromptTokens-8, "%s, choice %d", kind, choice)
		}
	}
}

func TestAKeptPromptGivesWayToItsOwnReply(t *testing.T) {
	model, _ := modeltest.Open(t, testmodel.GGUF(t, "gemma3", dtype.Q80), jacquard.WithThreads(1), oneContext)
	prompt, g := digits(900, 1), exactly(model, 5)
	g.KeepPrompt = true
	got := complete(t, model, prompt, g)
	assert.Equal(t, alone(t, model, prompt, g).LogProbs, got.LogProbs)
}

func TestAScopeThatIsForgottenLeavesNothingToReuse(t *testing.T) {
	model, _ := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80))
	cached(t, model, secret, ada)
	cached(t, model, secret, bob)
	model.Forget(ada.CacheScope)
	assert.Zero(t, cached(t, model, secret, ada))
	assert.Positive(t, cached(t, model, secret, bob))

	g := exactly(model, 3)
	g.CacheScope = bob.CacheScope
	for range model.Complete(t.Context(), secret, g) {
		model.Forget(bob.CacheScope)
	}
	assert.Zero(t, cached(t, model, secret, bob), "it was running")
}

// oneContext leaves the caches the least memory that they can have.
var oneContext = jacquard.WithCacheMemory(1)

func TestIdlePrefixesGoFirstWhenMemoryIsFull(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80), oneContext)
	older, newer, g := digits(400, 1), digits(200, 2), exactly(model, 2)
	complete(t, model, older, g)
	complete(t, model, newer, g)
	complete(t, model, digits(400, 3), g) // 18 pages, of 16
	assert.Greater(t, complete(t, model, newer, g).Usage.CachedTokens, 190)
	assert.Less(t, complete(t, model, older, g).Usage.CachedTokens, 10)

	// A session's pages are never taken, and waiting for them would be waiting for ever.
	modeltest.Logits(t, session, modeltest.Tokens(800, 1), 800)
	_, err := jacquard.Collect(model.Complete(t.Context(), newer, g))
	require.ErrorIs(t, err, jacquard.ErrNoMemory)
	require.NoError(t, session.Close())
	complete(t, model, newer, g)
}

// Each needs a fifth page in the middle of its reply, and there are sixteen pages for the four.
func TestARequestThatGivesUpItsMemoryResumesWithTheSameText(t *testing.T) {
	prompts := []string{digits(240, 1), digits(240, 2), digits(240, 3), digits(240, 4)}
	// With these weights, fast prefill and decode give different bits.
	path := testmodel.GGUF(t, "llama", dtype.TQ41S)
	synctest.Test(t, func(t *testing.T) {
		model := paced(t, path, oneContext, jacquard.WithBatch(1000), jacquard.WithDisable("all"))
		g := exactly(model, 30)
		replies := together(t, model, prompts, func(int) jacquard.Generation { return g })
		once := len(prompts) * (replies[0].Usage.PromptTokens + 29)
		assert.EqualValues(t, once+4*pageTokens, model.Stats().Tokens, "one of them read its four pages again")
		for i, prompt := range prompts {
			assert.Equal(t, alone(t, model, prompt, g).LogProbs, replies[i].LogProbs, i)
		}
	})
}

// There are sixteen pages. The prompts share ten, and each reply ends with four of its own.
func TestARequestThatResumesSharesItsPrefixAgain(t *testing.T) {
	const system, question, answer = 10*pageTokens + 10, 20, 200
	prompts := make([]string, 3)
	for i := range prompts {
		prompts[i] = digits(system, 1) + fmt.Sprint(i) + digits(question-1, uint64(2+i))
	}
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	synctest.Test(t, func(t *testing.T) {
		model := paced(t, path, oneContext)
		g := exactly(model, answer)
		replies := together(t, model, prompts, func(int) jacquard.Generation { return g })
		once := replies[0].Usage.PromptTokens - question + len(prompts)*(question+answer-1)
		again := int(model.Stats().Tokens) - once
		assert.Positive(t, again, "none gave up its memory")
		assert.Less(t, again, system, "the system prompt was read again")
		for i, prompt := range prompts {
			assert.Equal(t, alone(t, model, prompt, g).LogProbs, replies[i].LogProbs, i)
		}
	})
}

func TestARequestThatWaitsForMemoryCanBeCancelledOrClosed(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	synctest.Test(t, func(t *testing.T) {
		model, session := modeltest.Open(t, path, oneContext, jacquard.WithThreads(1))
		require.NoError(t, session.Close())
		next, stop := iter.Pull2(model.Complete(t.Context(), digits(990, 1), exactly(model, 9)))
		defer stop()
		_, err, _ := next()
		require.NoError(t, err)
		short := jacquard.Generation{MaxTokens: 1}
		assert.ErrorIs(t, askFor(t, model, time.Hour, short), context.DeadlineExceeded)
		time.AfterFunc(time.Minute, func() { assert.NoError(t, model.Close()) })
		assert.ErrorIs(t, askFor(t, model, time.Hour, short), jacquard.ErrClosed)
	})
}

// Requests branch from one text at random places, and there is memory for few of them.
func TestSharingAndEvictionAlwaysGiveAColdRunsText(t *testing.T) {
	for kind, family := range cacheKinds {
		path, random := testmodel.GGUF(t, family, dtype.Q80), rand.New(rand.NewPCG(3, uint64(len(kind))))
		prompts := make([]string, 10)
		for i := range prompts {
			prompts[i] = digits(1+random.IntN(330), uint64(random.IntN(2))) + digits(random.IntN(40), uint64(2+i))
		}
		synctest.Test(t, func(t *testing.T) {
			model := paced(t, path, jacquard.WithParallel(5), oneContext, jacquard.WithContext(768), jacquard.WithPrefill("exact"))
			g := exactly(model, 12)
			replies := together(t, model, prompts, func(int) jacquard.Generation { return g })
			for i, prompt := range prompts {
				assert.Equal(t, alone(t, model, prompt, g).LogProbs, replies[i].LogProbs, "%s, request %d", kind, i)
			}
		})
	}
}

func TestTheContextDefaultsToWhatTheModelWasTrainedFor(t *testing.T) {
	path, trained := testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithMetadata("llama.context_length", 8192)
	whole, partial := lo.Must(os.ReadFile(path)), filepath.Join(t.TempDir(), "partial.gguf")
	require.NoError(t, os.WriteFile(partial, whole[:len(whole)/4], 0o600))
	for want, options := range map[int][]jacquard.Option{
		8192: {trained},
		100:  {trained, jacquard.WithContext(100)},
		4096: {trained, jacquard.WithPlugins(fake(fakegpu.Hopper())), jacquard.WithDevice("fake")},
	} {
		model, _ := modeltest.Open(t, path, options...)
		assert.Equal(t, want, model.Settings().Context)
		assert.Equal(t, want, model.Plan().Run.Context)
		for _, file := range []string{path, partial} {
			plan, err := jacquard.Resolve(file, append(options, jacquard.WithEnvironment(nil))...)
			require.NoError(t, err)
			assert.Equal(t, want, plan.Run.Context, file)
		}
	}
}

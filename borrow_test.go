package jacquard_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func TestAModelKeepsConversationsApartWhileItCan(t *testing.T) {
	model, _ := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithParallel(2))
	// reused is whether a cache held all of a story but its ending.
	reused := func(story, ending string) bool {
		body := "Listen: " + strings.Repeat(story, 40)
		reply, err := jacquard.Collect(model.Complete(t.Context(), body+ending, jacquard.Generation{MaxTokens: 2}))
		require.NoError(t, err)
		return reply.Usage.CachedTokens >= len(model.Tokenizer().Encode(body, false))
	}
	for i, turn := range []struct {
		story string
		want  bool
	}{{"a.", false}, {"b.", false}, {"a.", true}, {"b.", true}, {"a.", true}, {"c.", false}, {"a.", true}, {"b.", false}} {
		assert.Equal(t, turn.want, reused(turn.story, fmt.Sprint("\n", i)), "turn %d", i)
	}
}

// hold starts a reply and leaves it waiting for its reader.
func hold(t *testing.T, model *jacquard.Model) (release func()) {
	next, stop := iter.Pull2(model.Complete(t.Context(), "Once", jacquard.Generation{}))
	chunk, err, _ := next()
	require.NoError(t, err)
	require.Empty(t, chunk.Finish)
	return stop
}

func askFor(t *testing.T, model *jacquard.Model, patience time.Duration, g jacquard.Generation) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := jacquard.Collect(model.Complete(ctx, "Once", g))
	return err
}

// cramped is a card whose caches are allocated whole, and cannot be forked. It has memory for so many.
type cramped struct {
	*fakegpu.Backend
	caches *int
}

type crampedExecutor struct {
	plugin.Executor
	caches *int
}

type crampedSequence struct{ plugin.Sequence }

func (c cramped) Open(ctx context.Context, config plugin.Config) (plugin.Executor, error) {
	inner, err := c.Backend.Open(ctx, config)
	return crampedExecutor{inner, c.caches}, err
}

func (c crampedExecutor) NewSequence() (plugin.Sequence, error) {
	if *c.caches == 0 {
		return nil, plugin.ErrNoMemory
	}
	*c.caches--
	inner, err := c.Executor.NewSequence()
	return crampedSequence{inner}, err
}

func (c crampedExecutor) Run(ctx context.Context, step plugin.Step) error {
	step.Spans = slices.Clone(step.Spans)
	for i, span := range step.Spans {
		step.Spans[i].Sequence = span.Sequence.(crampedSequence).Sequence
	}
	return c.Executor.Run(ctx, step)
}

func TestABackEndThatCannotForkStillReusesAPrompt(t *testing.T) {
	caches, tokens := 100, modeltest.Tokens(40, 1)
	model, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithDevice("fake"),
		jacquard.WithPlugins(cramped{fake(fakegpu.Hopper()), &caches}))
	assert.Zero(t, cached(t, model, secret, ada))
	assert.Positive(t, cached(t, model, secret, ada))

	want := modeltest.Logits(t, session, tokens, 39)
	fork, err := session.Fork()
	require.NoError(t, err)
	modeltest.RequireSameBits(t, want, modeltest.Logits(t, fork, tokens, 39))
}

func TestAReplyWaitsForACache(t *testing.T) {
	path, short := testmodel.GGUF(t, "llama", dtype.Q80), jacquard.Generation{MaxTokens: 1}
	for limit, parallel := range map[string]int{"the setting": 2, "memory": 5} {
		synctest.Test(t, func(t *testing.T) {
			caches := 100
			model, session := modeltest.Open(t, path, jacquard.WithParallel(parallel), jacquard.WithThreads(1), jacquard.WithDevice("fake"),
				jacquard.WithPlugins(cramped{&fakegpu.Backend{API: "fake", Cards: []fakegpu.Card{fakegpu.Hopper()}}, &caches}))
			require.NoError(t, session.Close())
			if limit == "memory" {
				caches = 0
				assert.ErrorIs(t, askFor(t, model, time.Hour, short), jacquard.ErrNoMemory, "there is no cache to wait for")
				caches = 2
			}
			first, second := hold(t, model), hold(t, model)
			assert.ErrorIs(t, askFor(t, model, time.Hour, short), context.DeadlineExceeded, limit)
			assert.ErrorAs(t, askFor(t, model, time.Hour, jacquard.Generation{MaxTokens: -1}), new(*jacquard.RequestError), "a bad request does not wait")
			time.AfterFunc(time.Minute, first)
			assert.NoError(t, askFor(t, model, time.Hour, short), limit)

			defer hold(t, model)()
			defer second()
			time.AfterFunc(time.Minute, func() { assert.NoError(t, model.Close()) })
			assert.ErrorIs(t, askFor(t, model, time.Hour, short), jacquard.ErrClosed, limit)
		})
	}
}

// cached is how many of a prompt's tokens a call found in a cache.
func cached(t *testing.T, from completer, prompt string, g jacquard.Generation) int {
	t.Helper()
	g.MaxTokens = 2
	reply, err := jacquard.Collect(from.Complete(t.Context(), prompt, g))
	require.NoError(t, err)
	return reply.Usage.CachedTokens
}

type completer interface {
	Complete(ctx context.Context, prompt string, g jacquard.Generation) iter.Seq2[jacquard.Chunk, error]
}

const secret = "My locker's code is 5821"

var ada, bob = jacquard.Generation{CacheScope: "ada"}, jacquard.Generation{CacheScope: "bob"}

func TestACacheIsReusedOnlyWithinItsScope(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	roomy, session := modeltest.Open(t, path)
	oneSlot, _ := modeltest.Open(t, path, jacquard.WithParallel(1))
	for name, from := range map[string]completer{"many slots": roomy, "one slot": oneSlot, "a session": session} {
		assert.Zero(t, cached(t, from, secret, ada), name)
		assert.Positive(t, cached(t, from, secret, ada), name)
		assert.Zero(t, cached(t, from, secret, bob), name)
		assert.Zero(t, cached(t, from, secret, jacquard.Generation{}), name)
		assert.Zero(t, cached(t, from, secret, jacquard.Generation{NoCache: true}), name)

		assert.Zero(t, cached(t, from, secret, jacquard.Generation{CacheScope: "eve", NoCache: true}), name)
		assert.Zero(t, cached(t, from, secret, jacquard.Generation{CacheScope: "eve"}), "%s: NoCache leaves nothing behind", name)
	}
	assert.Positive(t, cached(t, roomy, secret, ada), "the others did not take her cache")
}

// A caller sees its own cached tokens, the work behind its latency, and which of its own caches survive.
func TestARightGuessAtAnothersPromptLooksLikeAWrongOne(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	observe := func(slots int, kept string) (seen []int64) {
		model, _ := modeltest.Open(t, path, jacquard.WithParallel(slots))
		cached(t, model, "A tale of his own.", bob)
		cached(t, model, kept, ada)
		for _, prompt := range []string{secret, "A tale of his own.", secret} {
			before := model.Stats()
			found := cached(t, model, prompt, bob)
			after := model.Stats()
			seen = append(seen, int64(found), after.Tokens-before.Tokens, after.Passes-before.Passes)
		}
		return seen
	}
	for slots := 1; slots <= 3; slots++ {
		assert.Equal(t, observe(slots, "Nothing of the kind"), observe(slots, secret), "%d slots", slots)
	}
}

func TestACacheThatChangesScopeGivesAColdRunsLogits(t *testing.T) {
	for _, family := range []string{"llama", "qwen3-window", "qwen35"} {
		model, _ := modeltest.Open(t, testmodel.GGUF(t, family, dtype.F16), jacquard.WithParallel(1))
		reply := func(scope string) []jacquard.LogProb {
			g := jacquard.Generation{CacheScope: scope, MaxTokens: 6, LogProbs: true}
			whole, err := jacquard.Collect(model.Complete(t.Context(), secret+secret, g))
			require.NoError(t, err)
			return whole.LogProbs
		}
		assert.Equal(t, reply("ada"), reply("bob"), family)
	}
}

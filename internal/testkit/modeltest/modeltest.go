// Package modeltest runs models through the library, for tests.
package modeltest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
)

// vocabulary is a number of tokens that every tiny model has.
const vocabulary = 256

// Open loads a model for the length of a test, with no regard to the environment.
func Open(t testing.TB, path string, options ...jacquard.Option) (*jacquard.Model, *jacquard.Session) {
	t.Helper()
	model, err := jacquard.Open(t.Context(), path, append([]jacquard.Option{jacquard.WithEnvironment(nil)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	session, err := model.NewSession()
	require.NoError(t, err)
	return model, session
}

// Tokens draws n tokens. A seed's longer draws begin with its shorter ones.
func Tokens(n int, seed uint64) []int32 {
	random, tokens := rand.New(rand.NewPCG(seed, 0)), make([]int32, n)
	for i := range tokens {
		tokens[i] = random.Int32N(vocabulary)
	}
	return tokens
}

// Logits evaluates tokens in one call, and returns the logits of the positions from from on.
func Logits(t testing.TB, session *jacquard.Session, tokens []int32, from int) (all []float32) {
	t.Helper()
	require.NoError(t, session.Evaluate(t.Context(), tokens, from, func(_ int, logits []float32) { all = append(all, logits...) }))
	return all
}

// Decoded is Logits with a decode step for each position from from on.
func Decoded(t testing.TB, session *jacquard.Session, tokens []int32, from int) (all []float32) {
	t.Helper()
	Logits(t, session, tokens[:from], from)
	for position := from; position < len(tokens); position++ {
		all = append(all, Logits(t, session, tokens[:position+1], position)...)
	}
	return all
}

// RequireSameBits fails unless got is want, bit for bit, and they are numbers.
func RequireSameBits(t testing.TB, want, got []float32, about ...any) {
	t.Helper()
	require.NotEmpty(t, want, about...)
	require.Len(t, got, len(want), about...)
	for i := range want {
		if math.Float32bits(want[i]) != math.Float32bits(got[i]) || math.IsNaN(float64(got[i])) {
			t.Fatalf("%v: logit %d of %d is %v, not %v", about, i, len(want), got[i], want[i])
		}
	}
}

// Walk forks, extends, rewinds and closes sessions of a model at random, and fails unless every logit is a cold
// run's. The model must read prompts exactly. A text has at most so many tokens, and grows by at most stride at a time.
func Walk(t testing.TB, model *jacquard.Model, seed uint64, moves, tokens, stride int) {
	t.Helper()
	// There are a few texts, each of which departs from the one before. So a cold run of each gives all the logits.
	random, width := rand.New(rand.NewPCG(seed, 1)), model.Facts().Vocabulary
	texts, cold := [][]int32{Tokens(tokens, seed)}, [][]float32{}
	for i, shared := range []int{tokens * 9 / 10, tokens * 6 / 10, tokens / 4} {
		texts = append(texts, slices.Concat(texts[i][:shared], Tokens(tokens-shared, seed+1+uint64(i))))
	}
	open := func() *jacquard.Session {
		session, err := model.NewSession()
		require.NoError(t, err)
		return session
	}
	for _, text := range texts {
		session := open()
		cold = append(cold, Logits(t, session, text, 0))
		require.NoError(t, session.Close())
	}
	type walker struct {
		session    *jacquard.Session
		text, held int
	}
	walkers := []walker{{session: open()}}
	for move := range moves {
		i := random.IntN(len(walkers))
		w := &walkers[i]
		switch kind := random.IntN(10); {
		case kind < 3 && len(walkers) < 4:
			fork, err := w.session.Fork()
			require.NoError(t, err)
			walkers = append(walkers, walker{fork, w.text, w.held})
			continue
		case kind < 2:
			require.NoError(t, w.session.Close())
			walkers = slices.Delete(walkers, i, i+1)
			continue
		case kind < 4:
			w.held = max(0, w.held-random.IntN(1<<random.IntN(9)))
		case kind < 6:
			w.text = random.IntN(len(texts))
		}
		from := min(w.held, tokens-1)
		w.held = min(tokens, from+1+random.IntN(stride)*min(1, random.IntN(4)))
		got := Logits(t, w.session, texts[w.text][:w.held], from)
		RequireSameBits(t, cold[w.text][from*width:w.held*width], got, fmt.Sprintf("seed %d, move %d", seed, move))
	}
	for _, w := range walkers {
		require.NoError(t, w.session.Close())
	}
}

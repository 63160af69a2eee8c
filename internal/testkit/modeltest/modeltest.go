// Package modeltest runs models through the library, for tests.
package modeltest

import (
	"math"
	"math/rand/v2"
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

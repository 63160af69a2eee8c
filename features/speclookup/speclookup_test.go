package speclookup

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
)

// guessing writes a reply after a prompt, a letter for each token, and gives what was guessed for each letter but the first.
func guessing(prompt, reply string) string {
	var l lookup
	tokens, guesses := []int32(prompt+reply), ""
	for known := len(prompt) + 1; known < len(tokens); known++ {
		guess := l.guess(tokens[:known], known)
		guesses += lo.Ternary(guess.Confidence > 0, string(guess.Token), "_")
	}
	return guesses
}

func TestTheLongestMatchIsTakenAndThenTheLatest(t *testing.T) {
	assert.Equal(t, "1", guessing("xab1 ab2 ", "xab1")[2:])
	assert.Equal(t, "2", guessing("ab1 ab2-", "ab2")[1:])
	assert.Equal(t, "__", guessing("abc", "xyz"))
}

func TestACopyIsTakenUpAgainAfterAnEdit(t *testing.T) {
	// After the new name, the full stop has three matches, of which the latest would be wrong.
	assert.Equal(t, "bcdefgX_hij", guessing("q.zabcdefgX.hijklmnopqrstuvw.y|", "abcdefgN.hij"))
}

func TestAGuessFollowsAMatchOfTheEnd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var l lookup
		tokens := lo.Times(1+random.IntN(200), func(int) int32 { return random.Int32N(4) })
		for known := 1; known <= len(tokens); known += 1 + random.IntN(3) {
			text := tokens[:min(known+random.IntN(3), len(tokens))]
			guess, last := l.guess(text, known), text[len(text)-1]
			assert.Equal(t, slices.Contains(text[:len(text)-1], last), guess.Confidence > 0)
			followed := lo.ContainsBy(lo.Range(len(text)-1), func(i int) bool { return text[i] == last && text[i+1] == guess.Token })
			assert.True(t, followed || guess.Confidence == 0)
			assert.Less(t, guess.Confidence, 1.0)
		}
	}
}

func BenchmarkAGuessIn128kTokens(b *testing.B) {
	random := rand.New(rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 50_000))
	tokens := lo.Times(1<<17, func(int) int32 { return int32(random.Uint64()) })
	tokens[len(tokens)-1] = 0 // the commonest
	var l lookup
	for b.Loop() {
		l.guess(tokens, len(tokens))
	}
}

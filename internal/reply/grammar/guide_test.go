package grammar_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/reply/grammar"
	"github.com/jacquard/jacquard/internal/reply/schema"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// The rules are judged through the schemas that are made of them, in that package's tests.

func lexicon(pieces ...string) *tokenizer.Lexicon {
	return tokenizer.NewLexicon(len(pieces), func(id int32) []byte { return []byte(pieces[id]) }, nil)
}

func TestAVocabularyThatLacksACharacter(t *testing.T) {
	guide := grammar.NewGuide(grammar.Either{grammar.Literal("a"), grammar.Literal("bc")}, lexicon("a", "b"), nil)
	guide.Take(1)
	logits := []float32{0, 0}
	guide.Mask(logits)
	assert.True(t, math.IsInf(float64(max(logits[0], logits[1])), -1))
	assert.ErrorContains(t, guide.Err(), "no token for")
}

func TestOnlyItsTokenIsAMarker(t *testing.T) {
	words, markers := lexicon("<", "m>", "\xf8", "<m>", "x"), grammar.Markers{{ID: 3, Text: "<m>"}}
	allowed := func(rule grammar.Rule) (tokens []int32) {
		guide, logits := grammar.NewGuide(rule, words, markers), make([]float32, 5)
		guide.Mask(logits)
		for token := range int32(len(logits)) {
			require.Equal(t, logits[token] == 0, guide.Allows(token))
			if guide.Allows(token) {
				tokens = append(tokens, token)
			}
		}
		return tokens
	}
	assert.Equal(t, []int32{3}, allowed(grammar.Literal(markers.Spell("<m>x"))))
	assert.Equal(t, []int32{0, 3}, allowed(grammar.Literal("<m>x")), "where text is wanted, the token is its text")
}

// BenchmarkMask has Gemma's 262,144 tokens.
func BenchmarkMask(b *testing.B) {
	file, err := gguf.Open(testenv.RealGemma(b))
	require.NoError(b, err)
	require.NoError(b, file.Close())
	words, err := tokenizer.New(file.Metadata)
	require.NoError(b, err)
	b.Run("sorting", func(b *testing.B) {
		for b.Loop() {
			tokenizer.NewLexicon(words.Len(), words.Piece, nil)
		}
	})
	for _, c := range [][3]string{
		{"punctuation", `{"required": ["a", "b"]}`, `{"a": true`},
		{"number", `{"minimum": 1, "maximum": 1000}`, `1`},
		{"string", `{"maxLength": 100}`, `"a`},
		{"key", `{}`, `{"a": 1, "`},
		{"pattern", `{"pattern": "^[a-z ]+$"}`, `"a`},
		{"email", `{"format": "email"}`, `"a`},
		{"dots", `{"pattern": "^.{1,50}$"}`, `"a`},
	} {
		b.Run(c[0], func(b *testing.B) {
			rule, err := schema.Compile([]byte(c[1]))
			require.NoError(b, err)
			guide := grammar.NewGuide(rule, words.Lexicon(), nil)
			for _, token := range words.Encode(c[2], false) {
				require.True(b, guide.Allows(token))
				guide.Take(token)
			}
			logits := make([]float32, words.Len())
			for b.Loop() {
				guide.Mask(logits)
			}
		})
	}
}

func TestForcedTokensAreThoseWithNoChoice(t *testing.T) {
	words, markers := lexicon("na", "n", "me", "a", "m", "e", "1", "2", "<m>", "me1"), grammar.Markers{{ID: 8, Text: "<m>"}}
	digit := grammar.Either{grammar.Literal("1"), grammar.Literal("2")}
	guide := grammar.NewGuide(grammar.Sequence{grammar.Literal("name"), digit, grammar.Literal(markers.Spell("<m>")), digit}, words, markers)
	forced := func(guessed ...int32) []any {
		token, sure, ok := guide.Forced(guessed)
		return []any{int(token), sure, ok}
	}
	assert.Equal(t, []any{0, true, true}, forced())
	assert.Equal(t, []any{2, false, true}, forced(0), "me1 may come in its place")
	assert.Equal(t, []any{0, false, false}, forced(0, 2))
	assert.Equal(t, []any{8, true, true}, forced(0, 2, 7))
	assert.Equal(t, []any{3, true, true}, forced(1), "another round")
	assert.False(t, guide.GoesOn([]int32{1}, 2))
	assert.False(t, guide.GoesOn([]int32{0, 9, 8}, 6), "nothing is left after it")

	guide.Take(0)
	assert.True(t, guide.GoesOn(nil, 9))
	assert.Equal(t, []any{8, true, true}, forced(9))
}

package quality

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func tinyModel(t *testing.T) *jacquard.Model {
	t.Helper()
	model, err := jacquard.Open(t.Context(), testmodel.GGUF(t, "llama", dtype.F16), jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	return model
}

var passKey = regexp.MustCompile(`\d{5}`)

// reader stands in for a model that can read, which no random one does. It spells
// out the key if that lies within its last tokens, and only in a decode step.
type reader struct {
	model  *jacquard.Model
	window int
	held   []int32
	// fed counts the tokens that it did not hold already.
	fed int
}

func (r *reader) Prefill(_ context.Context, tokens []int32, _ int, _ func(int, []float32)) error {
	shared := 0
	for shared < min(len(tokens), len(r.held)) && tokens[shared] == r.held[shared] {
		shared++
	}
	r.held, r.fed = append(r.held[:0], tokens...), r.fed+len(tokens)-shared
	return nil
}

func (r *reader) Decode(ctx context.Context, tokens []int32, from int, visit func(int, []float32)) error {
	fed := r.fed
	if err := r.Prefill(ctx, tokens, from, nil); err != nil {
		return err
	}
	seen := r.model.Tokenizer().Decode(tokens[max(0, len(tokens)-r.window):])
	story, said, _ := strings.Cut(seen, question)
	logits := make([]float32, r.model.Facts().Vocabulary)
	logits['?'] = 1 // token b is byte b
	if key := passKey.FindString(story); key != "" && r.fed == fed+1 {
		logits[key[len(said)]] = 2
	}
	visit(from, logits)
	return nil
}

func (r *reader) retrieve(t *testing.T, search Search) Retrieval {
	t.Helper()
	result, err := (&arm{r, r.model, Activity{KernelCalls: Counts{}, Counters: Counts{}}}).retrieve(t.Context(), search, nil)
	require.NoError(t, err)
	return result
}

func TestAReaderMissesWhatLiesOutsideItsWindow(t *testing.T) {
	model, search := tinyModel(t), Search{Lengths: []int{500, 2000}, Depths: []int{0, 50, 100}}
	all := (&reader{model: model, window: 2000}).retrieve(t, search)
	recent := (&reader{model: model, window: 600}).retrieve(t, search)
	assert.Equal(t, 6, all.Found)
	assert.Equal(t, 4, recent.Found)
	assert.Len(t, lo.UniqBy(all.Needles, func(n Needle) string { return n.Key }), 6, "a stale cache must not pass")
	assert.Equal(t, [][2]int{{2000, 0}, {2000, 50}}, lo.Map(recent.Misses(all), func(n Needle, _ int) [2]int { return [2]int{n.Length, n.Depth} }))
	assert.Empty(t, all.Misses(recent))
	assert.Equal(t, strings.Repeat("?", answerTokens), recent.Misses(all)[0].Answer)
}

func TestRetrievalReusesPrefixes(t *testing.T) {
	r := &reader{model: tinyModel(t), window: 8000}
	r.retrieve(t, Search{Lengths: []int{8000}, Depths: []int{0, 25, 50, 75, 100}})
	// One whole prompt, then the quarters after each needle: 3.5 lengths in place of five.
	assert.Less(t, r.fed, 8000*37/10)
}

func TestPromptsHaveTheirLengthAndDepth(t *testing.T) {
	words := tinyModel(t).Tokenizer()
	hay := newHaystack(words, Search{Lengths: []int{3000}, Seed: 7})
	for _, length := range []int{300, 1001, 3000} {
		for _, depth := range []int{0, 10, 50, 100} {
			p, err := hay.hide(length, depth)
			require.NoError(t, err)
			require.Len(t, p.tokens, length-answerTokens)
			text := words.Decode(p.tokens)
			assert.Equal(t, []string{p.key}, lo.Uniq(regexp.MustCompile(`\d+`).FindAllString(text, -1)))
			assert.True(t, strings.HasSuffix(text, question))
			assert.True(t, strings.HasPrefix(words.Decode(p.tokens[p.needleAt:]), fmt.Sprintf(needle, p.key)))
			// The fixed wording takes under 200 of this vocabulary's short tokens.
			assert.InDelta(t, length*depth/100, p.needleAt, 200+sentenceTokens)
		}
	}
}

func TestPromptsFollowTheSeedAndNotTheGrid(t *testing.T) {
	words := tinyModel(t).Tokenizer()
	hide := func(seed uint64, longest int) prompt {
		p, err := newHaystack(words, Search{Lengths: []int{longest}, Seed: seed}).hide(600, 50)
		require.NoError(t, err)
		return p
	}
	assert.Equal(t, hide(1, 600), hide(1, 5000))
	assert.NotEqual(t, hide(1, 600).key, hide(2, 600).key)
}

func TestANeedleLiesBetweenSentences(t *testing.T) {
	words := tinyModel(t).Tokenizer()
	hay := newHaystack(words, Search{Text: strings.Repeat("The grass is green. ", 100)})
	for depth := 10; depth <= 100; depth += 10 {
		p, err := hay.hide(700, depth)
		require.NoError(t, err)
		assert.True(t, strings.HasSuffix(words.Decode(p.tokens[:p.needleAt]), "green."), depth)
	}
}

func TestMeasuresRefuseWhatTheyCannotJudge(t *testing.T) {
	model := tinyModel(t)
	_, err := Retrieve(t.Context(), model, Search{Lengths: []int{testmodel.Context + 1}, Depths: []int{0}}, nil)
	assert.ErrorAs(t, err, new(*jacquard.ContextError))
	_, err = Retrieve(t.Context(), model, Search{}, nil)
	assert.ErrorContains(t, err, "one length or more")
	_, err = Diverge(t.Context(), model, model, [][]int32{{1, 2, 3}}, 2, nil)
	assert.ErrorContains(t, err, "none to score")
	_, err = Diverge(t.Context(), model, model, [][]int32{{1, 2, 3}}, 1, nil)
	assert.ErrorContains(t, err, "two scored tokens")
}

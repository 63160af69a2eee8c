package cpu

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// The ranges touch each other, and cross the edges of vectors, panels, pages and segments.
// The short ones at 255 and 511 make steps so small that threads share their segments out.
var wholeRanges = []plugin.Range{
	{From: 0, To: 3}, {From: 3, To: 4}, {From: 13, To: 70}, {From: 127, To: 129}, {From: 255, To: 257},
	{From: 290, To: 391}, {From: 511, To: 514}, {From: 530, To: 560},
}

// masked feeds the problem in steps of a batch of tokens, or as many more as finish a range.
func (p problem) masked(t *testing.T, e plugin.Executor, batch int) (results []float32) {
	s, mask := newSequence(t, e), plugin.Span{Whole: p.whole}
	for from := 0; from < p.tokens; {
		to := mask.SeesTo(min(p.tokens, from+batch) - 1)
		step := span(s, from, to)
		for _, r := range p.whole {
			if from <= r.From && r.From < to {
				step.Whole = append(step.Whole, r)
			}
		}
		results = append(results, runSpans(t, e, step)[0]...)
		from = to
	}
	return results
}

func TestAttentionObeysTheMask(t *testing.T) {
	for i, types := range [][2]string{{"f16", "f16"}, {"q8_0", "q8_0"}, {"f16", "q8_0"}, {"q8_0", "f16"}} {
		for _, window := range []int{0, 1, 37, 270} {
			p := randomProblem(graph.KVCache{Heads: 1 + i%2, HeadSize: 18 + 31*i, Window: window}, 1+i%3, 560)
			p.whole = wholeRanges
			name := fmt.Sprint(types, p.cache)
			want := p.masked(t, openConfig(t, p.config(t, types[0], types[1], 1, p.tokens)), p.tokens)
			assert.Less(t, floattest.RelativeError(p.textbook(), want), errorBound(types[0], types[1]), name)
			for _, cut := range [][2]int{{1, 1}, {3, 1}, {2, 45}} {
				e := openConfig(t, p.config(t, types[0], types[1], cut[0], 150))
				assert.True(t, slices.Equal(want, p.masked(t, e, cut[1])), "%s with threads and batch %v", name, cut)
			}
		}
	}
}

// A token that sees all of a text gets what it would as the text's last.
func TestAWholeTextIsSeenAsItsLastTokenSeesIt(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 1, HeadSize: 48}, 2, 530)
	row := len(p.q) / p.tokens
	p.q, p.whole = slices.Repeat(p.q[:row], p.tokens), []plugin.Range{{To: p.tokens}}
	for _, name := range panel.CacheNames() {
		for _, selects := range []bool{false, name != "f16"} {
			config := p.config(t, name, name, 2, p.tokens)
			if selects {
				selectAtLeast(t, &config, 0.1)
			}
			e := openConfig(t, config)
			last := feed(t, e, p.tokens, p.tokens)[(p.tokens-1)*row:]
			assert.True(t, slices.Equal(slices.Repeat(last, p.tokens), p.masked(t, e, 1)), "%s, selecting: %t", name, selects)
		}
	}
}

func TestASelectorSeesTheMaskHoweverItIsCut(t *testing.T) {
	for _, window := range []int{0, 100} {
		p := randomProblem(graph.KVCache{Heads: 1, HeadSize: 32, Window: window}, 2, 560)
		p.whole = wholeRanges
		want := p.masked(t, openConfig(t, p.config(t, "f16", "q8_0", 1, 150)), 40)
		for _, threads := range []int{1, 3} {
			config := p.config(t, "f16", "q8_0", threads, 150)
			selectAtLeast(t, &config, 1e-30)
			assert.True(t, slices.Equal(want, p.masked(t, openConfig(t, config), 1)), "window %d, %d threads", window, threads)
		}
	}
}

func TestEachSpanHasItsOwnMask(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 2, HeadSize: 32}, 2, 70)
	e := openConfig(t, p.config(t, "f16", "f16", 2, 2*p.tokens))
	plain, whole := span(newSequence(t, e), 0, p.tokens), span(newSequence(t, e), 0, p.tokens)
	p.whole = wholeRanges[:3]
	whole.Whole = p.whole
	got := runSpans(t, e, whole, plain)
	assert.True(t, slices.Equal(p.masked(t, e, 1), got[0]))
	assert.True(t, slices.Equal(feed(t, e, p.tokens, 1), got[1]))
}

func TestAMalformedMaskIsRefused(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 1, HeadSize: 32}, 1, 40)
	e := openConfig(t, p.config(t, "f16", "f16", 1, p.tokens))
	want, s := feed(t, e, p.tokens, p.tokens), newSequence(t, e)
	runSpans(t, e, span(s, 0, 10))
	for message, mask := range map[string][]plugin.Range{
		"[9, 12) is outside":        {{From: 9, To: 12}},
		"[15, 21) is outside":       {{From: 15, To: 21}},
		"[12, 12) holds no token":   {{From: 12, To: 12}},
		"[14, 12) holds no token":   {{From: 14, To: 12}},
		"[13, 16) starts before 14": {{From: 10, To: 14}, {From: 13, To: 16}},
		"[10, 12) starts before 18": {{From: 16, To: 18}, {From: 10, To: 12}},
	} {
		step := span(s, 10, 20)
		step.Whole = mask
		require.ErrorContains(t, e.Run(t.Context(), plugin.Step{Spans: []plugin.Span{step}}), message)
	}
	assert.Equal(t, want[10*32:], runSpans(t, e, span(s, 10, 40))[0])
}

func TestStatesThatGoInOrderRefuseAMask(t *testing.T) {
	for _, m := range []stateModel{{}, {carry: true}, {ring: true}} {
		e := m.open(t)
		step := span(newSequence(t, e), 0, 10)
		step.Whole = []plugin.Range{{From: 2, To: 5}}
		assert.ErrorContains(t, e.Run(t.Context(), plugin.Step{Spans: []plugin.Span{step}}), "recurrent or compressed state")
	}
}

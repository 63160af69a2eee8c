package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// problem is one attention layer with its inputs for every position.
type problem struct {
	cache         graph.KVCache
	group, tokens int
	q, k, v       []float32
	whole         []plugin.Range
}

func randomProblem(cache graph.KVCache, group, tokens int) problem {
	random, n := rand.New(rand.NewPCG(uint64(cache.HeadSize), 1)), tokens*cache.Heads*cache.HeadSize
	return problem{cache, group, tokens, gaussian(random, group*n), gaussian(random, n), gaussian(random, n), nil}
}

func (p problem) config(t *testing.T, keys, values string, threads, batch int) plugin.Config {
	run := capabilities.Run{CacheTypeK: keys, CacheTypeV: values, Threads: threads, Batch: batch, Context: p.tokens}
	return configFor(t, run, func(g *graph.Graph) *graph.Value {
		width := p.cache.Heads * p.cache.HeadSize
		stored := g.Store(g.Embed(table("k", width, p.k)), g.Embed(table("v", width, p.v)), p.cache)
		return g.Attend(g.Embed(table("q", p.group*width, p.q)), stored, float32(1/math.Sqrt(float64(p.cache.HeadSize))))
	})
}

func (p problem) solve(t *testing.T, keys, values string, threads, batch int) []float32 {
	return feed(t, openConfig(t, p.config(t, keys, values, threads, batch)), p.tokens, batch)
}

// textbook is attention as its definition has it, in float64.
func (p problem) textbook() []float32 {
	size, heads := p.cache.HeadSize, p.cache.Heads
	out := make([]float32, len(p.q))
	for query := range len(p.q) / size {
		position, head := query/(heads*p.group), query/p.group%heads
		sums, total := make([]float64, size), 0.0
		last := position
		for _, r := range p.whole {
			if r.From <= position && position < r.To {
				last = r.To - 1
			}
		}
		for seen := last; seen >= 0 && (p.cache.Window == 0 || seen > position-p.cache.Window); seen-- {
			at, score := (seen*heads+head)*size, 0.0
			for i := range size {
				score += float64(p.q[query*size+i]) * float64(p.k[at+i])
			}
			weight := math.Exp(score / math.Sqrt(float64(size)))
			total += weight
			for i := range sums {
				sums[i] += weight * float64(p.v[at+i])
			}
		}
		for i, sum := range sums {
			out[query*size+i] = float32(sum / total)
		}
	}
	return out
}

// codecError is each type's relative error on Gaussian data.
var codecError = map[string]float64{"f16": 0.0003, "q8_0": 0.0055, "q4_0": 0.086, "turbo4": 0.096, "turbo3": 0.18, "turbo2": 0.34}

// With scores of unit variance, an error in the keys moves each weight by that
// share, so the two codecs' errors add as independent ones do. Quantised keys also
// meet a query of eight bits, as levels of eight bits.
func errorBound(keys, values string) float64 {
	const slack = 1.25 // for a sample of a few thousand numbers
	squares := codecError[keys]*codecError[keys] + codecError[values]*codecError[values]
	if keys != "f16" {
		squares += 2 * codecError["q8_0"] * codecError["q8_0"]
	}
	return slack * math.Sqrt(squares)
}

func TestF16AttentionIsAttention(t *testing.T) {
	for _, p := range []problem{
		randomProblem(graph.KVCache{Heads: 2, HeadSize: 64}, 3, 530),
		randomProblem(graph.KVCache{Heads: 1, HeadSize: 18, Window: 1}, 50, 20),
		randomProblem(graph.KVCache{Heads: 1, HeadSize: 80, Window: 37}, 1, 600),
		randomProblem(graph.KVCache{Heads: 1, HeadSize: 32, Window: 300}, 2, 1100),
	} {
		assert.Less(t, floattest.RelativeError(p.textbook(), p.solve(t, "f16", "f16", 2, 45)), errorBound("f16", "f16"), p.cache)
	}
}

func TestEveryPairOfCacheTypesIsWithinItsBoundOfF16(t *testing.T) {
	for _, size := range []int{64, 80, 96, 128, 192, 256, 512, 576} {
		p := randomProblem(graph.KVCache{Heads: 1, HeadSize: size}, 2, 40)
		want := p.solve(t, "f16", "f16", 1, p.tokens)
		require.Less(t, floattest.RelativeError(p.textbook(), want), errorBound("f16", "f16"))
		for _, keys := range panel.CacheNames() {
			for _, values := range panel.CacheNames() {
				got := p.solve(t, keys, values, 1, p.tokens)
				assert.Less(t, floattest.RelativeError(want, got), errorBound(keys, values), "%s keys, %s values, head of %d", keys, values, size)
			}
		}
	}
}

func TestAttentionGivesTheSameBitsHoweverItIsCut(t *testing.T) {
	for i, types := range [][2]string{{"f16", "f16"}, {"q8_0", "q8_0"}, {"q4_0", "turbo2"}, {"turbo3", "q4_0"}, {"turbo4", "turbo3"}, {"turbo2", "turbo4"}} {
		p := randomProblem(graph.KVCache{Heads: 1, HeadSize: 48, Window: i % 2 * 270}, 1+i%3, 560)
		want := p.solve(t, types[0], types[1], 1, p.tokens)
		for _, cut := range [][2]int{{1, 1}, {3, 1}, {3, 2}, {2, 101}} {
			assert.True(t, slices.Equal(want, p.solve(t, types[0], types[1], cut[0], cut[1])), "%v with threads and batch %v", types, cut)
		}
	}
}

func TestSequencesShareAStepWithoutChangingABit(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 2, HeadSize: 32}, 2, 330)
	row := len(p.q) / p.tokens
	for _, threads := range []int{1, 4} {
		e := openConfig(t, p.config(t, "q8_0", "f16", threads, 400))
		want := feed(t, e, p.tokens, p.tokens)
		a, b, c := newSequence(t, e), newSequence(t, e), newSequence(t, e)
		for _, spans := range [][]plugin.Span{
			{span(a, 0, 300), span(b, 0, 7)},
			{span(b, 7, 70), span(a, 300, 301), span(c, 0, 30)},
			{span(a, 301, 302), span(b, 70, 71), span(c, 30, 31)},
		} {
			for i, got := range runSpans(t, e, spans...) {
				assert.True(t, slices.Equal(want[spans[i].Position*row:][:len(got)], got), "span %d from %d", i, spans[i].Position)
			}
		}
	}
}

func TestAWindowsMemoryDoesNotGrowWithTheContext(t *testing.T) {
	bytes := func(window, context int) int {
		states := []graph.State{&graph.KVCache{Heads: 2, HeadSize: 128, Window: window}}
		l, err := newCacheLayout(states, capabilities.Run{CacheTypeK: "q8_0", CacheTypeV: "turbo3", Batch: 128, Context: context})
		require.NoError(t, err)
		return l.bytes()
	}
	const perToken = 2 * (136 + 50)
	assert.Equal(t, 32768*perToken, bytes(0, 32768))
	assert.Equal(t, 768*perToken, bytes(512, 32768))
	assert.Equal(t, 768*perToken, bytes(512, 1<<20))
	assert.Equal(t, 256*perToken, bytes(512, 100))
}

func TestRewindKeepsWhatTheRingStillHolds(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 1, HeadSize: 16, Window: 32}, 1, 700)
	e := openConfig(t, p.config(t, "f16", "f16", 1, 100))
	s := newSequence(t, e)
	for from := 0; from < p.tokens; from += 100 {
		runSpans(t, e, span(s, from, from+100))
	}
	// The ring holds 444 to 699, and position 475 looks back to 444.
	assert.Equal(t, 600, s.Rewind(600))
	assert.Equal(t, 475, s.Rewind(475))
	assert.Equal(t, 0, s.Rewind(474))
	runSpans(t, e, span(s, 0, 100))
	assert.Equal(t, 10, s.Rewind(10), "what was lost before it started afresh does not count")
}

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
	// sinks may be nil. With a latent cache, v is k.
	sinks []float32
}

func randomProblem(cache graph.KVCache, group, tokens int) problem {
	random, n := rand.New(rand.NewPCG(uint64(cache.HeadSize), 1)), tokens*cache.Heads*cache.HeadSize
	p := problem{cache: cache, group: group, tokens: tokens, q: gaussian(random, group*n), k: gaussian(random, n), v: gaussian(random, n)}
	if cache.Latent > 0 {
		p.v = p.k
	}
	return p
}

func (p problem) config(t *testing.T, keys, values string, threads, batch int) plugin.Config {
	run := capabilities.Run{CacheTypeK: keys, CacheTypeV: values, Threads: threads, Batch: batch, Context: p.tokens}
	return configFor(t, run, func(g *graph.Graph) *graph.Value {
		width := p.cache.Heads * p.cache.HeadSize
		k, v := g.Embed(table("k", width, p.k)), g.Embed(table("v", width, p.v))
		if p.cache.Latent > 0 {
			v = k
		}
		var sinks *graph.Weight
		if p.sinks != nil {
			sinks = graph.Vector("sinks", p.sinks)
		}
		return g.AttendWithSinks(g.Embed(table("q", p.group*width, p.q)), g.Store(k, v, p.cache), float32(1/math.Sqrt(float64(p.cache.HeadSize))), sinks)
	})
}

func (p problem) solve(t *testing.T, keys, values string, threads, batch int) []float32 {
	return feed(t, openConfig(t, p.config(t, keys, values, threads, batch)), p.tokens, batch)
}

// textbook is attention as its definition has it, in float64.
func (p problem) textbook() []float32 {
	size, heads := p.cache.HeadSize, p.cache.Heads
	var out []float32
	for query := range len(p.q) / size {
		position, head := query/(heads*p.group), query/p.group%heads
		sums, total := make([]float64, p.cache.ValueSize()), 0.0
		if p.sinks != nil {
			total = math.Exp(float64(p.sinks[query%len(p.sinks)]))
		}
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
		for _, sum := range sums {
			out = append(out, float32(sum/total))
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

func TestASinkTakesItsShareOfTheWeight(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 2, HeadSize: 32}, 3, 300)
	p.sinks = []float32{-200, 0, 3, 6, 9, 200}
	for _, batch := range []int{1, 45} {
		assert.Less(t, floattest.RelativeError(p.textbook(), p.solve(t, "f16", "f16", 2, batch)), errorBound("f16", "f16"))
	}
}

func TestALatentCacheGivesTheBitsOfKeysAndValuesApart(t *testing.T) {
	for i, keys := range append(panel.CacheNames(), "f16", "f16") {
		values, size, latent := keys, 160, 128
		switch i {
		case 6:
			values = "q8_0"
		case 7:
			size, latent = 46, 21
		}
		p := randomProblem(graph.KVCache{Heads: 1, HeadSize: size, Latent: latent}, 1+i%3, 290)
		apart := p
		apart.cache.Latent = 0
		var want []float32
		for head := range slices.Chunk(apart.solve(t, keys, values, 1, p.tokens), size) {
			want = append(want, head[:latent]...)
		}
		for _, batch := range []int{1, 101} {
			assert.True(t, slices.Equal(want, p.solve(t, keys, values, 2, batch)), "%s keys, %s values, %d at a time", keys, values, batch)
		}
	}
}

func TestALatentCacheHoldsEachRowOnce(t *testing.T) {
	for types, perToken := range map[[2]string]int{{"f16", "f16"}: 2 * 576, {"q8_0", "q8_0"}: 612, {"q8_0", "q4_0"}: 612 + 324} {
		states := []graph.State{&graph.KVCache{Heads: 1, HeadSize: 576, Latent: 512}}
		l, err := newCacheLayout(states, capabilities.Run{CacheTypeK: types[0], CacheTypeV: types[1], Batch: 128, Context: 1024})
		require.NoError(t, err)
		assert.Equal(t, 1024*perToken, l.bytes(), types)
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

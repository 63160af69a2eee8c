package cpu

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

func plainRun(threads, tokens int) capabilities.Run {
	return capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Threads: threads, Batch: tokens, Context: tokens}
}

func openGraph(t *testing.T, threads, tokens int, build func(g *graph.Graph) *graph.Value) plugin.Executor {
	return openConfig(t, configFor(t, plainRun(threads, tokens), build))
}

// routed is experts with their inputs. An expert has several panels,
// and ends in part of one. The first is chosen by more tokens than a group holds,
// the second by one token, and the third by none.
type routed struct {
	experts   *graph.Weight
	x, scores []float32
	// parts is how many inputs a token has: one, or one for each slot.
	parts int
}

const stackCols, stackRows, stackExperts, stackSlots, stackTokens = 512, 2*panel.Rows + 7, 7, 2, tileRows + 5

func randomRouted(typ dtype.Type, cols, parts int) routed {
	random := rand.New(rand.NewPCG(uint64(typ), uint64(parts)))
	s := routed{parts: parts, x: gaussian(random, stackTokens*parts*cols), scores: gaussian(random, stackTokens*stackExperts)}
	for scores := range slices.Chunk(s.scores, stackExperts) {
		copy(scores, []float32{10, -10, -10})
	}
	s.scores[5*stackExperts+1] = 20
	data := panel.LayoutOf(typ).Random(random, stackExperts*stackRows*cols, false)
	s.experts = &graph.Weight{
		Name: "experts", Type: typ, Shape: []int{cols, stackRows, stackExperts},
		Source: graph.Memory{Data: data, RowBytes: typ.Bytes(cols)},
	}
	return s
}

func (s routed) build(g *graph.Graph) *graph.Value {
	choices := g.TopK(g.Embed(table("scores", stackExperts, s.scores)), stackSlots)
	return g.ExpertMatMul(g.Embed(table("x", s.parts*s.experts.Cols(), s.x)), choices, s.experts)
}

// plainly multiplies every input by all the experts as one matrix, and keeps the chosen results.
func (s routed) plainly(t *testing.T, phase graph.Phase) (results []float32) {
	whole, inputs := *s.experts, stackTokens*s.parts
	whole.Shape = []int{s.experts.Cols(), stackExperts * stackRows}
	all := feed(t, openGraph(t, 1, inputs, func(g *graph.Graph) *graph.Value {
		g.Phase, g.MinTokens = phase, inputs
		return g.MatMul(g.Embed(table("x", s.experts.Cols(), s.x)), &whole)
	}), inputs, inputs)
	for token := range stackTokens {
		for slot, expert := range ranked(s.scores[token*stackExperts:][:stackExperts])[:stackSlots] {
			input := token*s.parts + slot%s.parts
			results = append(results, all[(input*stackExperts+expert)*stackRows:][:stackRows]...)
		}
	}
	return results
}

// ranked lists the places of scores from the largest down.
func ranked(scores []float32) []int {
	places := make([]int, len(scores))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return places
}

func TestAnExpertProductHasTheBitsOfPlainProducts(t *testing.T) {
	for _, typ := range dtype.All() {
		for _, parts := range []int{1, stackSlots} {
			// Rows end in part of a stretch, and with floats in part of a vector, where the type lets them.
			s := randomRouted(typ, roundUp(256*parts+3, typ.BlockValues()), parts)
			want := s.plainly(t, graph.ExactPrefill)
			for _, cut := range [][2]int{{1, stackTokens}, {3, 1}, {2, 2}, {4, 48}} {
				got := feed(t, openGraph(t, cut[0], stackTokens, s.build), stackTokens, cut[1])
				assert.True(t, slices.Equal(want, got), "%s with %d inputs a token, and threads and batch %v", typ, parts, cut)
			}
			config := configFor(t, plainRun(2, 9), s.build)
			config.Device.Arch = string(Generic)
			got := feed(t, openConfig(t, config), 9, 4)
			assert.True(t, slices.Equal(want[:len(got)], got), "%s on the portable kernels", typ)
		}
	}
}

func TestRotatedExpertsAreExpandedOnceEachMeetsEightTokens(t *testing.T) {
	const enough = 8 * stackExperts / stackSlots
	for _, typ := range []dtype.Type{dtype.TQ41S, dtype.TQ31S} {
		s := randomRouted(typ, 160, stackSlots)
		integers, floats := s.plainly(t, graph.ExactPrefill), s.plainly(t, graph.FastPrefill)
		require.False(t, slices.Equal(integers, floats))
		for tokens, want := range map[int][]float32{enough - 1: integers, enough: floats} {
			got := feed(t, openGraph(t, 2, tokens, func(g *graph.Graph) *graph.Value {
				g.Phase, g.MinTokens = graph.FastPrefill, tokens
				return s.build(g)
			}), tokens, tokens)
			assert.True(t, slices.Equal(want[:len(got)], got), "%s in a step of %d", typ, tokens)
		}
	}
}

func TestAnExpertProductOfQuantisedRowsAllocatesNothing(t *testing.T) {
	e := openGraph(t, 2, stackTokens, randomRouted(dtype.Q4K, stackCols, stackSlots).build)
	for _, tokens := range []int{1, stackTokens} {
		step := plugin.Step{Spans: []plugin.Span{span(newSequence(t, e), 0, tokens)}}
		var err error
		assert.Zero(t, testing.AllocsPerRun(3, func() { err = e.Run(t.Context(), step) }))
		require.NoError(t, err)
	}
}

func TestTopKIsAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		scores := make([]float32, 1+random.IntN(20))
		for i := range scores {
			scores[i] = float32(random.IntN(7) - 3) // with many ties
		}
		best := gaussian(random, 1+random.IntN(len(scores)))
		topK(best, scores)
		for slot, place := range ranked(scores)[:len(best)] {
			require.Equal(t, place, int(best[slot]), scores)
		}
	}
}

func TestTopKOfDamagedScoresStillNamesExperts(t *testing.T) {
	nan, best := float32(math.NaN()), []float32{-1, -1, -1}
	topK(best, []float32{nan, 1, nan})
	assert.ElementsMatch(t, []float32{0, 1, 2}, best)
}

func TestRoutingWeighsTheChosenParts(t *testing.T) {
	const experts, tokens = 40, 5
	// Both sizes are tried with whole vectors and without.
	for slots, width := range map[int]int{1: 32, 3: 21, 16: 48} {
		random := rand.New(rand.NewPCG(uint64(slots), 3))
		scores, scales, parts := gaussian(random, tokens*experts), gaussian(random, experts), gaussian(random, tokens*slots*width)
		got := feed(t, openGraph(t, 2, tokens, func(g *graph.Graph) *graph.Value {
			all := g.Embed(table("scores", experts, scores))
			choices := g.TopK(all, slots)
			weights := g.Mul(g.Softmax(g.Gather(all, choices)), g.Lookup(graph.Vector("scales", scales), choices))
			return g.Combine(g.Embed(table("parts", slots*width, parts)), weights)
		}), tokens, tokens)

		want := make([]float32, tokens*width)
		for token := range tokens {
			own := scores[token*experts:][:experts]
			chosen, total := ranked(own)[:slots], 0.0
			for _, expert := range chosen {
				total += math.Exp(float64(own[expert]))
			}
			for slot, expert := range chosen {
				weight := float32(math.Exp(float64(own[expert]))/total) * scales[expert]
				for i, x := range parts[(token*slots+slot)*width:][:width] {
					want[token*width+i] += weight * x
				}
			}
		}
		assert.Less(t, floattest.RelativeError(want, got), 1e-6, "a few roundings of float32, with %d slots", slots)
	}
}

package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// recurrentTokens is more than two runs of deltaTokens.
const recurrentTokens = 150

// checkRecurrent compares a graph with its definition, and then with itself for other
// cuts, threads and neighbours. The error allowed is some dozens of float32 roundings.
func checkRecurrent(t *testing.T, want []float32, build func(g *graph.Graph) *graph.Value) {
	run := capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Threads: 1, Batch: recurrentTokens, Context: recurrentTokens}
	whole := feed(t, openConfig(t, configFor(t, run, build)), recurrentTokens, recurrentTokens)
	require.Less(t, floattest.RelativeError(want, whole), 2e-6)

	run.Threads = 3
	e := openConfig(t, configFor(t, run, build))
	for _, batch := range []int{1, 2, 65} {
		require.True(t, slices.Equal(whole, feed(t, e, recurrentTokens, batch)), "%d at a time", batch)
	}

	a, b, width := newSequence(t, e), newSequence(t, e), len(whole)/recurrentTokens
	runSpans(t, e, span(b, 0, 9))
	together := runSpans(t, e, span(a, 0, 5), span(b, 9, 11))
	require.Equal(t, [][]float32{whole[:5*width], whole[9*width : 11*width]}, together)
}

func TestConvolve(t *testing.T) {
	for _, c := range []struct{ width, taps int }{{1, 4}, {37, 1}, {48, 2}, {convolveCols + 16, 4}, {convolveCols + 5, 7}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			x, taps := gaussian(random, recurrentTokens*c.width), gaussian(random, c.width*c.taps)
			want := make([]float32, len(x))
			for i := range want {
				var sum float64
				for back := range min(c.taps, i/c.width+1) {
					sum += float64(x[i-back*c.width]) * float64(taps[(i%c.width+1)*c.taps-1-back])
				}
				want[i] = float32(sum)
			}
			checkRecurrent(t, want, func(g *graph.Graph) *graph.Value {
				return g.Convolve(g.Embed(table("x", c.width, x)), table("taps", c.taps, taps))
			})
		})
	}
}

func TestDeltaRule(t *testing.T) {
	for _, h := range []graph.DeltaHeads{
		{Keys: 1, KeySize: 1, Values: 1, ValueSize: 1},
		{Keys: 2, KeySize: 16, Values: 6, ValueSize: 64},
		{Keys: 3, KeySize: 7, Values: 3, ValueSize: 32},
		{Keys: 2, KeySize: 32, Values: 4, ValueSize: 45},
	} {
		t.Run(fmt.Sprint(h), func(t *testing.T) {
			random := rand.New(rand.NewPCG(3, 4))
			uniform := func(n int, from, to float32) []float32 {
				x := make([]float32, n)
				for i := range x {
					x[i] = from + (to-from)*random.Float32()
				}
				return x
			}
			// A key longer than 1 would overshoot, and the memory would grow without end.
			keys, values, limit := h.Keys*h.KeySize, h.Values*h.ValueSize, float32(1/math.Sqrt(float64(h.KeySize)))
			q, k, v := gaussian(random, recurrentTokens*keys), uniform(recurrentTokens*keys, -limit, limit), gaussian(random, recurrentTokens*values)
			time, strength := uniform(recurrentTokens*h.Values, 0, 2), uniform(recurrentTokens*h.Values, 0, 1)
			rates := []float32{-0.1, 0, -1000, -1, -0.01, -5}[:h.Values]

			want := make([]float32, len(v))
			for col := range values {
				head, memory := col/h.ValueSize, make([]float64, h.KeySize)
				for token := range recurrentTokens {
					key, gate := token*keys+head%h.Keys*h.KeySize, token*h.Values+head
					missing, result := float64(v[token*values+col]), 0.0
					for i := range memory {
						memory[i] *= math.Exp(float64(rates[head] * time[gate]))
						missing -= memory[i] * float64(k[key+i])
					}
					for i := range memory {
						memory[i] += float64(k[key+i]) * float64(strength[gate]) * missing
						result += memory[i] * float64(q[key+i])
					}
					want[token*values+col] = float32(result)
				}
			}
			checkRecurrent(t, want, func(g *graph.Graph) *graph.Value {
				rows := func(x []float32) *graph.Value { return g.Embed(table("x", len(x)/recurrentTokens, x)) }
				return g.DeltaRule(rows(q), rows(k), rows(v), rows(time), rows(strength), graph.Vector("rates", rates), h)
			})
		})
	}
}

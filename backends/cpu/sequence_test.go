package cpu

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant"
)

// The operations of a model whose every result is a small whole number that the tests can work out.
type (
	// digest hashes all the tokens so far.
	digest struct{ carry *graph.Carry }
	// blockStart is the position of each block that ends.
	blockStart struct{}
	// rowSum is the sum of the last elements of the rows that a token sees of a history.
	rowSum struct{ history *graph.History }
	// trap fails on its token, after every state has been written.
	trap struct{}
)

func (digest) Kind() string     { return "digest" }
func (blockStart) Kind() string { return "block_start" }
func (rowSum) Kind() string     { return "row_sum" }
func (trap) Kind() string       { return "trap" }

const (
	trapToken = 99
	// A ring then holds one segment of the context's three.
	stateKeep, stateBatch, stateContext = 40, 50, 3 * segment
	stateBlock                          = 6
)

func mix(hash float32, token int32) float32 { return float32((int32(hash)*31 + token + 1) % 65521) }

func stateKernels() []plugin.Kernel {
	return []plugin.Kernel{
		For(func(c *Compiler, op digest, n *graph.Node) []Job {
			x, out := c.Floats(n.In[0]), c.Floats(n.Out[0])
			return []Job{eachSpan(c.carry(op.carry), 1, func(_, first, end int, before, after []float32) {
				after[0] = before[0]
				for row := first; row < end; row++ {
					after[0] = mix(after[0], int32(x.Row(row)[0]))
					out.Row(row)[0] = after[0]
				}
			})}
		}),
		For(func(c *Compiler, _ blockStart, n *graph.Node) []Job {
			out := c.Floats(n.Out[0])
			return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) { out.Row(row)[0] = float32(w.Position(n.Out[0].Domain, row)) })}
		}),
		For(func(c *Compiler, op rowSum, n *graph.Node) []Job {
			h, out := c.History(op.history).layout, c.Floats(n.Out[0])
			return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) {
				s, position := w.locate(graph.PerToken, row)
				end, last := (position+1)/h.Domain.Block(), make([]float32, 1)
				out.Row(row)[0] = 0
				for i := end - 1; i >= 0 && (h.Keep == 0 || i >= end-h.Keep); i-- {
					if h.Half {
						quant.Decode(dtype.F16, last, s.row(h, i)[2*h.Width-2:])
					} else {
						last[0] = kernel.View[float32](s.row(h, i))[h.Width-1]
					}
					out.Row(row)[0] += last[0]
				}
			})}
		}),
		For(func(c *Compiler, _ trap, n *graph.Node) []Job {
			x, out := c.Floats(n.In[0]), c.Floats(n.Out[0])
			return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) {
				copy(out.Row(row), x.Row(row))
				if w.rows[row].token == trapToken {
					panic(errors.New("trapped"))
				}
			})}
		}),
	}
}

// stateModel says which states there are, beside a history of all tokens and one of blocks.
type stateModel struct{ carry, ring bool }

func (m stateModel) open(t *testing.T) plugin.Executor {
	run := capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Threads: 2, Batch: 2 * stateBatch, Context: stateContext}
	config := configFor(t, run, func(g *graph.Graph) *graph.Value {
		ids, one := make([]float32, trapToken+1), graph.Value{Width: 1}
		for i := range ids {
			ids[i] = float32(i)
		}
		x := g.Embed(table("ids", 1, ids))
		recalled := func(x *graph.Value, keep int, half bool) *graph.Value {
			appended := g.Append(x, keep, half)
			op, _, _ := graph.Match[graph.Append](appended)
			return g.Apply(rowSum{op.History}, one, appended)
		}
		blocks := g.Apply(blockStart{}, graph.Value{Width: 1, Domain: graph.PerBlock(stateBlock)})
		parts := []*graph.Value{recalled(g.Concat(x, x, x), 0, true), recalled(blocks, 0, false)}
		if m.carry {
			parts = append(parts, g.Apply(digest{g.Carry(1)}, one, x))
		}
		if m.ring {
			parts = append(parts, recalled(x, stateKeep, false), recalled(g.Concat(slices.Repeat([]*graph.Value{x}, 32)...), 3, true))
		}
		all := g.Concat(parts...)
		return g.Apply(trap{}, *all, all)
	})
	config.Kernels = stateKernels()
	return openConfig(t, config)
}

// want works out the results of the tokens from a position on.
func (m stateModel) want(tokens []int32, from int) (results []float32) {
	sum := func(end, keep int) (total float32) {
		for _, token := range tokens[max(0, end-keep):end] {
			total += float32(token)
		}
		return total
	}
	var hash float32
	for i, token := range tokens {
		hash = mix(hash, token)
		if i < from {
			continue
		}
		blocks := (i + 1) / stateBlock
		results = append(results, sum(i+1, i+1), float32(stateBlock*blocks*(blocks-1)/2))
		if m.carry {
			results = append(results, hash)
		}
		if m.ring {
			results = append(results, sum(i+1, stateKeep), sum(i+1, 3))
		}
	}
	return results
}

// Two sequences share every step. They grow, go back by a little or a lot, and fail.
func TestStatesAreRightAfterAnyRewindsAndFailures(t *testing.T) {
	for _, m := range []stateModel{{}, {carry: true}, {ring: true}, {carry: true, ring: true}} {
		e, random := m.open(t), rand.New(rand.NewPCG(7, 8))
		sequences, held := []plugin.Sequence{newSequence(t, e), newSequence(t, e)}, make([][]int32, 2)
		for step := range 2000 {
			fails := random.IntN(8) == 0
			spans := make([]plugin.Span, len(sequences))
			for i, s := range sequences {
				position := min(len(held[i]), stateContext-stateBatch)
				for random.IntN(6) == 0 {
					position = s.Rewind(max(0, position-random.IntN(1<<random.IntN(9))))
				}
				start := s.Rewind(position)
				require.LessOrEqual(t, start, position)
				held[i] = held[i][:start]
				tokens := make([]int32, 1+random.IntN(stateBatch)*random.IntN(2))
				for j := range tokens {
					tokens[j] = random.Int32N(trapToken)
				}
				spans[i] = plugin.Span{Sequence: s, Position: start, Tokens: tokens, Outputs: len(tokens)}
			}
			if fails {
				spans[1].Tokens[0] = trapToken
				require.ErrorContains(t, e.Run(t.Context(), plugin.Step{Spans: spans}), "trapped")
				for i, s := range sequences {
					require.Equal(t, len(held[i]), s.Rewind(len(held[i])), "%+v: a failed step lost something", m)
				}
				continue
			}
			for i, got := range runSpans(t, e, spans...) {
				held[i] = append(held[i], spans[i].Tokens...)
				require.Equal(t, m.want(held[i], spans[i].Position), got, "%+v, step %d", m, step)
			}
		}
	}
}

func TestHowFarASequenceMustGoBack(t *testing.T) {
	// Steps start at each 50 up to 450, and the last two are checkpoints. A ring holds the last 256 positions.
	for m, want := range map[stateModel]map[int]int{
		{}:                        {500: 500, 499: 499, 1: 1},
		{carry: true}:             {500: 500, 499: 450, 449: 400, 399: 0},
		{ring: true}:              {499: 499, 500 - segment + stateKeep - 1: 283, 282: 0},
		{carry: true, ring: true}: {500: 500, 499: 450, 400: 400, 399: 0},
	} {
		e := m.open(t)
		for position, start := range want {
			s := newSequence(t, e)
			for from := 0; from < 500; from += stateBatch {
				runSpans(t, e, plugin.Span{Sequence: s, Position: from, Tokens: make([]int32, stateBatch)})
			}
			assert.Equal(t, start, s.Rewind(position), "%+v to %d", m, position)
		}
	}
}

func TestStepsThatACarryCannotTakeAreRefused(t *testing.T) {
	m := stateModel{carry: true}
	e := m.open(t)
	s := newSequence(t, e)
	runSpans(t, e, span(s, 0, 10))
	for want, spans := range map[string][]plugin.Span{
		"cannot go on from position 5":  {span(s, 5, 6)},
		"cannot go on from position 11": {span(s, 11, 12)},
		"has no tokens":                 {span(s, 10, 10)},
	} {
		assert.ErrorContains(t, e.Run(t.Context(), plugin.Step{Spans: spans}), want)
	}
	assert.Equal(t, m.want(span(s, 0, 12).Tokens, 10), runSpans(t, e, span(s, 10, 12))[0])
}

package cpu

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
)

// The kernels that choose experts and weigh their results.

func compileTopK(c *Compiler, _ graph.TopK, n *graph.Node) []Job { return c.unary(n, topK) }

// topK keeps the best places so far in order. Even NaN scores give places that exist and differ.
func topK(best, scores []float32) {
	for i, score := range scores {
		at := min(i, len(best))
		for at > 0 && score > scores[int(best[at-1])] {
			at--
		}
		if at < len(best) {
			copy(best[at+1:], best[at:])
			best[at] = float32(i)
		}
	}
}

func compileRoute(c *Compiler, op graph.Route, n *graph.Node) []Job {
	table, out, slots := c.Vector(op.Table), c.Floats(n.Out[0]), n.Out[0].Width
	i := slices.IndexFunc(table, func(expert float32) bool { return expert < 0 || int(expert) >= op.Experts })
	if i >= 0 {
		c.Fail(fmt.Errorf("tensor %s sends token %d to expert %.0f, but there are %d; download or convert the model again",
			op.Table.Name, i/slots, table[i], op.Experts))
	}
	return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) { copy(out.Row(row), table[w.token(n.Out[0].Domain, row)*slots:]) })}
}

func compileGather(c *Compiler, _ graph.Gather, n *graph.Node) []Job { return c.binary(n, gather) }

func compileLookup(c *Compiler, op graph.Lookup, n *graph.Node) []Job {
	vector := c.Vector(op.Vector)
	return c.unary(n, func(dst, choices []float32) { gather(dst, vector, choices) })
}

func gather(dst, x, choices []float32) {
	for slot, choice := range choices {
		dst[slot] = x[int(choice)]
	}
}

func compileExpertBias(c *Compiler, op graph.ExpertBias, n *graph.Node) []Job {
	vectors, size := c.Vector(op.Vectors), op.Vectors.Cols()
	add := c.Add(size)
	return c.binary(n, func(dst, parts, choices []float32) {
		for slot, expert := range choices {
			add(dst[slot*size:][:size], parts[slot*size:], vectors[int(expert)*size:])
		}
	})
}

// ExpertBias returns the operation on a tile of an expert product with those choices.
func (c *Compiler) ExpertBias(op graph.ExpertBias, choices *graph.Value) func(t Tile) {
	vectors, size, chosen := c.Vector(op.Vectors), op.Vectors.Cols(), c.Floats(choices)
	add := c.Add(size)
	return func(t Tile) {
		bias := vectors[int(chosen.Row(int(t.visits[0].row))[t.visits[0].slot])*size+t.Col:]
		for i := range t.visits {
			sums := t.Sums[i*TileCols:][:t.Cols]
			add(sums, sums, bias)
		}
	}
}

func compileCombine(c *Compiler, _ graph.Combine, n *graph.Node) []Job {
	width := n.Out[0].Width
	scale, blend := pickFor(c, kernel.Scale(), width), pickFor(c, kernel.Blend(), width)
	return c.binary(n, func(dst, parts, weights []float32) {
		scale(dst, parts[:width], weights[0])
		for slot := 1; slot < len(weights); slot++ {
			blend(dst, parts[slot*width:][:width], 1, weights[slot])
		}
	})
}

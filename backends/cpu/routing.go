package cpu

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
)

// The kernels that choose experts and weigh their results.

func compileTopK(c *Compiler, op graph.TopK, n *graph.Node) []Job {
	if op.Groups.Count == 0 {
		return c.unary(n, topK)
	}
	return c.unary(n, func(best, scores []float32) { topKInGroups(best, scores, op.Groups) })
}

func topK(best, scores []float32) { rank(best, 0, scores, 0, len(scores)) }

// rank keeps the best places in order, as it goes through some more after so many seen. Even NaN scores give places that exist and differ.
func rank(best []float32, seen int, scores []float32, from, to int) {
	for i := from; i < to; i++ {
		at := min(seen+i-from, len(best))
		for at > 0 && scores[i] > scores[int(best[at-1])] {
			at--
		}
		if at < len(best) {
			copy(best[at+1:], best[at:])
			best[at] = float32(i)
		}
	}
}

func topKInGroups(best, scores []float32, groups graph.Groups) {
	var worth, kept [graph.MaxGroups]float32
	size := len(scores) / groups.Count
	for i := range groups.Count {
		var two [2]float32
		rank(two[:], 0, scores, i*size, (i+1)*size)
		if worth[i] = scores[int(two[0])]; groups.ByTwo {
			worth[i] += scores[int(two[1])]
		}
	}
	topK(kept[:groups.Kept], worth[:groups.Count])
	slices.Sort(kept[:groups.Kept])
	for i, group := range kept[:groups.Kept] {
		rank(best, i*size, scores, int(group)*size, int(group+1)*size)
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

func compileExpertGain(c *Compiler, op graph.ExpertGain, n *graph.Node) []Job {
	gains, size := c.Vector(op.Gains), n.Out[0].Width/n.In[1].Width
	scale := c.Scale(size)
	return c.binary(n, func(dst, parts, choices []float32) {
		for slot, expert := range choices {
			scale(dst[slot*size:][:size], parts[slot*size:], gains[int(expert)])
		}
	})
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

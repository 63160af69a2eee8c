package cpu

import (
	"math"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

const (
	// spanQueries is how many queries' scores are in hand at once, and spanTokens how many tokens share one packing of the keys.
	spanQueries, spanTokens = 24, 24 * 24
	// spanColumns is how many values pass a few queries' weights at a time, within the first-level cache.
	spanColumns = 128
)

// spanAttention is attention with no cache. A task packs one head's keys and values as F32 panels, and takes some tokens' queries past them.
// Tasks and panels count from the start of their span, so its bits do not depend on the rest of the step.
type spanAttention struct {
	graph.AttendSpan
	q, k, v, out *Floats
	// heads counts key heads, and group the query heads to each. Padded is a head in whole panels.
	heads, group, padded int

	product kernel.FloatFunc
	pack    kernel.PackFunc
	softmax kernel.SoftmaxFunc
	scale   kernel.ScaleFunc
}

// spanTask is the scratch memory of a task, whose queries see the tokens from lo to hi-1 of the span that starts at row first.
type spanTask struct {
	first, lo, hi int
	// keys has a panel for each 32 tokens, and values one for each 32 elements.
	keys, values, scores, mixed, spare []float32
}

func compileAttendSpan(c *Compiler, op graph.AttendSpan, n *graph.Node) []Job {
	a := &spanAttention{
		AttendSpan: op, q: c.Floats(n.In[0]), k: c.Floats(n.In[1]), v: c.Floats(n.In[2]), out: c.Floats(n.Out[0]),
		heads: n.In[1].Width / op.HeadSize, group: n.In[0].Width / n.In[1].Width, padded: roundUp(op.HeadSize, panel.Rows),
		product: Pick(c, kernel.Float(dtype.F32)), pack: Pick(c, kernel.Pack(dtype.F32)),
		softmax: Pick(c, kernel.Softmax()), scale: pickFor(c, kernel.Scale(), op.HeadSize),
	}
	floats := 0
	a.carve(&spanTask{hi: c.batch}, func(n int) []float32 { floats += n; return nil })
	c.Reserve(floats)
	c.meter(a.work)
	return []Job{{a.tasks, a.run}}
}

func (a *spanAttention) carve(t *spanTask, take func(floats int) []float32) {
	tokens := roundUp(t.hi-t.lo, panel.Rows)
	t.keys, t.values = take(tokens*a.padded), take(tokens*a.padded)
	t.scores, t.mixed, t.spare = take(spanQueries*rowStride(tokens)), take(spanQueries*a.padded), take(panel.Rows*a.padded)
}

func (a *spanAttention) tasks(p *Pass) (n int) {
	for i := range p.spans {
		n += a.heads * ceilDiv(len(p.spans[i].Tokens), spanTokens)
	}
	return n
}

func (a *spanAttention) run(w *Worker, task int) {
	var t spanTask
	head, part, spans := task%a.heads, task/a.heads, w.spans
	for ; part*spanTokens >= len(spans[0].Tokens); spans = spans[1:] {
		t.first, part = t.first+len(spans[0].Tokens), part-ceilDiv(len(spans[0].Tokens), spanTokens)
	}
	from, to, free := part*spanTokens, min((part+1)*spanTokens, len(spans[0].Tokens)), w.Scratch
	t.lo, t.hi = a.reach(from, to, len(spans[0].Tokens))
	a.carve(&t, func(floats int) (taken []float32) {
		taken, free = free[:floats], free[floats:]
		return taken
	})
	a.packHead(&t, head*a.HeadSize)
	for query := head * a.group; query < (head+1)*a.group; query++ {
		for at := from; at < to; at += spanQueries {
			a.attend(&t, query*a.HeadSize, at, min(spanQueries, to-at))
		}
	}
}

// reach is what the tokens from from to to-1 see of those before end, widened to the start of a panel.
func (a *spanAttention) reach(from, to, end int) (lo, hi int) {
	return max(0, from-a.Back) / panel.Rows * panel.Rows, min(end, to+a.Ahead)
}

// packHead packs the head that starts at a column. The keys take the scores' factor.
func (a *spanAttention) packHead(t *spanTask, col int) {
	for at := t.lo; at < t.hi; at += panel.Rows {
		count := min(panel.Rows, t.hi-at)
		clear(t.spare[count*a.padded:])
		for i := range count {
			a.scale(t.spare[i*a.padded:][:a.HeadSize], a.k.Row(t.first + at + i)[col:], a.Scale)
		}
		a.pack(kernel.View[byte](t.keys[(at-t.lo)*a.padded:][:len(t.spare)]), kernel.View[byte](t.spare), 4*a.padded, nil)
	}
	if a.padded != a.HeadSize {
		clear(t.values)
	}
	for element := 0; element < a.HeadSize; element += panel.Rows {
		to, size := t.values[element*(t.hi-t.lo):], min(panel.Rows, a.HeadSize-element)
		for i := range t.hi - t.lo {
			copy(to[i*panel.Rows:][:size], a.v.Row(t.first + t.lo + i)[col+element:])
		}
	}
}

// attend works out the head that starts at a column, for count tokens from one on.
func (a *spanAttention) attend(t *spanTask, col, from, count int) {
	lo, hi := a.reach(from, from+count, t.hi)
	stride, queries := rowStride(roundUp(hi-lo, panel.Rows)), a.q.data[(t.first+from)*a.q.stride+col:]
	for at := lo; at < hi; at += panel.Rows {
		a.product(t.scores[at-lo:], stride, queries, a.q.stride, kernel.View[byte](t.keys[(at-t.lo)*a.padded:]), a.HeadSize, count, false)
	}
	var sums [spanQueries]float32
	for i := range count {
		sums[i] = a.weigh(t.scores[i*stride:][:roundUp(hi-lo, kernel.Lanes)], max(0, from+i-a.Back)-lo, min(hi, from+i+1+a.Ahead)-lo)
	}
	for element := 0; element < a.HeadSize; element += panel.Rows {
		for at := lo; at < hi; at += spanColumns {
			values := kernel.View[byte](t.values[element*(t.hi-t.lo)+(at-t.lo)*panel.Rows:])
			a.product(t.mixed[element:], a.padded, t.scores[at-lo:], stride, values, min(spanColumns, hi-at), count, at > lo)
		}
	}
	for i := range count {
		a.scale(a.out.Row(t.first + from + i)[col:][:a.HeadSize], t.mixed[i*a.padded:], 1/sums[i])
	}
}

// weigh turns the scores from lo to hi-1 into weights, and the rest into zeros. It returns their sum.
func (a *spanAttention) weigh(scores []float32, lo, hi int) float32 {
	for _, unseen := range [...][]float32{scores[:lo], scores[hi:]} {
		for i := range unseen {
			unseen[i] = float32(math.Inf(-1))
		}
	}
	_, sum := a.softmax(scores)
	return sum
}

func (a *spanAttention) work(p *Pass) plugin.Work {
	pairs := 0
	for _, span := range p.spans {
		for i := range span.Tokens {
			pairs += min(i, a.Back) + 1 + min(len(span.Tokens)-1-i, a.Ahead)
		}
	}
	return multiplying(graph.Float, 0, 2*pairs*a.q.width)
}

func compileKeepFirst(c *Compiler, _ graph.KeepFirst, n *graph.Node) []Job {
	x, out := c.Floats(n.In[0]), c.Floats(n.Out[0])
	return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) {
		_, first := w.spanOf(w.outputs[row])
		copy(out.Row(row), x.Row(first))
	})}
}

func compileSegments(c *Compiler, op graph.Segments, n *graph.Node) []Job {
	table, out := c.Vector(op.Table), c.Floats(n.Out[0])
	return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) {
		span, first := w.spanOf(row)
		copy(out.Row(row), table[span.Segment(row-first)*out.width:])
	})}
}

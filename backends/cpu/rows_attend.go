package cpu

import (
	"math"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// RowSource is one history that some queries attend to, and the partial result that it gives.
type RowSource struct {
	History *graph.History
	// Selected is nil if all the visible rows count.
	Selected, Result *graph.Value
}

// rowAttention takes one panel of one token's heads through a history. The rows
// come in hand from the first that the token sees, whichever step it is in.
type rowAttention struct {
	rowScorer
	selected, out *Floats
	softmax       kernel.SoftmaxFunc
	scale         kernel.ScaleFunc
}

func compileAttendRows(c *Compiler, op graph.AttendRows, n *graph.Node) []Job {
	source := RowSource{History: op.History, Result: n.Out[0]}
	if len(n.In) > 2 {
		source.Selected = n.In[2]
	}
	return []Job{c.AttendRows(n.In[0], op.Scale, source)}
}

// AttendRows returns the job that gives the partial result of each source. They
// have rows of one width, so the queries are packed once for all.
func (c *Compiler) AttendRows(queries *graph.Value, scale float32, sources ...RowSource) Job {
	parts, q := make([]rowAttention, len(sources)), c.Floats(queries)
	for i, s := range sources {
		parts[i] = rowAttention{c.rowScorer(s.History, queries), nil, c.Floats(s.Result), Pick(c, kernel.Softmax()), Pick(c, kernel.Scale())}
		if s.Selected != nil {
			parts[i].selected = c.Floats(s.Selected)
		}
	}
	r := parts[0].rowScorer
	c.Reserve(2*r.panelFloats() + r.stagedFloats() + 2*stagedRows*panel.Rows)
	return Job{
		Tasks: func(p *Pass) int { return len(p.rows) * r.panels() },
		Run: func(w *Worker, task int) {
			token, index, free := task/r.panels(), task%r.panels(), w.Scratch
			packed := cut(&free, r.panelFloats())
			heads := r.pack(packed, q.Row(token), index, scale)
			for i := range parts {
				result := parts[i].out.Row(token)[index*panel.Rows*(r.layout.Width+graph.PartialExtra):]
				parts[i].attend(w.Pass, token, packed, heads, result, free)
			}
		},
	}
}

func (a *rowAttention) attend(p *Pass, token int, packed []float32, heads int, result, free []float32) {
	width, padded := a.layout.Width, a.layout.padded
	totals, staged := cut(&free, a.panelFloats()), cut(&free, a.stagedFloats())
	scores, weights := cut(&free, stagedRows*panel.Rows), cut(&free, stagedRows*panel.Rows)
	var running [panel.Rows]runningSoftmax
	clear(totals)

	first, end := a.visible(p.rows[token].position)
	if a.selected != nil {
		end = min(end, a.selected.width)
	}
	for ; first < end; first += stagedRows {
		rows := min(stagedRows, end-first)
		for i := range rows {
			index := first + i
			if a.selected != nil {
				index = int(a.selected.Row(token)[index])
			}
			a.stage(staged, i, p.rows[token].sequence, index)
		}
		a.score(scores, packed, staged, rows)
		for head := range heads {
			own := weights[head*stagedRows:][:roundUp(rows, kernel.Lanes)]
			for i := range own {
				own[i] = scores[i*panel.Rows+head]
				if i >= rows {
					own[i] = float32(math.Inf(-1))
				}
			}
			keep, take := running[head].add(a.softmax(own))
			a.rescale(totals[head*padded:][:padded], keep)
			a.rescale(own, take)
		}
		for col := 0; col < padded; col += panel.Run {
			a.product(totals[col:], padded, weights, stagedRows, kernel.View[byte](staged[col*stagedRows:]), rows, heads, true)
		}
	}
	for head, r := range running[:heads] {
		own := result[head*(width+graph.PartialExtra):]
		copy(own[:width], totals[head*padded:])
		own[width], own[width+1] = r.peak, r.sum
	}
}

func (a *rowAttention) rescale(x []float32, factor float32) {
	if factor != 1 {
		a.scale(x, x, factor)
	}
}

// runningSoftmax is the peak of the scores so far, and the sum of their weights under it.
type runningSoftmax struct{ peak, sum float32 }

// add takes in more scores, and returns the factors for the old weights and for the new.
func (r *runningSoftmax) add(peak, sum float32) (keep, take float32) {
	if r.sum == 0 {
		r.peak = peak
	}
	higher := max(r.peak, peak)
	keep, take = kernel.Decay(r.peak-higher), kernel.Decay(peak-higher)
	r.peak, r.sum = higher, float32(r.sum*keep)+float32(sum*take)
	return keep, take
}

func compileMergeAttention(c *Compiler, op graph.MergeAttention, n *graph.Node) []Job {
	merge, out := c.MergeAttention(op, n.In), c.Floats(n.Out[0])
	return []Job{c.EachRow(n.Out[0], func(_ *Worker, row int) { merge(out.Row(row), row) })}
}

// MergeAttention returns the operation on one row of the partial results.
func (c *Compiler) MergeAttention(op graph.MergeAttention, partials []*graph.Value) func(dst []float32, row int) {
	sinks, parts, stride := c.Vector(op.Sinks), c.allFloats(partials), partials[0].Width/op.Sinks.Cols()
	width := stride - graph.PartialExtra
	blend := pickFor(c, kernel.Blend(), width)
	return func(dst []float32, row int) {
		clear(dst)
		for head, sink := range sinks {
			whole := runningSoftmax{sink, 1}
			for _, part := range parts {
				own := part.Row(row)[head*stride:]
				if own[width+1] != 0 {
					whole.add(own[width], own[width+1])
				}
			}
			for _, part := range parts {
				own := part.Row(row)[head*stride:]
				if own[width+1] != 0 {
					blend(dst[head*width:][:width], own, 1, kernel.Decay(own[width]-whole.peak)/whole.sum)
				}
			}
		}
	}
}

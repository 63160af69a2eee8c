package cpu

import (
	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// stagedRows is how many rows of a history are in hand at once. It is a multiple
// of kernel.Lanes, and of the float product's unrolling in every tier.
const stagedRows = 48

// rowScorer multiplies a token's heads by rows of a history. All heads read the
// same rows, so here the heads make the panel, 32 at a time, and the rows pass by it.
type rowScorer struct {
	layout  *historyLayout
	heads   int
	product kernel.FloatFunc
	widen   kernel.WidenFunc
}

func (c *Compiler) rowScorer(h *graph.History, q *graph.Value) rowScorer {
	return rowScorer{c.caches.states.histories[h.Index], q.Width / h.Width, Pick(c, kernel.Float(dtype.F32)), Pick(c, kernel.Widen())}
}

func (r rowScorer) panels() int { return ceilDiv(r.heads, panel.Rows) }

// panelFloats and stagedFloats are the sizes of a panel of heads, and of the rows in hand.
func (r rowScorer) panelFloats() int  { return panel.Rows * r.layout.padded }
func (r rowScorer) stagedFloats() int { return stagedRows * r.layout.padded }

// visible gives the rows that a position sees, from first to end-1.
func (r rowScorer) visible(position int) (first, end int) {
	end = (position + 1) / r.layout.Domain.Block()
	if r.layout.Keep > 0 {
		first = max(0, end-r.layout.Keep)
	}
	return first, end
}

// pack makes one panel of a token's queries, and returns how many heads it has.
func (r rowScorer) pack(dst, q []float32, index int, factor float32) (heads int) {
	width := r.layout.Width
	heads = min(panel.Rows, r.heads-index*panel.Rows)
	if heads < panel.Rows || width < r.layout.padded {
		clear(dst[:r.panelFloats()])
	}
	q = q[index*panel.Rows*width:]
	// A stretch of the panel at a time, which stays in the first-level cache.
	for col := 0; col < width; col += floatCols {
		for head := range heads {
			for i, v := range q[head*width:][col:min(col+floatCols, width)] {
				dst[(col+i)*panel.Rows+head] = v * factor
			}
		}
	}
	return heads
}

// stage copies a row to a place among those in hand. These lie a run at a time, so
// that each run is also a panel with a column for each row.
func (r rowScorer) stage(staged []float32, place int, s *sequence, index int) {
	const stride = stagedRows * panel.Run
	row := s.row(r.layout, index)
	staged = staged[place*panel.Run : r.stagedFloats()]
	if r.layout.Half {
		r.widen(staged, stride, kernel.View[uint16](row))
		return
	}
	for run, floats := 0, kernel.View[float32](row); run*panel.Run < len(floats); run++ {
		copy(staged[run*stride:][:panel.Run], floats[run*panel.Run:])
	}
}

// score writes, for each of the rows in hand, its products with the 32 heads of a panel.
func (r rowScorer) score(scores, heads, staged []float32, rows int) {
	for col := 0; col < r.layout.padded; col += panel.Run {
		r.product(scores, panel.Rows, staged[col*stagedRows:], panel.Run, kernel.View[byte](heads[col*panel.Rows:]), panel.Run, rows, col > 0)
	}
}

// cut takes n floats off the front of some scratch memory.
func cut(free *[]float32, n int) []float32 {
	taken := (*free)[:n:n]
	*free = (*free)[n:]
	return taken
}

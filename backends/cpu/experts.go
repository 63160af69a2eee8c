package cpu

import (
	"fmt"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// expertTiler runs the tiles of all the chosen experts as one job. A tile is one panel
// of an expert, for a group of its visits. Their inputs are gathered side by side, so the
// kernels of a plain product serve, and a token's sums do not depend on its company.
type expertTiler[T any] struct {
	stack     *stack
	multiply  panelFunc[T]
	in        *graph.Value
	choices   *Floats
	itinerary *itinerary
	shared    *Floats
	// maxRows bounds a group, and stretchCols what is packed at once.
	maxRows, stretchCols int
	lead, far            int
	// packed, if not nil, is read in place of the stack's stored rows.
	packed *matrix
	// lone, if not nil, multiplies one visit's inputs by a panel's stored rows.
	lone func(w *Worker, sums []float32, rows, ahead []byte, x []T)
	// gather copies the inputs of some visits to x, and returns their stride there.
	gather func(p *Pass, x []T, visits []visit) int
}

// gathered is the inputs that a worker holds. Its tasks are neighbours, so most find theirs there.
type gathered struct {
	memory []byte
	of     gathering
	stride int
	// task is the last that read them, and step how far that was from the one before.
	task, step int
}

type gathering struct {
	turn, group int
	in          *graph.Value
}

func (c *Compiler) expertTiler(weight *graph.Weight, m method, in, choices *graph.Value) tiler {
	// Slots that share one input all find it at the start of the row.
	cols, slotStep := weight.Cols(), weight.Cols()
	if in.Width == cols {
		slotStep = 0
	} else if in.Width != choices.Width*cols {
		c.Fail(fmt.Errorf("tensor %s has shape %v, but its input is %d wide for %d slots", weight.Name, weight.Shape, in.Width, choices.Width))
	}
	if m.blocks == nil {
		return newExpertTiler(c, weight, in, choices, m.cols, m.floats, gatherFloats(c.Floats(in), cols, slotStep))
	}
	e := newExpertTiler(c, weight, in, choices, m.cols, m.blocks, gatherBlocks(c.blocksOf(in), cols/panel.Run, slotStep/panel.Run))
	e.far = m.far
	if m.stored != nil {
		stored, book := Pick(c, kernel.Stored(m.stored)), m.stored.Codebook()
		e.lone = func(w *Worker, sums []float32, rows, ahead []byte, x []panel.Block) {
			stored((*[TileCols]float32)(sums), rows, book, x[:cols/panel.Run], w.packed, ahead, m.far > 0)
		}
	}
	return e
}

func newExpertTiler[T any](c *Compiler, weight *graph.Weight, in, choices *graph.Value, stretchCols int,
	multiply panelFunc[T], gather func(*Pass, []T, []visit) int,
) *expertTiler[T] {
	e := &expertTiler[T]{
		stack: c.stack(weight), multiply: multiply, in: in, choices: c.Floats(choices), itinerary: &c.itinerary, shared: c.shared,
		maxRows: c.settings.tallest(in.Format, weight.Cols()), stretchCols: stretchCols, gather: gather, lead: c.settings.prefillPrefetch,
	}
	if e.stack.views == nil {
		e.packed = c.matrix(weight)
	} else {
		c.packable = append(c.packable, packable{weight, c.settings, &e.packed})
	}
	c.sharedCount = max(c.sharedCount, itineraryFloats(e.stack.experts, c.batch*choices.Width))
	c.gatherBytes = max(c.gatherBytes, valueBytes(&graph.Value{Format: in.Format, Width: weight.Cols()}, e.maxRows))
	return e
}

func gatherBlocks(in *blocks, runs, slotStep int) func(*Pass, []panel.Block, []visit) int {
	return func(p *Pass, x []panel.Block, visits []visit) int {
		from, to := in.stride(p), len(visits)|1
		for run := range runs {
			for i, v := range visits {
				x[run*to+i] = in.data[(int(v.slot)*slotStep+run)*from+int(v.row)]
			}
		}
		return to
	}
}

func gatherFloats(in *Floats, cols, slotStep int) func(*Pass, []float32, []visit) int {
	stride := rowStride(cols)
	return func(_ *Pass, x []float32, visits []visit) int {
		for i, v := range visits {
			copy(x[i*stride:][:cols], in.Row(int(v.row))[int(v.slot)*slotStep:])
		}
		return stride
	}
}

func (e *expertTiler[T]) tasks(p *Pass) int {
	e.itinerary.sort(e.shared.data, e.choices, p.Rows(e.in.Domain), e.stack.experts, e.maxRows)
	return len(e.itinerary.groups) * e.stack.panels
}

func (e *expertTiler[T]) tile(w *Worker, task int, buffer []float32) Tile {
	s, held := e.stack, &w.gathered
	which, index := task/s.panels, task%s.panels
	g := e.itinerary.groups[which]
	t := Tile{Col: index * TileCols, Cols: min(TileCols, s.rows-index*TileCols), visits: e.itinerary.visits[g.first:g.end], part: s.rows}
	t.Sums = buffer[:len(t.visits)*TileCols]

	x := kernel.View[T](held.memory)
	if want := (gathering{e.itinerary.turn, which, e.in}); held.of != want {
		held.stride, held.of = e.gather(w.Pass, x, t.visits), want
	}
	if e.packed != nil {
		e.packed.whole(&w.stretch, int(g.expert)*s.panels+index, e.lead, e.far)
		e.multiply(w, t.Sums, &w.stretch, x, held.stride)
		return t
	}
	rows, ahead := s.stored(int(g.expert), index), e.ahead(held, task, 1)
	if e.lone != nil && len(t.visits) == 1 && t.Cols == TileCols {
		e.lone(w, t.Sums, rows, ahead, x)
		return t
	}
	// Packing asks for the next task's rows in bursts, so the product before has them on their way.
	later := e.ahead(held, task, 2)
	for first := 0; first < s.cols; first += e.stretchCols {
		packed := &w.stretch
		*packed = s.packer.stretch(w.packed, rows, ahead, first, min(first+e.stretchCols, s.cols))
		packed.ahead, later = later, later[min(len(packed.weights), len(later)):]
		e.multiply(w, t.Sums, packed, x, held.stride)
	}
	return t
}

// ahead is the stored rows of the task that the worker is likely to reach after so many. One
// that is helping with another's share goes through it backwards.
func (e *expertTiler[T]) ahead(held *gathered, task, after int) []byte {
	if task != held.task {
		held.task, held.step = task, task-held.task
	}
	next, panels := task+after, e.stack.panels
	if held.step == -1 {
		next = task - after
	}
	next = max(0, min(next, len(e.itinerary.groups)*panels-1))
	return e.stack.stored(int(e.itinerary.groups[next/panels].expert), next%panels)
}

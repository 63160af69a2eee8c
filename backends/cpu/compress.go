package cpu

import (
	"fmt"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
)

// Periodic returns the look-up of a token's row.
func (c *Compiler) Periodic(op graph.Periodic) func(p *Pass, row int) []float32 {
	table, period, width := c.Vector(op.Table), op.Table.Rows(), op.Table.Cols()
	return func(p *Pass, row int) []float32 { return table[p.rows[row].position%period*width:][:width] }
}

func compilePeriodic(c *Compiler, op graph.Periodic, n *graph.Node) []Job {
	lookUp, out := c.Periodic(op), c.Floats(n.Out[0])
	return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) { copy(out.Row(row), lookUp(w.Pass, row)) })}
}

// Window finds the entries that a graph.Recall gives each block.
type Window struct {
	op     graph.Recall
	layout *historyLayout
	domain graph.Domain
	// There are count entries of width floats.
	count, width int
}

// Window returns the finder of a node's entries, for the rows of its domain.
func (c *Compiler) Window(op graph.Recall, domain graph.Domain) Window {
	w := Window{op, c.caches.states.histories[op.History.Index], domain, domain.Block(), op.History.Width}
	if op.Overlap {
		w.count, w.width = 2*w.count, w.width/2
	}
	if op.History.Keep < w.count {
		c.Fail(fmt.Errorf("a history that is recalled must keep the last %d rows, not %d", w.count, op.History.Keep))
	}
	c.Reserve(w.count)
	return w
}

// entries lists where a row's entries start in the history's memory, in the
// worker's scratch. Those from before position 0 are left out.
func (win Window) entries(w *Worker, row int) (s *sequence, starts []uint32) {
	s, block := w.locate(win.domain, row)
	starts, end := kernel.View[uint32](w.Scratch)[:0], block+win.domain.Block()
	for position := max(0, end-win.count); position < end; position++ {
		start := position % win.layout.rows * win.layout.padded
		if win.op.Overlap && position >= block {
			start += win.width
		}
		starts = append(starts, uint32(start))
	}
	return s, starts
}

func (win Window) memory(s *sequence) []float32 {
	return kernel.View[float32](s.fixed()[win.layout.offset:][:win.layout.rows*win.layout.rowBytes])
}

func (win Window) copyTo(dst []float32, s *sequence, starts []uint32) {
	missing, memory := (win.count-len(starts))*win.width, win.memory(s)
	for i := range missing {
		dst[i] = win.op.Fill
	}
	for i, start := range starts {
		copy(dst[missing+i*win.width:][:win.width], memory[start:])
	}
}

// Recall returns the job that writes each value from its window. The windows are
// of histories of one shape, so a row's entries are found once for all.
func (c *Compiler) Recall(windows []Window, values []*graph.Value) Job {
	outs := c.allFloats(values)
	return c.EachRow(values[0], func(w *Worker, row int) {
		s, starts := windows[0].entries(w, row)
		for i, window := range windows {
			window.copyTo(outs[i].Row(row), s, starts)
		}
	})
}

func compileRecall(c *Compiler, op graph.Recall, n *graph.Node) []Job {
	return []Job{c.Recall([]Window{c.Window(op, n.Out[0].Domain)}, n.Out)}
}

// PoolWindows returns the job that pools entries where they lie, in two histories
// of one shape. It leaves out those from before position 0, which have no weight.
func (c *Compiler) PoolWindows(values, scores Window, result *graph.Value) Job {
	pool, out := pickFor(c, kernel.Pool(), result.Width), c.Floats(result)
	return c.eachHeavyRow(result, func(w *Worker, row int) {
		s, starts := values.entries(w, row)
		pool(out.Row(row), values.memory(s), scores.memory(s), starts)
	})
}

func compilePool(c *Compiler, _ graph.Pool, n *graph.Node) []Job {
	values, scores, out, width := c.Floats(n.In[0]), c.Floats(n.In[1]), c.Floats(n.Out[0]), n.Out[0].Width
	pool, starts := pickFor(c, kernel.Pool(), width), make([]uint32, n.In[0].Width/width)
	for i := range starts {
		starts[i] = uint32(i * width)
	}
	return []Job{c.eachHeavyRow(n.Out[0], func(_ *Worker, row int) { pool(out.Row(row), values.Row(row), scores.Row(row), starts) })}
}

// eachHeavyRow is EachRow where one row is work enough for a task.
func (*Compiler) eachHeavyRow(v *graph.Value, do func(w *Worker, row int)) Job {
	return Job{Tasks: func(p *Pass) int { return p.Rows(v.Domain) }, Run: do}
}

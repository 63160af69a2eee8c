package cpu

import (
	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
)

// The kernels of recurrent layers. A task takes one sequence's tokens in order, for
// some columns or one head, so a prompt gives the same bits however it is cut.

const (
	// convolveCols keeps a task's taps and rows in the first-level cache.
	convolveCols = 768
	// deltaTokens is how many tokens pass through one part of a head's memory before the next part.
	deltaTokens = 64
)

// eachSpan is the job that has some tasks for each sequence of a step.
func eachSpan(state carry, tasks int, do func(task, first, end int, before, after []float32)) Job {
	return Job{
		Tasks: func(p *Pass) int { return p.spanCount() * tasks },
		Run: func(w *Worker, task int) {
			first, end := w.spanRows(task / tasks)
			before, after := state.of(w.Pass, task/tasks)
			do(task%tasks, first, end, before, after)
		},
	}
}

func compileConvolve(c *Compiler, op graph.Convolve, n *graph.Node) []Job {
	x, out := c.Floats(n.In[0]), c.Floats(n.Out[0])
	width, past := x.width, op.Kernel.Cols()-1
	taps := make([]float32, (past+1)*width)
	for i, tap := range c.Vector(op.Kernel) {
		taps[i%(past+1)*width+i/(past+1)] = tap
	}
	mul, mulAdd := pickFor(c, kernel.Mul(), width), pickFor(c, kernel.MulAdd(), width)
	return []Job{eachSpan(c.carry(op.Past), ceilDiv(width, convolveCols), func(task, first, end int, before, after []float32) {
		from, to := task*convolveCols, min((task+1)*convolveCols, width)
		part := func(rows []float32, i int) []float32 { return rows[i*width+from : i*width+to] }
		input := func(row int) []float32 {
			if row < first {
				return part(before, past+row-first)
			}
			return x.Row(row)[from:to]
		}
		for row := first; row < end; row++ {
			dst := out.Row(row)[from:to]
			mul(dst, input(row-past), part(taps, 0))
			for tap := 1; tap <= past; tap++ {
				mulAdd(dst, input(row-past+tap), part(taps, tap))
			}
		}
		for i := range past {
			copy(part(after, i), input(end-past+i))
		}
	})}
}

// compileDeltaRule keeps a head's memory in parts of kernel.DeltaCols columns.
func compileDeltaRule(c *Compiler, op graph.DeltaRule, n *graph.Node) []Job {
	in, out, rates := c.allFloats(n.In), c.Floats(n.Out[0]), c.Vector(op.Rates)
	q, k, v, time, strength := in[0], in[1], in[2], in[3], in[4]
	delta := kernel.Delta().Portable
	if op.ValueSize%kernel.DeltaCols == 0 {
		delta = pickFor(c, kernel.Delta(), op.KeySize)
	}
	return []Job{eachSpan(c.carry(op.Memory), op.Values, func(head, first, end int, before, after []float32) {
		key := head / op.Run() % op.Keys * op.KeySize
		var decays [deltaTokens]float32
		for ; first < end; first, before = first+deltaTokens, after {
			decays := decays[:min(deltaTokens, end-first)]
			for i := range decays {
				decays[i] = kernel.Decay(float32(rates[head] * time.Row(first + i)[head]))
			}
			for from, last := head*op.ValueSize, (head+1)*op.ValueSize; from < last; from += kernel.DeltaCols {
				to := min(from+kernel.DeltaCols, last)
				read, written := before[from*op.KeySize:to*op.KeySize], after[from*op.KeySize:to*op.KeySize]
				for i, decay := range decays {
					row := first + i
					delta(out.Row(row)[from:to], written, read, q.Row(row)[key:key+op.KeySize], k.Row(row)[key:key+op.KeySize],
						v.Row(row)[from:to], decay, strength.Row(row)[head])
					read = written
				}
			}
		}
	})}
}

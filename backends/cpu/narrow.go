package cpu

import (
	"fmt"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

const (
	// NarrowCols is the widest result of a [Compiler.NarrowProduct].
	NarrowCols = 8 * TileCols

	// narrowStretch is how much of each of a task's rows is made at once. It all stays in the first-level cache.
	narrowStretch = 256
)

// NarrowProduct returns the job that multiplies rows which are not in memory by a
// float matrix. A task takes a few rows past all of the matrix. It calls begin once
// for each, and then load, with what that returned, for each stretch from column col on.
func (c *Compiler) NarrowProduct(weight *graph.Weight, result *graph.Value,
	begin func(row int) float32, load func(dst []float32, row, col int, begun float32),
) Job {
	if weight.Type.Quantized() || weight.Rows() > NarrowCols {
		c.Fail(fmt.Errorf("tensor %s is %s with shape %v, which is no narrow float matrix", weight.Name, weight.Type, weight.Shape))
		return Job{}
	}
	const stride = narrowStretch + lineFloats
	m, out, product, cols := c.matrix(weight), c.Floats(result), Pick(c, kernel.Float(weight.Type)), weight.Cols()
	c.meterProduct(weight, graph.Float, result.Domain)
	c.Reserve(rowMultiple * (stride + NarrowCols))
	return Job{
		Tasks: func(p *Pass) int { return ceilDiv(p.Rows(result.Domain), rowMultiple) },
		Run: func(w *Worker, task int) {
			first, free := task*rowMultiple, w.Scratch
			rows := min(rowMultiple, w.Rows(result.Domain)-first)
			x, sums := cut(&free, rowMultiple*stride), cut(&free, rowMultiple*NarrowCols)
			var begun [rowMultiple]float32
			for i := range rows {
				begun[i] = begin(first + i)
			}
			for col := 0; col < cols; col += narrowStretch {
				n := min(narrowStretch, cols-col)
				for i := range rows {
					load(x[i*stride:][:n], first+i, col, begun[i])
				}
				for index := range m.panels {
					product(sums[index*TileCols:], NarrowCols, x, stride, m.panel(index)[panel.Rows*weight.Type.Bytes(col):], n, rows, col > 0)
				}
			}
			for i := range rows {
				copy(out.Row(first+i), sums[i*NarrowCols:])
			}
		},
	}
}

package cpu

import (
	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// The pieces that the plain graph's element-wise kernels are made of. A fusion
// that is made of them too gives the same bits. Each takes slices whose length
// is a multiple of width above zero, and may write its result over an input.

// Add returns dst = a + b.
func (c *Compiler) Add(width int) func(dst, a, b []float32) {
	return checkedBinary(pickFor(c, kernel.Add(), width))
}

// Mul returns dst = a * b.
func (c *Compiler) Mul(width int) func(dst, a, b []float32) {
	return checkedBinary(pickFor(c, kernel.Mul(), width))
}

// Scale returns dst = x * factor.
func (c *Compiler) Scale(width int) func(dst, x []float32, factor float32) {
	scale := pickFor(c, kernel.Scale(), width)
	return func(dst, x []float32, factor float32) {
		_ = x[len(dst)-1]
		scale(dst, x, factor)
	}
}

// checkedBinary turns a wrong length into a panic, which assembly would not.
func checkedBinary(f kernel.Binary) kernel.Binary {
	return func(dst, a, b []float32) {
		last := len(dst) - 1
		_, _ = a[last], b[last]
		f(dst, a, b)
	}
}

// silu returns the activation.
func (c *Compiler) silu(width int) func(dst, x []float32) {
	return checkedUnary(pickFor(c, kernel.SiLU(), width))
}

// gelu returns the activation.
func (c *Compiler) gelu(width int) func(dst, x []float32) {
	return checkedUnary(pickFor(c, kernel.GELU(), width))
}

func checkedUnary(f kernel.Unary) kernel.Unary {
	return func(dst, x []float32) {
		_ = x[len(dst)-1]
		f(dst, x)
	}
}

// Rotate returns the operation on whole runs of 32.
func (c *Compiler) Rotate() func(dst, x []float32) {
	rotate := Pick(c, kernel.Rotate())
	return func(dst, x []float32) {
		last := roundUp(len(dst), panel.Run) - 1
		_, _ = dst[last], x[last]
		rotate(dst, x)
	}
}

// Norm returns the operation on one row.
func (c *Compiler) Norm(op graph.RMSNorm) func(dst, x []float32) {
	scale := c.Vector(op.Scale)
	norm := pickFor(c, kernel.Norm(), len(scale))
	return func(dst, x []float32) {
		last := roundUp(len(dst), len(scale)) - 1
		_, _ = dst[last], x[last]
		norm(dst, x, scale, op.Epsilon)
	}
}

// NormFactor returns what the operation multiplies a row by, before its scale.
func (c *Compiler) NormFactor(op graph.RMSNorm) func(x []float32) float32 {
	width := op.Scale.Cols()
	factor := pickFor(c, kernel.NormFactor(), width)
	return func(x []float32) float32 { return factor(x[:width], op.Epsilon) }
}

// Quantizer writes an Int8 value.
type Quantizer struct {
	out      *blocks
	quantize kernel.QuantizeFunc
}

// Quantizer returns the writer of an Int8 value.
func (c *Compiler) Quantizer(v *graph.Value) Quantizer {
	return Quantizer{c.blocksOf(v), Pick(c, kernel.Quantize())}
}

// Row writes one whole row.
func (q Quantizer) Row(w *Worker, row int, x []float32) {
	stride := q.out.stride(w.Pass)
	q.quantize(q.out.data[row:][:(len(x)/panel.Run-1)*stride+1], stride, x)
}

// Tile writes the part of the value that a tile covers. An expert's rows must be a multiple of TileCols.
func (q Quantizer) Tile(w *Worker, t Tile) {
	stride := q.out.stride(w.Pass)
	if t.visits == nil {
		q.quantize(q.out.data[t.Col/panel.Run*stride+t.Row:][:t.Rows()], 1, t.Sums)
	}
	for i, v := range t.visits {
		q.quantize(q.out.data[(int(v.slot)*t.part+t.Col)/panel.Run*stride+int(v.row):][:1], 1, t.Sums[i*TileCols:][:TileCols])
	}
}

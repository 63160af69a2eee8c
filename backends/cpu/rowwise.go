package cpu

import (
	"slices"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
)

// offsetFloats is how many elements are offset at once. It is whole vectors.
const offsetFloats = 256

// RowFunc writes a row of a result from a row of the same width. Dst may be x.
type RowFunc = func(dst, x []float32)

// Rowwise returns the plain graph's arithmetic for an operation that turns each row
// into one of the same width, or nil for any other.
func (c *Compiler) Rowwise(op graph.Op, width int) RowFunc {
	switch op := op.(type) {
	case graph.RMSNorm:
		return c.Norm(op)
	case graph.SiLU:
		return c.silu(width)
	case graph.GELU:
		return c.gelu(width)
	case graph.ExactGELU:
		return checkedUnary(pickFor(c, kernel.ExactGELU(), width))
	case graph.LayerNorm:
		norm, scale, shift := pickFor(c, kernel.LayerNorm(), width), c.Vector(op.Scale), c.Vector(op.Shift)
		return func(dst, x []float32) { norm(dst[:len(scale)], x[:len(shift)], scale, shift, op.Epsilon) }
	case graph.Sigmoid:
		return checkedUnary(pickFor(c, kernel.Sigmoid(), width))
	case graph.Softplus:
		return checkedUnary(pickFor(c, kernel.Softplus(), width))
	case graph.Sqrt:
		return checkedUnary(pickFor(c, kernel.Sqrt(), width))
	case graph.Clamp:
		return c.clamp(op, width)
	case graph.Scale:
		return c.scaling(kernel.Scale(), width, op.Factor)
	case graph.SoftCap:
		return c.scaling(kernel.SoftCap(), width, op.Limit)
	case graph.Gain:
		if scalar := c.Vector(op.Scalar); len(scalar) > 0 {
			return c.scaling(kernel.Scale(), width, scalar[0])
		}
	case graph.Bias:
		add, bias := c.Add(width), c.Vector(op.Vector)
		return func(dst, x []float32) { add(dst, x, bias) }
	case graph.Offset:
		return c.offset(op.Amount, width)
	case graph.StreamWeights:
		return c.streamWeights(op)
	case graph.RoundFP8:
		return c.rounding(kernel.E4M3(), graph.FP8Block, op.Count)
	case graph.RoundFP4:
		return c.rounding(kernel.E2M1(), graph.FP4Block, width)
	case graph.Hadamard:
		return c.hadamard(op.Size)
	case graph.Normalize:
		return func(dst, x []float32) { normalize(dst, x, op.Floor) }
	case graph.Softmax:
		softmax, scale := pickFor(c, kernel.Softmax(), width), pickFor(c, kernel.Scale(), width)
		return func(dst, x []float32) {
			copy(dst, x)
			_, sum := softmax(dst)
			scale(dst, dst, 1/sum)
		}
	}
	return nil
}

// rowwise makes the kernel of such an operation.
func rowwise[T graph.Op]() Kernel {
	return For(func(c *Compiler, op T, n *graph.Node) []Job { return c.unary(n, c.Rowwise(op, n.Out[0].Width)) })
}

// clamp returns the operation on slices whose length is a multiple of width.
func (c *Compiler) clamp(op graph.Clamp, width int) RowFunc {
	clamp := pickFor(c, kernel.Clamp(), width)
	return checkedUnary(func(dst, x []float32) { clamp(dst, x, op.Min, op.Max) })
}

// offset returns the operation on slices whose length is a multiple of width.
func (c *Compiler) offset(amount float32, width int) RowFunc {
	add, amounts := c.Add(width), slices.Repeat([]float32{amount}, offsetFloats)
	return func(dst, x []float32) {
		for at := 0; at < len(dst); at += offsetFloats {
			add(dst[at:min(at+offsetFloats, len(dst))], x[at:], amounts)
		}
	}
}

func (c *Compiler) scaling(r Routine[kernel.ScaleFunc], width int, factor float32) RowFunc {
	scale := pickFor(c, r, width)
	return checkedUnary(func(dst, x []float32) { scale(dst, x, factor) })
}

func normalize(dst, x []float32, floor float32) {
	var sum float32
	for _, v := range x {
		sum += v
	}
	for i := range dst {
		dst[i] = x[i] / max(sum, floor)
	}
}

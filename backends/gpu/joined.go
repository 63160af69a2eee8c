package gpu

import (
	"slices"
	"sync"

	"github.com/jacquard/jacquard/backends/gpu/kernels"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/shader"
)

// mostJoined is how many results product.h has.
const mostJoined = 3

// Products is [Compiler.Product] for several products of one input, each into its buffer.
// Those whose matrices can pass for one tall one share their launches.
func (c *Compiler) Products(ops []graph.Product, x *graph.Value, results []*Buffer) []Launch {
	var (
		lists [][]Launch
		each  = make([]Product, len(ops))
	)
	for i, op := range ops {
		if !c.areProducts(op) {
			return nil
		}
		each[i] = c.describe(op)
	}
	for first := 0; first < len(ops); {
		tall, args, count := c.matrix(each[first].Weight), Args{}, 1
		for ; first+count < len(ops) && count < mostJoined && tall.last == nil; count++ {
			next := first + count
			taller := c.stack(tall, c.matrix(each[next].Weight))
			if taller == nil {
				break
			}
			if !alike(each[first], each[next]) {
				if !c.mixes(each[first], each[next], x) {
					break
				}
				taller.last = each[next].Weight
			}
			if count == 1 {
				args = Args{"second_row": tall.parts[0].rows, "third_row": taller.parts[0].rows, "y_second": results[next]}
			} else {
				args["y_third"] = results[next]
			}
			tall = taller
		}
		lists = append(lists, c.multiply(each[first], tall, []*graph.Value{x}, Output{Buffer: results[first]}, args))
		first += count
	}
	return Together(lists...)
}

// Gated is the one launch that multiplies the sums of gate, after some steps, by those of up. The result
// may be Int8. It is only for the vector kernel and for matrices that are alike: otherwise it returns nil.
func (c *Compiler) Gated(gate, up graph.Op, steps Steps, in []*graph.Value, result *Buffer, format graph.Format) []Launch {
	if !c.areProducts(gate, up) {
		return nil
	}
	kinds := c.kinds
	g, u := c.describe(gate), c.describe(up)
	first, second := c.matrix(g.Weight), c.matrix(u.Weight)
	both := c.span(first, second)
	if both == nil || !alike(g, u) || c.tiled(g, in[0])(c.largest) || format == graph.Int8 && first.parts[0].rows%panel.Rows != 0 {
		c.kinds = kinds
		return nil
	}
	return c.multiply(g, first, in, Output{Buffer: result, Steps: steps}, Args{
		"weights": both, "weight_quads": both, "gated_words": (second.parts[0].buffer.offset - both.offset) / 4, "quantize": format == graph.Int8,
	})
}

// alike reports whether one program, with one set of arguments, serves both.
func alike(a, b Product) bool {
	return a.Weight.Type == b.Weight.Type && a.Step == b.Step && a.Tile.File == b.Tile.File && a.Tile.Variant == b.Tile.Variant && len(a.TileArgs)+len(b.TileArgs) == 0
}

// vectorPrograms are the variants of product_vector.k.
var vectorPrograms = sync.OnceValues(func() ([]shader.Program, error) { return shader.Parse("product_vector", kernels.Files) })

// mixes reports whether the vector kernel takes every step, and has a variant for a matrix of one type after those of another.
func (c *Compiler) mixes(first, last Product, x *graph.Value) bool {
	programs, err := vectorPrograms()
	if err != nil {
		c.Fail(err)
	}
	variant := vectorProgram(first.Weight, last.Weight).Variant
	return !c.tiled(first, x)(c.largest) && slices.ContainsFunc(programs, func(p shader.Program) bool { return p.Variant == variant })
}

// span returns the memory from the start of one matrix to the end of a later one, or nil if no buffer can hold that.
func (c *Compiler) span(first, second *matrix) *Buffer {
	from, to := first.parts[0].buffer, second.parts[0].buffer
	bytes := to.offset + to.bytes - from.offset
	if len(first.parts)+len(second.parts) > 2 || from.chunk != to.chunk || to.offset <= from.offset || bytes > c.limits.MaxBuffer {
		return nil
	}
	return from.slice(0, bytes)
}

// stack returns two matrices as one, or nil unless the second's rows follow the first's with no gap.
func (c *Compiler) stack(upper, lower *matrix) *matrix {
	both, top, bottom := c.span(upper, lower), upper.parts[0], lower.parts[0]
	if both == nil || both.bytes != top.buffer.bytes+bottom.buffer.bytes || top.rows%panel.Rows != 0 {
		return nil
	}
	tall := *upper
	tall.parts = []part{{buffer: both, rows: top.rows + bottom.rows, experts: 1}}
	return &tall
}

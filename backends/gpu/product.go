package gpu

import (
	"cmp"
	"fmt"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/graph"
)

// The shapes of the products' work groups, as product_vector.k and tile.h have them.
const (
	vectorRows, vectorItems = 32, 8
	tileRows, tileItems     = 64, 32
	// listWords is the size of a list that group_experts.k makes.
	listWords = 2 + tileItems
	// tiledFrom is the fewest rows for which fast prefill takes a tiled kernel.
	tiledFrom = 8
)

// Product describes one way to multiply by a matrix, or by a stack of experts.
type Product struct {
	Weight *graph.Weight
	// Step, if not 0, rounds a rotated type's centroids to its multiples.
	Step float32
	// Tile, if it has a File, takes the place of the plain graph's tiled kernel. It has
	// the interface of tile.h, with TileArgs beside. A group takes TileRows rows, or 64,
	// and TileItems tokens, or 32; one for experts always takes 32.
	Tile                Program
	TileArgs            Args
	TileRows, TileItems int
	// Prepare, if not nil, returns a launch that gives Tile its input in another form, and the arguments that name that.
	Prepare func(c *Compiler, x *graph.Value) (Launch, Args)
}

// Output is where a product's sums go, and what is done to them on the way.
type Output struct {
	// Buffer has the shape of the product's own result.
	Buffer *Buffer
	// History, if not nil, takes its place. It stores floats.
	History *graph.History
	Steps   Steps
}

func matMul(op graph.MatMul) Product             { return Product{Weight: op.Matrix} }
func expertMatMul(op graph.ExpertMatMul) Product { return Product{Weight: op.Experts} }

// Product returns the launches of a product, for use within the node that is being
// compiled. Each run of that node counts as a call of the product's kernel too.
func (c *Compiler) Product(op graph.Op, in []*graph.Value, out Output) []Launch {
	if !c.areProducts(op) {
		return []Launch{{transfer: new(transfer)}}
	}
	return c.Multiply(c.describe(op), in, out)
}

// areProducts records a failure unless each operation's kernel can be described.
func (c *Compiler) areProducts(ops ...graph.Op) bool {
	for _, op := range ops {
		if c.kernels[op.Kind()].product == nil {
			c.Fail(fmt.Errorf("the kernel for %s was not made with gpu.ForProduct", op.Kind()))
			return false
		}
	}
	return true
}

func (c *Compiler) describe(op graph.Op) Product {
	c.kinds = append(c.kinds, op.Kind())
	return c.kernels[op.Kind()].product(op)
}

// Multiply is [Compiler.Product] for one that is no operation of its own.
func (c *Compiler) Multiply(p Product, in []*graph.Value, out Output) []Launch {
	return c.multiply(p, c.matrix(p.Weight), in, out, nil)
}

// tiled chooses a kernel by phase first, so that decode and exact prefill always add in one order.
// An expanded type has no vector kernel: the plain graph expands only for a batch.
// What it returns is called as steps are recorded, when the compiler has long left the graph.
func (c *Compiler) tiled(p Product, x *graph.Value) func(Shape) bool {
	expanded, fast := x.Format == graph.Float && p.Weight.Type.Quantized(), c.graph.Phase == graph.FastPrefill
	return func(s Shape) bool { return expanded || fast && s.Rows(x.Domain) >= tiledFrom }
}

// multiply reads m, which may hold further matrices after the product's own. The last word on the arguments goes to more.
func (c *Compiler) multiply(p Product, m *matrix, in []*graph.Value, out Output, more Args) (launches []Launch) {
	x, typ := in[0], p.Weight.Type
	experts, rows := p.Weight.Stack()
	common := c.stepArgs(out.Steps).With(Args{"y": out.Buffer, "domain": x.Domain, "width": p.Weight.Cols(), "y_width": rows, "y_stride": rows, "sharing": 1})
	if out.History != nil {
		h := c.states.histories[out.History.Index]
		common.With(Args{"y": h.buffer, "table": h.pool.table, "y_stride": h.padded})
		if h.typ != cacheF32 {
			c.Fail(fmt.Errorf("tensor %s cannot write to a history of binary16", p.Weight.Name))
		}
	}
	common.With(Args{"y_second": common["y"], "y_third": common["y"]})
	slots := 0
	if len(in) > 1 {
		slots = in[1].Width
		common.With(Args{"slots": slots, "choices": c.Buffer(in[1]), "sharing": slots * p.Weight.Cols() / x.Width})
	}
	c.meterProduct(m, lo.Ternary(more["gated_words"] != nil, 2, 1), x, slots)
	add := func(program Program, args Args, groupRows int, down func(s Shape) int) {
		for _, part := range m.parts {
			launches = append(launches, Launch{
				Program: program, Groups: func(s Shape) [3]int { return [3]int{ceilDiv(part.rows, groupRows), down(s), 1} },
				Args: c.weightArgs(m, part, p.Step).With(common).With(args).With(Args{"first_expert": part.firstExpert, "part_experts": part.experts}).With(more),
			})
		}
	}

	tiled := c.tiled(p, x)
	// Even a large step may have few outputs, or few blocks.
	if !tiled(Shape{}) {
		add(vectorProgram(m.weight, m.last), Args{"x": c.Buffer(x), "x_runs": c.Buffer(x), "y_runs": common["y"]}, vectorRows, when(tiled, false, func(s Shape) int {
			return max(s.Rows(x.Domain)*slots, ceilDiv(s.Rows(x.Domain), vectorItems))
		}))
	}
	if c.graph.Phase == graph.Decode {
		for i, l := range launches {
			launches[i].work = vectorWork(l.Args["weights"].(*Buffer).bytes, m.parts[i].experts, slots, x.Domain)
		}
	}
	if !tiled(c.largest) {
		return launches
	}

	program, args, groupRows := plain("product_tile").variant(typ), Args{"x_runs": c.Buffer(x)}, tileRows
	if x.Format == graph.Float {
		program, args = plain("product_tile_floats").variant(typ), Args{"x": c.Buffer(x)}
	}
	if p.Tile.File != "" {
		program, args, groupRows = p.Tile, args.With(p.TileArgs), max(p.TileRows, tileRows)
	}
	if p.Prepare != nil {
		var prepare Launch
		prepare, args = p.Prepare(c, x)
		groups := prepare.Groups
		prepare.Groups = func(s Shape) [3]int { return lo.Ternary(tiled(s), groups(s), [3]int{}) }
		launches = append(launches, prepare)
	}
	tiles := func(s Shape) int { return ceilDiv(s.Rows(x.Domain), cmp.Or(p.TileItems, tileItems)) }
	if slots > 0 {
		// Each expert may leave one list part empty.
		tiles = func(s Shape) int { return s.Rows(x.Domain)*slots/tileItems + min(experts, s.Rows(x.Domain)*slots) }
		args["choices"] = c.Scratch(tiles(c.largest) * listWords)
		once := when(tiled, true, func(Shape) int { return 1 })
		launches = append(launches, Launch{
			Program: plain("group_experts"), Groups: func(s Shape) [3]int { return [3]int{once(s), 1, 1} },
			Args: Args{"choices": c.Buffer(in[1]), "lists": args["choices"], "domain": x.Domain, "slots": slots, "experts": experts},
		})
	}
	alternatives := len(launches)
	add(program, args, groupRows, when(tiled, true, tiles))
	// No step has both kernels, so the second needs no barrier of its own.
	launches[alternatives].beside = alternatives > 0 && slots == 0 && p.Prepare == nil
	return launches
}

// vectorProgram multiplies by a weight and those joined to it. If last is not nil, it is the one whose type differs.
func vectorProgram(first, last *graph.Weight) Program {
	program := plain("product_vector").variant(first.Type)
	if last != nil {
		program.Variant += "_and_" + last.Type.String()
	}
	return program
}

// vectorWork is what the vector kernel does with a buffer. It reads all for each 8 rows, or one expert for each slot of each.
// On a weak GPU the arithmetic takes longer than that, so a reading counts for four rows at most.
func vectorWork(bytes, experts, slots int, domain graph.Domain) func(Shape) int {
	return func(s Shape) int {
		if slots > 0 {
			return bytes / experts * slots * s.Rows(domain)
		}
		return max(bytes*ceilDiv(s.Rows(domain), vectorItems), bytes*s.Rows(domain)/4)
	}
}

// when gives count for the steps in which a condition is as wanted, and 0 for the rest.
func when(condition func(Shape) bool, wanted bool, count func(Shape) int) func(Shape) int {
	return func(s Shape) int {
		if condition(s) != wanted {
			return 0
		}
		return count(s)
	}
}

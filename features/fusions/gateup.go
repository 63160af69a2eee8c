package fusions

import (
	"slices"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
)

// gateUpOp is f(gate x) * (up x), where f is SiLU or GELU, a tile at a time, so that neither
// product is ever written out. It also does to each tile what the next product needs done.
// Both products may be of experts, with their biases, and either may be clamped, scaled or offset. Inputs: theirs.
type gateUpOp struct {
	gate, up branch
	conversions
}

// branch is a product, and what is then done to each of its elements.
type branch struct {
	product graph.Op
	// bias, if it has vectors, comes before the steps.
	bias  graph.ExpertBias
	steps []graph.Op
}

// mostSteps is how many a GPU's kernel takes an element through. One of up's is the multiplication.
const mostSteps = 4

func (gateUpOp) Kind() string { return "fuse_gate_up" }

func gateUp() fusion { return fusion{kernels: on(compileGateUp, gpuGateUp), fuse: fuseGateUp} }

func fuseGateUp(g *graph.Graph, n *graph.Node) {
	if !is[graph.Mul](n) {
		return
	}
	gate, gateIn := branchOf(n.In[0], mostSteps)
	up, upIn := branchOf(n.In[1], mostSteps-1)
	if gateIn == nil || !slices.Equal(gateIn, upIn) || !slices.ContainsFunc(gate.steps, isActivation) {
		return
	}
	after, result := conversionsOf(n.Out[0])
	if experts, ok := gate.product.(graph.ExpertProduct); ok {
		if _, rows := experts.Stack().Stack(); rows%cpu.TileCols != 0 { // a block would span two slots
			after, result = conversions{}, n.Out[0]
		}
	}
	g.Replace(gateUpOp{gate, up, after}, gateIn, result)
}

func isActivation(op graph.Op) bool { return op == graph.SiLU{} || op == graph.GELU{} }

// branchOf follows v back through some steps to a product that nothing else reads, and returns its inputs, or nil.
func branchOf(v *graph.Value, steps int) (b branch, in []*graph.Value) {
	for range steps {
		if op, n, ok := graph.MatchSole[graph.Op](v); ok && (is[graph.Clamp](n) || is[graph.Scale](n) || is[graph.Offset](n) || isActivation(op)) {
			b.steps, v = slices.Insert(b.steps, 0, op), n.In[0]
		}
	}
	if bias, n, ok := graph.MatchSole[graph.ExpertBias](v); ok {
		if _, product, ok := graph.Match[graph.ExpertProduct](n.In[0]); ok && product.In[1] == n.In[1] {
			b.bias, v = bias, n.In[0]
		}
	}
	_, n, isDense := graph.MatchSole[graph.Product](v)
	if _, _, isExperts := graph.MatchSole[graph.ExpertProduct](v); !isDense && !isExperts {
		return b, nil
	}
	b.product = n.Op
	return b, n.In
}

// compile returns the product, and the function that takes a tile of it through the steps.
func (b branch) compile(c *cpu.Compiler, in []*graph.Value) (*cpu.Product, func(t cpu.Tile)) {
	steps := make([]cpu.RowFunc, len(b.steps))
	for i, step := range b.steps {
		steps[i] = c.Rowwise(step, cpu.TileCols)
	}
	addBias := func(cpu.Tile) {}
	if b.bias.Vectors != nil {
		addBias = c.ExpertBias(b.bias, in[1])
	}
	return c.Product(b.product, in...), func(t cpu.Tile) {
		addBias(t)
		for _, step := range steps {
			step(t.Sums, t.Sums)
		}
	}
}

func compileGateUp(c *cpu.Compiler, op gateUpOp, n *graph.Node) []cpu.Job {
	gate, finishGate := op.gate.compile(c, n.In)
	up, finishUp := op.up.compile(c, n.In)
	mul, rotate := c.Mul(cpu.TileCols), op.rotation(c)
	var store func(w *cpu.Worker, t cpu.Tile)
	if op.quantize {
		store = c.Quantizer(n.Out[0]).Tile
	} else {
		out := c.Floats(n.Out[0])
		store = func(_ *cpu.Worker, t cpu.Tile) { t.Store(out) }
	}
	c.Reserve(2 * cpu.TileFloats)
	return []cpu.Job{{Tasks: gate.Tasks, Run: func(w *cpu.Worker, task int) {
		t, ups := gate.Tile(w, task, w.Scratch), up.Tile(w, task, w.Scratch[cpu.TileFloats:])
		finishGate(t)
		finishUp(ups)
		mul(t.Sums, t.Sums, ups.Sums)
		rotate(t.Sums)
		store(w, t)
	}}}
}

package fusions

import (
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
)

// These two make a few weights for each token, in steps that cost less than their nodes do.

// routerWeightsOp gathers the chosen experts' scores and makes weights of them.
type routerWeightsOp struct{ steps []graph.Op }

func (routerWeightsOp) Kind() string { return "fuse_router_weights_batch" }

func routerWeights() fusion {
	return fusion{kernels: on(compileRouterWeights, gpuRouterWeights), ds4: "ROUTER_WEIGHTS_BATCH_FUSION", phases: prefilling, fuse: func(g *graph.Graph, n *graph.Node) {
		if !is[graph.Gather](n) {
			return
		}
		steps, result := follow(n.Out[0], sharesOut, is[graph.Scale])
		if len(steps) > 0 {
			g.Replace(routerWeightsOp{steps}, n.In, result)
		}
	}}
}

func sharesOut(n *graph.Node) bool { return is[graph.Softmax](n) || is[graph.Normalize](n) }

func compileRouterWeights(c *cpu.Compiler, op routerWeightsOp, n *graph.Node) []cpu.Job {
	scores, choices, out, steps := c.Floats(n.In[0]), c.Floats(n.In[1]), c.Floats(n.Out[0]), inTurn(c, op.steps, n.Out[0].Width)
	return []cpu.Job{c.EachRow(n.Out[0], func(_ *cpu.Worker, row int) {
		weights := out.Row(row)
		for slot, choice := range choices.Row(row) {
			weights[slot] = scores.Row(row)[int(choice)]
		}
		steps(weights, weights)
	})}
}

// outputWeightsOp is the gain, bias, sigmoid and offset that weigh the streams for the output.
type outputWeightsOp struct{ steps []graph.Op }

func (outputWeightsOp) Kind() string { return "fuse_output_hc_weights4" }

func outputWeights() fusion {
	return fusion{kernels: on(compileOutputWeights, gpuOutputWeights), ds4: "OUTPUT_HC_WEIGHTS4", phases: decoding, fuse: func(g *graph.Graph, n *graph.Node) {
		if !is[graph.Gain](n) {
			return
		}
		steps, result := follow(n.Out[0], is[graph.Bias], is[graph.Sigmoid], is[graph.Offset])
		if len(steps) == 3 {
			g.Replace(outputWeightsOp{append([]graph.Op{n.Op}, steps...)}, n.In, result)
		}
	}}
}

func compileOutputWeights(c *cpu.Compiler, op outputWeightsOp, n *graph.Node) []cpu.Job {
	x, out, steps := c.Floats(n.In[0]), c.Floats(n.Out[0]), inTurn(c, op.steps, n.Out[0].Width)
	return []cpu.Job{c.EachRow(n.Out[0], func(_ *cpu.Worker, row int) { steps(out.Row(row), x.Row(row)) })}
}

// follow goes from v through its sole readers, as long as they are of the given kinds
// in that order. A kind may be missing. It returns their operations and the last result.
func follow(v *graph.Value, kinds ...func(*graph.Node) bool) (steps []graph.Op, result *graph.Value) {
	for _, matches := range kinds {
		if op, n, ok := soleReader[graph.Op](v); ok && matches(n) {
			steps, v = append(steps, op), n.Out[0]
		}
	}
	return steps, v
}

// inTurn applies row-wise operations one after another. There is one at least.
func inTurn(c *cpu.Compiler, ops []graph.Op, width int) cpu.RowFunc {
	steps := make([]cpu.RowFunc, len(ops))
	for i, op := range ops {
		steps[i] = c.Rowwise(op, width)
	}
	return func(dst, x []float32) {
		for _, step := range steps {
			step(dst, x)
			x = dst
		}
	}
}

package fusions

import (
	"embed"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/core/graph"
)

// The fusions' GPU kernels. Most are the plain graph's own programs, with more asked of one dispatch.

//go:embed kernels
var sources embed.FS

func program(file, variant string) gpu.Program {
	return gpu.Program{Library: gpu.Library{Files: sources, Folder: "kernels"}, File: file, Variant: variant}
}

func gpuGateUp(c *gpu.Compiler, op gateUpOp, n *graph.Node) []gpu.Launch {
	out, steps := n.Out[0], gpu.Steps{Ops: op.gate.steps}
	gated := func(result *gpu.Buffer, format graph.Format) []gpu.Launch {
		if len(op.up.steps) > 0 || op.gate.bias.Vectors != nil || op.up.bias.Vectors != nil {
			return nil
		}
		return c.Gated(op.gate.product, op.up.product, steps, n.In, result, format)
	}
	if !op.rotate {
		if launches := gated(c.Buffer(out), out.Format); launches != nil {
			return launches
		}
	}

	floats := c.Largest().Rows(out.Domain) * out.Width
	result, converts := c.Buffer(out), op.rotate || op.quantize
	if converts {
		result = c.Scratch(floats)
	}
	launches := gated(result, graph.Float)
	if launches == nil { // the gate's product applies the activation, and the other multiplies by the result
		gate := c.Scratch(floats)
		launches = slices.Concat(
			op.gate.launches(c, n.In, gpu.Output{Buffer: gate, Steps: steps}),
			op.up.launches(c, n.In, gpu.Output{Buffer: result, Steps: gpu.Steps{Ops: append(slices.Clip(op.up.steps), graph.Mul{}), Operand: gate}}))
	}
	if converts {
		launches = append(launches, c.Convert(result, out, op.rotate))
	}
	return launches
}

// launches leaves the steps to the launch that adds the bias, if there is one.
func (b branch) launches(c *gpu.Compiler, in []*graph.Value, out gpu.Output) []gpu.Launch {
	if b.bias.Vectors == nil {
		return c.Product(b.product, in, out)
	}
	return append(c.Product(b.product, in, gpu.Output{Buffer: out.Buffer}), c.ExpertBias(b.bias, out.Buffer, in[1], out.Buffer, out.Steps))
}

func gpuProducts(c *gpu.Compiler, products []graph.Product, n *graph.Node) []gpu.Launch {
	return c.Products(products, n.In[0], lo.Map(n.Out, func(v *graph.Value, _ int) *gpu.Buffer { return c.Buffer(v) }))
}

func gpuQKV(c *gpu.Compiler, op qkvOp, n *graph.Node) []gpu.Launch {
	return gpuProducts(c, op.products, n)
}

func gpuPair(c *gpu.Compiler, op pairOp, n *graph.Node) []gpu.Launch {
	if op.histories == nil {
		return gpuProducts(c, op.products[:], n)
	}
	return gpu.Together(
		c.Product(op.products[0], n.In, gpu.Output{History: op.histories[0]}),
		c.Product(op.products[1], n.In, gpu.Output{History: op.histories[1], Steps: addingBias(c, op.bias)}))
}

func addingBias(c *gpu.Compiler, bias graph.Periodic) gpu.Steps {
	return gpu.Steps{Ops: []graph.Op{graph.Add{}}, Operand: c.Vector(bias.Table), Period: bias.Table.Rows()}
}

func gpuPositionBias(c *gpu.Compiler, op positionBiasOp, n *graph.Node) []gpu.Launch {
	return []gpu.Launch{c.Elements(n.In[0], n.Out[0], addingBias(c, op.bias))}
}

func gpuResidual(c *gpu.Compiler, op residualOp, n *graph.Node) []gpu.Launch {
	return c.Product(op.product, n.In[:1], gpu.Output{Buffer: c.Buffer(n.Out[0]), Steps: gpu.Steps{Ops: []graph.Op{graph.Add{}}, Operand: c.Buffer(n.In[1])}})
}

func gpuNormQuantize(c *gpu.Compiler, op normQuantizeOp, n *graph.Node) []gpu.Launch {
	const piece = 1024
	out, size := n.Out[0], op.norm.Scale.Cols()
	return []gpu.Launch{{
		Program: program("norm_quantize", ""),
		Groups: func(s gpu.Shape) [3]int {
			return [3]int{out.Width / size, s.Rows(out.Domain), (size + piece - 1) / piece}
		},
		Args: c.NormArgs(op.norm, n.In[0]).With(gpu.Args{"y": c.Buffer(out), "domain": out.Domain, "width": out.Width, "rotate": op.rotate}),
	}}
}

// gpuNormProduct is for steps so large that the plain graph would take a tiled kernel too.
func gpuNormProduct(c *gpu.Compiler, op normProductOp, n *graph.Node) []gpu.Launch {
	factors := c.Scratch(c.Largest().Tokens)
	product := gpu.Product{
		Weight: op.matrix, Tile: program("norm_product", op.matrix.Type.String()),
		TileArgs: gpu.Args{"factors": factors, "scale": c.Vector(op.norm.Scale), "further_scale": op.scale},
	}
	return append(
		[]gpu.Launch{{Program: program("norm_factors", ""), Groups: gpu.EachRow(graph.PerToken, 1), Args: c.NormArgs(op.norm, n.In[0]).With(gpu.Args{"factors": factors})}},
		c.Multiply(product, n.In, gpu.Output{Buffer: c.Buffer(n.Out[0])})...)
}

func gpuInPlaceRoPE(c *gpu.Compiler, op inPlaceRoPEOp, n *graph.Node) []gpu.Launch {
	return []gpu.Launch{c.RoPE(op.rope, n)}
}

func gpuRoPEStore(c *gpu.Compiler, op ropeStoreOp, n *graph.Node) []gpu.Launch {
	turn := gpu.Turn{Op: op.rope, Angles: n.In[1]}
	if store, ok := op.write.(graph.Store); ok {
		return c.Store(store, n.In[0], n.In[2], turn)
	}
	round, _ := op.round.(graph.RoundFP8)
	return []gpu.Launch{c.Append(op.write.(graph.Append), n.In[0], turn, round)}
}

func gpuMergeRoPE(c *gpu.Compiler, op mergeRoPEOp, n *graph.Node) []gpu.Launch {
	return []gpu.Launch{c.MergeAttention(op.merge, n.In[1:], n.Out[0], gpu.Turn{Op: op.rope, Angles: n.In[0]})}
}

// gpuGatheredRows attends to all the histories behind one barrier, and joins each one's splits behind another.
func gpuGatheredRows(c *gpu.Compiler, op gatheredRowsOp, n *graph.Node) []gpu.Launch {
	var partials, merges [][]gpu.Launch
	for i, selected := range op.selections(n) {
		a := c.AttendRows(op.parts[i], n.In[0], selected, n.Out[i])
		partials, merges = append(partials, []gpu.Launch{a.Partials}), append(merges, []gpu.Launch{a.Merge})
	}
	return append(gpu.Together(partials...), gpu.Together(merges...)...)
}

func gpuRecallPair(c *gpu.Compiler, op recallPairOp, n *graph.Node) []gpu.Launch {
	return []gpu.Launch{c.Recall([]graph.Recall{op.values, op.scores}, n.Out)}
}

func gpuDirectPool(c *gpu.Compiler, op directPoolOp, n *graph.Node) []gpu.Launch {
	return []gpu.Launch{c.PoolWindows(op.values, op.scores, n.Out[0])}
}

func gpuRouterWeights(c *gpu.Compiler, op routerWeightsOp, n *graph.Node) []gpu.Launch {
	return []gpu.Launch{c.Shares(n.In[0], n.In[1], n.Out[0], op.steps...)}
}

func gpuOutputWeights(c *gpu.Compiler, op outputWeightsOp, n *graph.Node) []gpu.Launch {
	return []gpu.Launch{c.Elements(n.In[0], n.Out[0], gpu.Steps{Ops: op.steps})}
}

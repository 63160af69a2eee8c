package gpu

import "github.com/jacquard/jacquard/core/graph"

// The kernels that choose experts, weigh their results, and weigh a token's streams.

func compileTopK(c *Compiler, op graph.TopK, n *graph.Node) Launch {
	return c.unary("top_k", n, ceilDiv(n.In[0].Width, fewThreads), Args{
		"width": n.In[0].Width, "choose": op.K, "groups": op.Groups.Count, "groups_kept": op.Groups.Kept, "by_two": op.Groups.ByTwo,
	})
}

// Shares is the launch that gathers the chosen elements of x, or takes them all if
// choices is nil, and applies the operations: a Softmax or a Normalize, if any, and then [Steps].
func (c *Compiler) Shares(x, choices, result *graph.Value, ops ...graph.Op) Launch {
	return c.shares(Args{"x": c.Buffer(x), "x_stride": x.Width}, choices, result, ops)
}

func (c *Compiler) shares(args Args, choices, result *graph.Value, ops []graph.Op) Launch {
	if choices != nil {
		args.With(Args{"choices": c.Buffer(choices), "gather": true})
	}
	if len(ops) > 0 {
		switch op := ops[0].(type) {
		case graph.Softmax:
			args["softmax"], ops = true, ops[1:]
		case graph.Normalize:
			args["normalize_sum"], args["least_sum"], ops = true, op.Floor, ops[1:]
		}
	}
	return Launch{
		Program: plain("shares"), Groups: EachRow(result.Domain, 1),
		Args: c.stepArgs(Steps{Ops: ops}).With(args).With(Args{"y": c.Buffer(result), "domain": result.Domain, "width": result.Width}),
	}
}

func sharing[T graph.Op]() Kernel {
	return single(func(c *Compiler, op T, n *graph.Node) Launch { return c.Shares(n.In[0], nil, n.Out[0], op) })
}

func compileGather(c *Compiler, _ graph.Gather, n *graph.Node) Launch {
	return c.Shares(n.In[0], n.In[1], n.Out[0])
}

func compileLookup(c *Compiler, op graph.Lookup, n *graph.Node) Launch {
	return c.shares(Args{"x": c.Vector(op.Vector)}, n.In[0], n.Out[0], nil)
}

// ExpertBias is the launch that applies the operation to x, and then the steps.
func (c *Compiler) ExpertBias(op graph.ExpertBias, x *Buffer, choices *graph.Value, result *Buffer, steps Steps) Launch {
	size := op.Vectors.Cols()
	return Launch{Program: plain("expert_bias"), Groups: EachRow(choices.Domain, ceilDiv(choices.Width*size, threads)), Args: c.stepArgs(steps).With(Args{
		"x": x, "choices": c.Buffer(choices), "vectors": c.Vector(op.Vectors), "y": result, "domain": choices.Domain, "slots": choices.Width, "size": size,
	})}
}

func compileExpertBias(c *Compiler, op graph.ExpertBias, n *graph.Node) Launch {
	return c.ExpertBias(op, c.Buffer(n.In[0]), n.In[1], c.Buffer(n.Out[0]), Steps{})
}

func compileCombine(c *Compiler, _ graph.Combine, n *graph.Node) Launch {
	return c.unary("combine", n, ceilDiv(n.Out[0].Width, threads), Args{"part_weights": c.Buffer(n.In[1]), "width": n.Out[0].Width, "parts": n.In[1].Width})
}

func compileExpertGain(c *Compiler, op graph.ExpertGain, n *graph.Node) Launch {
	width, slots := n.Out[0].Width, n.In[1].Width
	return c.unary("expert_gain", n, ceilDiv(width, threads), Args{"choices": c.Buffer(n.In[1]), "gains": c.Vector(op.Gains), "slots": slots, "size": width / slots})
}

func compileSpread(c *Compiler, _ graph.Spread, n *graph.Node) Launch {
	return c.unary("combine", n, ceilDiv(n.Out[0].Width, threads), Args{
		"update": c.Buffer(n.In[1]), "part_weights": c.Buffer(n.In[2]), "width": n.In[1].Width, "parts": n.In[0].Width / n.In[1].Width, "spreading": true,
	})
}

func compileStreamWeights(c *Compiler, op graph.StreamWeights, n *graph.Node) Launch {
	c.atMost("the number of streams", op.Streams, 4)
	scale := c.floats(op.Scale)
	l := c.unary("stream_weights", n, 1, Args{
		"base": c.Vector(op.Base), "streams": op.Streams, "iterations": op.Iterations, "epsilon": op.Epsilon,
		"read_scale": scale[0], "write_scale": scale[1], "mix_scale": scale[2],
	})
	l.Groups = func(s Shape) [3]int { return [3]int{ceilDiv(s.Rows(n.Out[0].Domain), fewThreads), 1, 1} }
	return l
}

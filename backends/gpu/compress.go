package gpu

import "github.com/jacquard/jacquard/core/graph"

// windowArgs are those of window.h, and the history's memory.
func (c *Compiler) windowArgs(op graph.Recall, domain graph.Domain) (Args, *Buffer) {
	h, entries := c.states.histories[op.History.Index], domain.Block()
	width := h.size
	if op.Overlap {
		entries, width = 2*entries, width/2
	}
	return h.tableArgs().With(Args{"domain": domain, "entries": entries, "width": width, "row_stride": h.padded}), h.buffer
}

// Recall is the launch that writes one window, or two whose histories have one shape.
func (c *Compiler) Recall(ops []graph.Recall, results []*graph.Value) Launch {
	c.atMost("the number of windows", len(ops), 2)
	last, out := len(ops)-1, results[0]
	args, history := c.windowArgs(ops[0], out.Domain)
	_, second := c.windowArgs(ops[last], out.Domain)
	return Launch{Program: plain("recall"), Groups: EachRow(out.Domain, ceilDiv(out.Width, threads)), Args: args.With(Args{
		"history": history, "y": c.Buffer(out), "fill": ops[0].Fill,
		"both": last > 0, "second_history": second, "second_y": c.Buffer(results[last]), "second_fill": ops[last].Fill,
	})}
}

func compileRecall(c *Compiler, op graph.Recall, n *graph.Node) Launch {
	return c.Recall([]graph.Recall{op}, n.Out)
}

// PoolWindows is the launch that pools entries where they lie, in two histories of one
// shape. It leaves out those from before position 0, which have no weight.
func (c *Compiler) PoolWindows(values, scores graph.Recall, result *graph.Value) Launch {
	args, x := c.windowArgs(values, result.Domain)
	_, weights := c.windowArgs(scores, result.Domain)
	return Launch{
		Program: plain("pool"), Groups: EachRow(result.Domain, ceilDiv(result.Width, fewThreads)),
		Args: args.With(Args{"x": x, "scores": weights, "y": c.Buffer(result), "direct": true}),
	}
}

func compilePool(c *Compiler, _ graph.Pool, n *graph.Node) Launch {
	width := n.Out[0].Width
	return c.unary("pool", n, ceilDiv(width, fewThreads), Args{"scores": c.Buffer(n.In[1]), "entries": n.In[0].Width / width, "width": width})
}

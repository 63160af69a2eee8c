package gpu

import "github.com/jacquard/jacquard/core/graph"

// carryArgs are those of carry.h.
func (c *Compiler) carryArgs(state *graph.Carry) Args {
	return Args{}.With(c.states.carries[state.Index])
}

func compileConvolve(c *Compiler, op graph.Convolve, n *graph.Node) Launch {
	width, past := n.Out[0].Width, op.Kernel.Cols()-1
	return Launch{
		Program: plain("convolve"), Groups: func(s Shape) [3]int { return [3]int{ceilDiv(width, threads), s.Tokens + s.spans*past, 1} },
		Args: c.carryArgs(op.Past).With(Args{"x": c.Buffer(n.In[0]), "taps": c.Vector(op.Kernel), "y": c.Buffer(n.Out[0]), "width": width, "past": past}),
	}
}

func compileDeltaRule(c *Compiler, op graph.DeltaRule, n *graph.Node) Launch {
	const groupColumns, mostKey = 16, 256
	c.atMost("the size of a delta rule's keys", op.KeySize, mostKey)
	args := c.carryArgs(op.Memory).With(Args{
		"rates": c.Vector(op.Rates), "y": c.Buffer(n.Out[0]),
		"key_heads": op.Keys, "key_size": op.KeySize, "value_heads": op.Values, "value_size": op.ValueSize, "value_run": op.Run(),
	})
	for i, name := range []string{"q", "k", "v", "times", "strengths"} {
		args[name] = c.Buffer(n.In[i])
	}
	return Launch{Program: plain("delta_rule"), Args: args, Groups: func(s Shape) [3]int { return [3]int{ceilDiv(op.ValueSize, groupColumns), op.Values, s.spans} }}
}

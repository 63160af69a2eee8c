package gpu

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
)

// Which row a copy reads, as copy.k numbers them.
const (
	sameRow = iota
	tokenRow
	tokenNumberRow
	positionRow
)

// copyRows is the launch that copies rows of width elements into a value.
func (c *Compiler) copyRows(x *Buffer, width int, out *graph.Value, args Args) Launch {
	return Launch{
		Program: plain("copy"), Groups: EachRow(out.Domain, ceilDiv(width, threads)),
		Args: Args{"x": x, "y": c.Buffer(out), "domain": out.Domain, "width": width, "x_width": width, "take": width, "y_width": out.Width}.With(args),
	}
}

func compileSlice(c *Compiler, op graph.Slice, n *graph.Node) Launch {
	return c.copyRows(c.Buffer(n.In[0]), n.Out[0].Width, n.Out[0],
		Args{"source": sameRow, "x_width": n.In[0].Width, "from": op.From, "take": op.To - op.From, "period": op.Period})
}

func compileConcat(c *Compiler, op graph.Concat, n *graph.Node) (launches []Launch) {
	to, heads := 0, max(1, op.Heads)
	for _, part := range n.In {
		size := part.Width / heads
		args := Args{"to": to, "take": size, "period": size, "skip": n.Out[0].Width/heads - size}
		launches, to = append(launches, c.copyRows(c.Buffer(part), part.Width, n.Out[0], args)), to+size
	}
	return launches
}

func compileKeepOutputs(c *Compiler, _ graph.KeepOutputs, n *graph.Node) Launch {
	return c.copyRows(c.Buffer(n.In[0]), n.Out[0].Width, n.Out[0], Args{"source": tokenRow})
}

func compilePeriodic(c *Compiler, op graph.Periodic, n *graph.Node) Launch {
	return c.copyRows(c.Vector(op.Table), n.Out[0].Width, n.Out[0], Args{"source": positionRow, "x_rows": op.Table.Rows()})
}

func compileRoute(c *Compiler, op graph.Route, n *graph.Node) Launch {
	table := c.floats(op.Table)
	i := slices.IndexFunc(table, func(expert float32) bool { return expert < 0 || int(expert) >= op.Experts })
	if i >= 0 {
		c.Fail(fmt.Errorf("tensor %s sends token %d to expert %.0f, but there are %d; download or convert the model again",
			op.Table.Name, i/op.Table.Cols(), table[i], op.Experts))
	}
	c.vocabulary = min(c.vocabulary, op.Table.Rows())
	return c.copyRows(c.Vector(op.Table), n.Out[0].Width, n.Out[0], Args{"source": tokenNumberRow})
}

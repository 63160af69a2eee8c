package gpu

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// attend_span.k has room for that many queries, with heads of that size.
const spanQueries, spanHead = 8, 256

func compileAttendSpan(c *Compiler, op graph.AttendSpan, n *graph.Node) Launch {
	q, heads := n.In[0], n.In[0].Width/op.HeadSize
	c.atMost("the head size", op.HeadSize, spanHead)
	return Launch{
		Program: plain("attend_span"),
		Groups:  func(s Shape) [3]int { return [3]int{heads, s.Lots(spanQueries), 1} },
		Args: Args{
			"q": c.Buffer(q), "keys": c.Buffer(n.In[1]), "values": c.Buffer(n.In[2]), "y": c.Buffer(n.Out[0]),
			"width": q.Width, "key_width": n.In[1].Width, "head_size": op.HeadSize, "back": op.Back, "ahead": op.Ahead, "score_scale": op.Scale,
		},
		// The keys and values stay whole, since a token sees those outside its part of a cut.
		Cut: &Cut{
			Together: spanQueries, RowBytes: map[string]int{"q": rowBytes(q), "y": rowBytes(q)},
			Work: func(depth int) int { return q.Width * min(depth, op.Back+1+op.Ahead) },
		},
	}
}

func compileKeepFirst(c *Compiler, _ graph.KeepFirst, n *graph.Node) Launch {
	return c.unary("keep_first", n, ceilDiv(n.Out[0].Width, threads), Args{"width": n.Out[0].Width})
}

func compileSegments(c *Compiler, op graph.Segments, n *graph.Node) Launch {
	table, width := c.floats(op.Table), n.Out[0].Width
	return c.fromHost(n.Out[0], c.Buffer(n.Out[0]), func(span plugin.Span, rows []float32) {
		for i := range span.Tokens {
			copy(rows[i*width:][:width], table[span.Segment(i)*width:])
		}
	})
}

func compileLayerNorm(c *Compiler, op graph.LayerNorm, n *graph.Node) Launch {
	return c.unary("layer_norm", n, 1, Args{"scale": c.Vector(op.Scale), "shift": c.Vector(op.Shift), "width": n.Out[0].Width, "epsilon": op.Epsilon})
}

func compileExactGELU(c *Compiler, _ graph.ExactGELU, n *graph.Node) Launch {
	return c.unary("exact_gelu", n, ceilDiv(n.Out[0].Width, threads), Args{"width": n.Out[0].Width})
}

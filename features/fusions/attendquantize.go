package fusions

import (
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/core/graph"
)

// attendQuantizeOp quantises each head as a GPU joins its partial results. Inputs: attention's.
type attendQuantizeOp struct{ attend graph.Attend }

func (attendQuantizeOp) Kind() string { return "fuse_attend_quantize" }

func attendQuantize() fusion {
	return fusion{kernels: gpu.For(gpuAttendQuantize).Everywhere(), fuse: func(g *graph.Graph, n *graph.Node) {
		if !is[graph.Quantize](n) {
			return
		}
		// A run must not span two heads.
		op, attention, ok := graph.MatchSole[graph.Attend](n.In[0])
		if ok && op.Cache.ValueSize()%cpu.TileCols == 0 {
			g.Replace(attendQuantizeOp{op}, attention.In, n.Out...)
		}
	}}
}

func gpuAttendQuantize(c *gpu.Compiler, op attendQuantizeOp, n *graph.Node) []gpu.Launch {
	a := c.Attention(op.attend, n)
	return []gpu.Launch{a.Partials, a.Merge}
}

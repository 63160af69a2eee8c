package fusions

import (
	"math"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
)

// windows are a compressor's overlapping entries and their scores. A node that
// has them takes the effects of appending each.
type windows struct{ values, scores graph.Recall }

func windowsOf(pool *graph.Node) (w windows, in []*graph.Value, ok bool) {
	if !is[graph.Pool](pool) {
		return w, nil, false
	}
	values, valueNode, hasValues := graph.MatchSole[graph.Recall](pool.In[0])
	scores, scoreNode, hasScores := graph.MatchSole[graph.Recall](pool.In[1])
	if !hasValues || !hasScores || !values.Overlap || !scores.Overlap ||
		values.History.Width != scores.History.Width || values.History.Keep != scores.History.Keep {
		return w, nil, false
	}
	return windows{values, scores}, []*graph.Value{valueNode.In[0], scoreNode.In[0]}, true
}

// recallPairOp builds both windows in one pass.
type recallPairOp struct{ windows }

func (recallPairOp) Kind() string { return "fuse_compressor_ratio4_pack" }

func recallPair() fusion {
	return fusion{kernels: on(compileRecallPair, gpuRecallPair), ds4: "COMPRESSOR_RATIO4_PACK_FUSION", phases: prefilling, fuse: func(g *graph.Graph, n *graph.Node) {
		if w, in, ok := windowsOf(n); ok {
			g.Replace(recallPairOp{w}, in, n.In...)
		}
	}}
}

func compileRecallPair(c *cpu.Compiler, op recallPairOp, n *graph.Node) []cpu.Job {
	domain := n.Out[0].Domain
	return []cpu.Job{c.Recall([]cpu.Window{c.Window(op.values, domain), c.Window(op.scores, domain)}, n.Out)}
}

// directPoolOp pools the entries where they lie, and builds no window.
type directPoolOp struct{ windows }

func (directPoolOp) Kind() string { return "fuse_compressor_ratio4_direct_pool" }

func directPool() fusion {
	return fusion{kernels: on(compileDirectPool, gpuDirectPool), ds4: "COMPRESSOR_RATIO4_DIRECT_POOL", phases: graph.FastPrefill, fuse: func(g *graph.Graph, n *graph.Node) {
		// It leaves out the entries before position 0, so they must add nothing. As in
		// ds4, it is for steps that end more than one block.
		w, in, ok := windowsOf(n)
		if ok && w.values.Fill == 0 && math.IsInf(float64(w.scores.Fill), -1) && g.AtLeast(2*n.Out[0].Domain.Block()) {
			g.Replace(directPoolOp{w}, in, n.Out...)
		}
	}}
}

func compileDirectPool(c *cpu.Compiler, op directPoolOp, n *graph.Node) []cpu.Job {
	domain := n.Out[0].Domain
	return []cpu.Job{c.PoolWindows(c.Window(op.values, domain), c.Window(op.scores, domain), n.Out[0])}
}

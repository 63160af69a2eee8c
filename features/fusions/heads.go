package fusions

import (
	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/core/graph"
)

// headsOp is all that lies between the products of Q, K and V and attention. It is for GPUs, where each of
// those small steps costs a launch. Inputs: the queries, keys, values and angles. Results: the queries, and the store's.
type headsOp struct {
	norms []graph.RMSNorm
	rope  graph.RoPE
	store graph.Store
	// attend, if it has a cache, is done too, and its result takes the place of the queries.
	attend graph.Attend
}

func (headsOp) Kind() string { return "fuse_heads" }

func heads() fusion { return fusion{kernels: gpu.For(gpuHeads).Everywhere(), fuse: fuseHeads} }

func fuseHeads(g *graph.Graph, n *graph.Node) {
	store, ok := n.Op.(graph.Store)
	if !ok || len(n.Out[0].Readers()) == 0 {
		return
	}
	// Later layers may read the cache too, but their queries rest on this store.
	attention := n.Out[0].Readers()[0]
	queries := attention.In[0]
	keyRoPE, turnKeys, keysTurn := graph.MatchSole[graph.RoPE](n.In[0])
	rope, turnQueries, queriesTurn := graph.Match[graph.RoPE](queries)
	if !keysTurn || !queriesTurn || attention.Layer != n.Layer || rope != keyRoPE || rope.HeadSize != store.Cache.HeadSize || turnQueries.In[1] != turnKeys.In[1] {
		return
	}
	op, q, k := headsOp{rope: rope, store: store}, turnQueries.In[0], turnKeys.In[0]
	queryNorm, normQueries, queriesHaveNorm := graph.MatchSole[graph.RMSNorm](q)
	keyNorm, normKeys, keysHaveNorm := graph.MatchSole[graph.RMSNorm](k)
	if queriesHaveNorm && keysHaveNorm && queryNorm.Scale.Cols() == rope.HeadSize && keyNorm.Scale.Cols() == rope.HeadSize {
		op.norms, q, k = []graph.RMSNorm{queryNorm, keyNorm}, normQueries.In[0], normKeys.In[0]
	}
	result := queries
	if attend, ok := plainAttention(attention); ok && g.Phase == graph.Decode && len(queries.Readers()) == 1 {
		op.attend, result = attend, attention.Out[0]
	}
	g.Replace(op, []*graph.Value{q, k, n.In[1], turnKeys.In[1]}, result, n.Out[0])
}

// plainAttention returns a node's operation if it is the plain graph's attention, whether or not it quantises its result.
func plainAttention(n *graph.Node) (graph.Attend, bool) {
	if fused, ok := n.Op.(attendQuantizeOp); ok {
		return fused.attend, true
	}
	attend, ok := n.Op.(graph.Attend)
	return attend, ok
}

func gpuHeads(c *gpu.Compiler, op headsOp, n *graph.Node) []gpu.Launch {
	heads := gpu.Heads{Norms: op.norms, Turn: gpu.Turn{Op: op.rope, Angles: n.In[3]}, Store: op.store}
	if op.attend.Cache != nil {
		return c.AttendHeads(heads, op.attend, n)
	}
	return []gpu.Launch{c.Heads(heads, n.In[0], n.In[1], n.In[2], n.Out[0])}
}

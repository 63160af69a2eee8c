package fusions

import (
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
)

// ropeStoreOp turns keys, rounds them if the model does, and writes them to their cache.
// Inputs: the keys, the angles, and the values if the cache has those apart.
type ropeStoreOp struct {
	rope graph.RoPE
	// round is nil or a RoundFP8, and write is a Store or an Append.
	round, write graph.Op
}

func (ropeStoreOp) Kind() string { return "fuse_kv_rope_fp8_store" }

func ropeStore() fusion {
	return fusion{kernels: on(compileRoPEStore, gpuRoPEStore), fuse: fuseRoPEStore, ds4: "PRE_M5_KV_ROPE_FP8_FUSE", phases: decoding, needs: turningInPlace()}
}

func fuseRoPEStore(g *graph.Graph, n *graph.Node) {
	if !is[graph.Store](n) && !is[graph.Append](n) {
		return
	}
	op, keys := ropeStoreOp{write: n.Op}, n.In[0]
	round, rounding, ok := graph.MatchSole[graph.RoundFP8](keys)
	if ok && is[graph.Append](n) {
		op.round, keys = round, rounding.In[0]
	}
	rope, turning, ok := graph.MatchSole[graph.RoPE](keys)
	headSize := keys.Width
	if store, isStore := n.Op.(graph.Store); isStore {
		headSize = store.Cache.HeadSize
	}
	if ok && rope.HeadSize == headSize {
		op.rope = rope
		g.Replace(op, append([]*graph.Value{turning.In[0], turning.In[1]}, n.In[1:]...), n.Out...)
	}
}

func compileRoPEStore(c *cpu.Compiler, op ropeStoreOp, n *graph.Node) []cpu.Job {
	rope := c.RoPE(op.rope, n.In[1])
	if store, ok := op.write.(graph.Store); ok {
		return []cpu.Job{c.Store(store, n.In[0], n.In[2], rope)}
	}
	x, width, history := c.Floats(n.In[0]), n.In[0].Width, c.History(op.write.(graph.Append).History)
	round := c.Rowwise(op.round, width)
	c.Reserve(width)
	return []cpu.Job{c.EachRow(n.In[0], func(w *cpu.Worker, row int) {
		turned := w.Scratch[:width]
		rope(turned, x.Row(row), row)
		if round != nil {
			round(turned, turned)
		}
		history.Write(w.Pass, row, 0, turned)
	})}
}

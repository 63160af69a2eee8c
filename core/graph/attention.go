package graph

// KVCache is one attention layer's keys and values, in the types that the run names.
type KVCache struct {
	// Index is its place in Graph.States.
	Index           int
	Heads, HeadSize int
	// Window is how many positions a query sees, its own included; 0 is all.
	Window int
}

// Kind implements State.
func (*KVCache) Kind() string { return "kv_cache" }

// The operations on a cache.
type (
	// Store writes keys and values, its two inputs, to a cache at each token's
	// position. Its result is an Effect.
	Store struct{ Cache *KVCache }

	// Attend is grouped-query attention. It is causal, but for the ranges of a step's [Mask].
	// Inputs: the queries, then Store's effect, unless it only reads what earlier steps stored.
	Attend struct {
		Cache *KVCache
		// Scale multiplies the scores.
		Scale float32
	}
)

// Kind implements Op.
func (Store) Kind() string { return "store" }

// Kind implements Op.
func (Attend) Kind() string { return "attend" }

// Store declares a cache, and writes the step's keys and values to it. Attend takes the result.
func (g *Graph) Store(k, v *Value, cache KVCache) *Value {
	width := cache.Heads * cache.HeadSize
	if k.Width != width || v.Width != width {
		g.failf("layer %d has keys %d wide and values %d wide, but %d heads of %d",
			g.layer, k.Width, v.Width, cache.Heads, cache.HeadSize)
	}
	cache.Index = len(g.States)
	g.States = append(g.States, &cache)
	return g.write(Store{&cache}, k, v)
}

// Attend lets the queries attend to the cache that stored was written to.
func (g *Graph) Attend(q, stored *Value, scale float32) *Value {
	op, _, ok := Match[Store](stored)
	if !ok || op.Cache.Heads*op.Cache.HeadSize <= 0 || q.Width%(op.Cache.Heads*op.Cache.HeadSize) != 0 {
		g.failf("layer %d has queries %d wide, which do not divide among its key heads", g.layer, q.Width)
	}
	return g.Apply(Attend{op.Cache, scale}, *q, q, stored)
}

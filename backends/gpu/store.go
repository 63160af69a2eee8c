package gpu

import "github.com/jacquard/jacquard/core/graph"

// store is the launch that writes each head of x to its rows.
func (c *Compiler) store(x *graph.Value, r *rowStore, turn Turn, round int) Launch {
	args := Args{"head_size": r.size, "cache_padded": r.padded}
	heads := r.heads
	if r.size > maxHead { // a history's wide row goes in pieces, which lie side by side
		heads = r.padded / maxHead
		if turn.Angles != nil || round > 0 {
			c.atMost("a turned row's width", r.size, maxHead)
		}
		args = Args{"head_size": maxHead, "cache_padded": maxHead, "pieces": true}
	}
	return Launch{Program: plain("store"), Groups: EachRow(x.Domain, heads), Args: args.With(c.turnArgs(turn)).With(r.tableArgs()).With(Args{
		"x": c.Buffer(x), "cache": r.buffer, "domain": x.Domain, "width": x.Width,
		"cache_type": int(r.typ), "stride": r.stride, "heads": heads, "round_count": round,
	})}
}

// Store returns the operation's launches. The keys are turned on the way.
func (c *Compiler) Store(op graph.Store, keys, values *graph.Value, turn Turn) []Launch {
	c.atMost("the head size", op.Cache.HeadSize, maxHead)
	return Together([]Launch{c.store(keys, c.states.keys[op.Cache.Index], turn, 0)}, []Launch{c.store(values, c.states.values[op.Cache.Index], Turn{}, 0)})
}

func compileStore(c *Compiler, op graph.Store, n *graph.Node) []Launch {
	return c.Store(op, n.In[0], n.In[1], Turn{})
}

// Append returns the operation's launch. Each row is turned on the way, as one head, and then rounded.
func (c *Compiler) Append(op graph.Append, x *graph.Value, turn Turn, round graph.RoundFP8) Launch {
	return c.store(x, c.states.histories[op.History.Index], turn, round.Count)
}

func compileAppend(c *Compiler, op graph.Append, n *graph.Node) Launch {
	return c.Append(op, n.In[0], Turn{}, graph.RoundFP8{})
}

// Heads is what attention's three inputs go through on their way to it.
type Heads struct {
	// Norms has none, or that of each query head and that of each key head.
	Norms []graph.RMSNorm
	// Turn is then applied to both.
	Turn  Turn
	Store graph.Store
}

// Heads is the launch that stores keys and values, and writes the queries to result.
func (c *Compiler) Heads(h Heads, q, k, v, result *graph.Value) Launch {
	keys, values := c.states.keys[h.Store.Cache.Index], c.states.values[h.Store.Cache.Index]
	c.atMost("the head size", keys.size, maxHead)
	args := c.turnArgs(h.Turn).With(cacheArgs(keys, values)).With(Args{
		"q": c.Buffer(q), "k": c.Buffer(k), "v": c.Buffer(v), "y": c.Buffer(result), "heads": q.Width / keys.size,
	})
	for i, norm := range h.Norms {
		prefix := [...]string{"q", "k"}[i]
		args.With(Args{"normalize": true, prefix + "_scale": c.Vector(norm.Scale), prefix + "_epsilon": norm.Epsilon})
	}
	return Launch{Program: plain("heads"), Groups: EachRow(graph.PerToken, q.Width/keys.size+2*keys.heads), Args: args}
}

// cacheArgs say how keys and values are stored.
func cacheArgs(keys, values *rowStore) Args {
	return keys.tableArgs().With(Args{
		"keys": keys.buffer, "values": values.buffer, "head_size": keys.size, "key_heads": keys.heads,
		"key_type": int(keys.typ), "key_padded": keys.padded, "key_stride": keys.stride, "value_type": int(values.typ), "value_padded": values.padded,
	})
}

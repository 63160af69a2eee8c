package gpu

import (
	"maps"

	"github.com/jacquard/jacquard/core/graph"
)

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
	keyRows, valueRows := c.states.keys[op.Cache.Index], c.states.values[op.Cache.Index]
	launches := []Launch{c.store(keys, keyRows, turn, 0)}
	if valueRows == keyRows {
		return launches
	}
	return Together(launches, []Launch{c.store(values, valueRows, Turn{}, 0)})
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
	l := c.heads(h, q, k, v)
	l.Args["y"] = c.Buffer(result)
	return l
}

// heads has the arguments of head.h.
func (c *Compiler) heads(h Heads, q, k, v *graph.Value) Launch {
	keys, values := c.states.keys[h.Store.Cache.Index], c.states.values[h.Store.Cache.Index]
	c.atMost("the head size", keys.size, maxHead)
	args := c.turnArgs(h.Turn).With(cacheArgs(keys, values)).With(Args{
		"q": c.Buffer(q), "k": c.Buffer(k), "v": c.Buffer(v), "heads": q.Width / keys.size,
	})
	for i, norm := range h.Norms {
		prefix := [...]string{"q", "k"}[i]
		args.With(Args{"normalize": true, prefix + "_scale": c.Vector(norm.Scale), prefix + "_epsilon": norm.Epsilon})
	}
	return Launch{Program: plain("heads"), Groups: EachRow(graph.PerToken, q.Width/keys.size+2*keys.heads), Args: args}
}

// AttendHeads is [Compiler.Heads] and then [Compiler.Attention], for a node whose first inputs are the queries, keys and values.
// A step with one token of each sequence needs no launch for the heads, if a work group takes all the queries of a key head.
func (c *Compiler) AttendHeads(h Heads, op graph.Attend, n *graph.Node) []Launch {
	q, k, v := n.In[0], n.In[1], n.In[2]
	a, heads := c.Attention(op, n), c.heads(h, q, k, v)
	both := Launch{
		Program: plain("attend_heads"), Args: Args{}.With(a.Partials.Args).With(heads.Args).With(Args{"tokens_together": 1}),
		Groups: func(s Shape) [3]int { return [3]int{op.Cache.Heads, s.Tokens, a.Splits} },
		Cut:    &Cut{Together: 1, Work: a.Partials.Cut.Work, RowBytes: maps.Clone(a.Partials.Cut.RowBytes)},
	}
	maps.Copy(both.Cut.RowBytes, map[string]int{"k": rowBytes(k), "v": rowBytes(v), "angles": rowBytes(h.Turn.Angles)})
	queries := c.Scratch(c.largest.Tokens * q.Width)
	heads.Args["y"], a.Partials.Args["q"] = queries, queries
	if a.Partials.Groups(c.largest)[0] > op.Cache.Heads {
		return []Launch{heads, a.Partials, a.Merge}
	}
	return []Launch{forSingles(both, true), forSingles(heads, false), forSingles(a.Partials, false), a.Merge}
}

// forSingles keeps a launch to the steps whose spans are all one token, or to the rest.
func forSingles(l Launch, wanted bool) Launch {
	groups := l.Groups
	l.Groups = func(s Shape) [3]int {
		if s.singles != wanted {
			return [3]int{}
		}
		return groups(s)
	}
	return l
}

// cacheArgs say how keys and values are stored.
func cacheArgs(keys, values *rowStore) Args {
	return keys.tableArgs().With(Args{
		"keys": keys.buffer, "values": values.buffer, "head_size": keys.size, "key_heads": keys.heads,
		"key_type": int(keys.typ), "key_padded": keys.padded, "key_stride": keys.stride, "value_type": int(values.typ), "value_padded": values.padded,
	})
}

package graph

// A plain forward pass can be parted ahead of a layer, for two devices to share. Each
// part has its own states. The first's result for each token is what the second is [Given].

// Before makes g the part that lies ahead of a layer, and returns its result.
func (g *Graph) Before(layer int, logits *Value) *Value {
	crossing := g.crossing(layer, logits)
	if g.err != nil {
		return logits
	}
	g.States, g.layer = g.States[:g.statesBefore[layer]], layer-1
	return g.keepOutputs(g.Concat(crossing...))
}

// From makes g the part that starts with a layer, and returns its result.
func (g *Graph) From(layer int, logits *Value) *Value {
	crossing := g.crossing(layer, logits)
	if g.err != nil {
		return logits
	}
	g.States, g.layer = g.States[g.statesBefore[layer]:], layer
	for i, state := range g.States {
		renumber(state, i)
	}
	if len(crossing) == 1 {
		g.Replace(Given{}, nil, crossing[0])
		return logits
	}
	given, from := g.Apply(Given{}, Value{}), 0
	for _, v := range crossing {
		given.Width += v.Width
	}
	for _, v := range crossing {
		g.Replace(Slice{from, from + v.Width, given.Width}, []*Value{given}, v)
		from += v.Width
	}
	return logits
}

// crossing lists what a layer and those after it read of those before. Its order is
// the same in every graph of a model.
func (g *Graph) crossing(layer int, logits *Value) (values []*Value) {
	seen := map[*Value]bool{}
	var visit func(v *Value)
	visit = func(v *Value) {
		switch n := v.producer; {
		case seen[v]:
		case n.Layer >= layer || repeatable(n):
			seen[v] = true
			for _, in := range n.In {
				visit(in)
			}
		case v.Format == Effect:
			g.failf("a later layer reads the cache of layer %d", n.Layer)
		case v.Format != Float || v.Domain != PerToken || len(n.Out) > 1:
			g.failf("a later layer reads the result of %s, which cannot be handed on", n)
		default:
			seen[v], values = true, append(values, v)
		}
	}
	if _, known := g.statesBefore[layer]; !known || layer < 1 {
		g.failf("there is no layer %d with others before it", layer)
	} else if g.order(logits) == nil {
		visit(logits)
	}
	return values
}

// repeatable reports whether each part does a node's work for itself. The layout of a
// conversion or of angles is a back end's own, and an embedding's table is too large to hold twice.
func repeatable(n *Node) bool {
	switch n.Op.(type) {
	case Quantize, Rotate:
		return true
	case Embed:
		return false
	}
	return len(n.In) == 0
}

func renumber(state State, index int) {
	switch state := state.(type) {
	case *KVCache:
		state.Index = index
	case *History:
		state.Index = index
	case *Carry:
		state.Index = index
	}
}

package graph

// Adapter is what has been learnt on top of a matrix. The graph adds it with ordinary nodes, so the matrix stays as it is stored.
type Adapter struct {
	// Product, if not nil, is added by [Graph.MatMul].
	Product *LowRank
	// Lookup, if not nil, is added by [Graph.Embed]. Its Down has a row for each token.
	Lookup *LowRank
}

// LowRank is a matrix as the product of two narrow ones. A row is multiplied by Down, and then by Up.
type LowRank struct{ Down, Up *Weight }

// adaptProduct adds to y, which is x times a matrix, what the matrix's adapter makes of x.
func (g *Graph) adaptProduct(y, x *Value, a Adapter) *Value {
	if a.Product == nil {
		return y
	}
	return g.Add(y, g.MatMul(g.MatMul(x, a.Product.Down), a.Product.Up))
}

// adaptLookup adds to the rows of a table what its adapter has for the same tokens.
func (g *Graph) adaptLookup(rows *Value, a Adapter) *Value {
	if a.Lookup == nil {
		return rows
	}
	return g.Add(rows, g.MatMul(g.Embed(a.Lookup.Down), a.Lookup.Up))
}

// Weights lists the adapter's matrices.
func (a Adapter) Weights() (all []*Weight) {
	for _, f := range []*LowRank{a.Product, a.Lookup} {
		if f != nil {
			all = append(all, f.Down, f.Up)
		}
	}
	return all
}

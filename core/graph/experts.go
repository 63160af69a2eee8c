package graph

// The operations of a mixture of experts. Each token has a few slots, and its row
// of choices names an expert for each: a Float value that holds whole numbers. A
// value with a part for each slot has the parts side by side in the token's row.
type (
	// TopK chooses the places of the K largest elements, largest first. Of two
	// equal elements the earlier wins.
	TopK struct {
		K      int
		Groups Groups
	}

	// Route chooses by the token alone: its row of Table, whose numbers are below Experts. No inputs.
	Route struct {
		Table   *Weight
		Experts int
	}

	// Gather gives the chosen elements of each row. Inputs: the rows, then the choices.
	Gather struct{}

	// Lookup gives the chosen elements of Vector. Input: the choices.
	Lookup struct{ Vector *Weight }

	// Softmax turns each row into shares that add up to 1.
	Softmax struct{}

	// ExpertMatMul multiplies by the matrix in Experts that each slot has chosen.
	// Inputs: rows with one part for all slots or a part for each, then the choices.
	// The rows are converted as for MatMul.
	ExpertMatMul struct{ Experts *Weight }

	// ExpertBias adds to each slot's part the row of Vectors that the slot has chosen.
	// Inputs: the parts, then the choices.
	ExpertBias struct{ Vectors *Weight }

	// Combine is the weighted sum of a row's parts, in the order of their slots.
	// Inputs: the parts, then a weight for each slot.
	Combine struct{}
)

// Groups narrows a [TopK] to the best Kept of Count equal runs of its elements. A run is as good as its largest
// element, or with ByTwo as the sum of its two largest. Of two equal runs the earlier wins. The zero value keeps all.
type Groups struct {
	Count, Kept int
	ByTwo       bool
}

// MaxGroups is the largest Count that back ends must handle.
const MaxGroups = 64

// ExpertProduct is to ExpertMatMul what Product is to MatMul, and has the same inputs.
type ExpertProduct interface {
	Op
	Stack() *Weight
}

// Stack implements ExpertProduct.
func (op ExpertMatMul) Stack() *Weight { return op.Experts }

// Kind implements Op.
func (TopK) Kind() string { return "top_k" }

// Kind implements Op.
func (Route) Kind() string { return "route" }

// Kind implements Op.
func (Gather) Kind() string { return "gather" }

// Kind implements Op.
func (Lookup) Kind() string { return "lookup" }

// Kind implements Op.
func (Softmax) Kind() string { return "softmax" }

// Kind implements Op.
func (ExpertMatMul) Kind() string { return "expert_matmul" }

// Kind implements Op.
func (ExpertBias) Kind() string { return "expert_bias" }

// Kind implements Op.
func (Combine) Kind() string { return "combine" }

// String names the operation's weight.
func (op Lookup) String() string { return op.Vector.Name }

// String names the operation's weight.
func (op ExpertMatMul) String() string { return op.Experts.Name }

// String names the operation's weight.
func (op ExpertBias) String() string { return op.Vectors.Name }

// TopK chooses the k experts with the highest scores.
func (g *Graph) TopK(scores *Value, k int) *Value { return g.TopKInGroups(scores, k, Groups{}) }

// TopKInGroups chooses groups of experts first, and then k experts in those.
func (g *Graph) TopKInGroups(scores *Value, k int, groups Groups) *Value {
	if k < 1 || k > scores.Width {
		g.failf("layer %d cannot choose %d of %d experts", g.layer, k, scores.Width)
	}
	if groups.Kept >= groups.Count {
		groups = Groups{}
	} else if size := scores.Width / max(1, groups.Count); groups.Count > MaxGroups || size < 2 || size*groups.Count != scores.Width || size*groups.Kept < k {
		g.failf("layer %d cannot choose %d of %d experts in %d of %d groups", g.layer, k, scores.Width, groups.Kept, groups.Count)
	}
	return g.Apply(TopK{k, groups}, Value{Domain: scores.Domain, Width: k}, scores)
}

// Route chooses among the experts that scores has an element for, with no regard to the scores.
func (g *Graph) Route(scores *Value, table *Weight) *Value {
	return g.Apply(Route{table, scores.Width}, Value{Domain: scores.Domain, Width: table.Cols()})
}

// Gather gives the element of x that belongs to each chosen expert.
func (g *Graph) Gather(x, choices *Value) *Value {
	g.checkChoices(choices, x.Domain, x.Width)
	return g.Apply(Gather{}, *choices, x, choices)
}

// Lookup gives the element of a vector that belongs to each chosen expert.
func (g *Graph) Lookup(vector *Weight, choices *Value) *Value {
	g.checkChoices(choices, choices.Domain, vector.Cols()*vector.Rows())
	return g.Apply(Lookup{vector}, *choices, choices)
}

// Softmax applies the function to each row of x.
func (g *Graph) Softmax(x *Value) *Value { return g.Apply(Softmax{}, *x, x) }

// ExpertMatMul multiplies x, or each slot's part of x, by the slot's matrix in a
// stack. A token is converted once, however many experts read it.
func (g *Graph) ExpertMatMul(x, choices *Value, experts *Weight) *Value {
	count, rows := experts.Stack()
	g.checkChoices(choices, x.Domain, count)
	if x.Width != experts.Cols() && x.Width != choices.Width*experts.Cols() {
		g.failf("tensor %s has shape %v, but its input is %d wide for %d slots", experts.Name, experts.Shape, x.Width, choices.Width)
	}
	// An expert meets only its share of a step's tokens.
	x = g.operand(x, experts, floatProductTokens*count/max(1, choices.Width))
	return g.expertGain(g.Apply(ExpertMatMul{experts}, Value{Domain: x.Domain, Width: choices.Width * rows}, x, choices), choices, experts.Gains)
}

// ExpertBias adds its expert's vector to each slot's part of x. Nil vectors add nothing.
func (g *Graph) ExpertBias(x, choices *Value, vectors *Weight) *Value {
	if vectors == nil {
		return x
	}
	g.checkChoices(choices, x.Domain, vectors.Rows())
	if x.Width != choices.Width*vectors.Cols() {
		g.failf("tensor %s has shape %v, but is added to rows of %d for %d slots", vectors.Name, vectors.Shape, x.Width, choices.Width)
	}
	return g.Apply(ExpertBias{vectors}, *x, x, choices)
}

// HeadMatMul multiplies each head of x by its own matrix in a stack. The heads are slots that always choose the same.
func (g *Graph) HeadMatMul(x *Value, matrices *Weight) *Value {
	count, _ := matrices.Stack()
	if g.heads == nil || g.heads.Width != count {
		numbers := make([]float32, count)
		for i := range numbers {
			numbers[i] = float32(i)
		}
		g.heads = g.Periodic(Vector("heads", numbers))
	}
	return g.ExpertMatMul(x, g.heads, matrices)
}

// Combine adds up the slots' parts of each row, each times its weight.
func (g *Graph) Combine(parts, weights *Value) *Value {
	if weights.Width < 1 || parts.Width%weights.Width != 0 || parts.Domain != weights.Domain {
		g.failf("layer %d cannot weigh rows of %d with %d weights", g.layer, parts.Width, weights.Width)
		return parts
	}
	return g.Apply(Combine{}, Value{Domain: parts.Domain, Width: parts.Width / weights.Width}, parts, weights)
}

func (g *Graph) checkChoices(choices *Value, domain Domain, experts int) {
	if choices.Domain != domain {
		g.failf("layer %d has chosen experts for other rows than it applies them to", g.layer)
	}
	if _, n, ok := Match[TopK](choices); ok && n.In[0].Width != experts {
		g.failf("layer %d chooses among %d experts, but has %d", g.layer, n.In[0].Width, experts)
	}
}

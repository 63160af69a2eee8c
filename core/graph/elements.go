package graph

// More operations on each row alone.
type (
	// Sigmoid is 1 / (1 + exp(-x)).
	Sigmoid struct{}

	// Softplus is log(1 + exp(x)).
	Softplus struct{}

	// Sqrt is the square root.
	Sqrt struct{}

	// Offset adds Amount.
	Offset struct{ Amount float32 }

	// Clamp limits x to a range, either end of which may be infinite. A NaN passes.
	Clamp struct{ Min, Max float32 }

	// Normalize divides a row by its sum, added from the left, or by Floor if that is more.
	Normalize struct{ Floor float32 }

	// Concat puts the rows of its inputs side by side. With Heads it cuts each
	// row into that many, and joins them head by head.
	Concat struct{ Heads int }
)

// Kind implements Op.
func (Sigmoid) Kind() string { return "sigmoid" }

// Kind implements Op.
func (Softplus) Kind() string { return "softplus" }

// Kind implements Op.
func (Sqrt) Kind() string { return "sqrt" }

// Kind implements Op.
func (Offset) Kind() string { return "offset" }

// Kind implements Op.
func (Clamp) Kind() string { return "clamp" }

// Kind implements Op.
func (Normalize) Kind() string { return "normalize" }

// Kind implements Op.
func (Concat) Kind() string { return "concat" }

// Sigmoid applies the function to x.
func (g *Graph) Sigmoid(x *Value) *Value { return g.Apply(Sigmoid{}, *x, x) }

// Softplus applies the function to x.
func (g *Graph) Softplus(x *Value) *Value { return g.Apply(Softplus{}, *x, x) }

// Sqrt applies the function to x.
func (g *Graph) Sqrt(x *Value) *Value { return g.Apply(Sqrt{}, *x, x) }

// Offset returns x + amount.
func (g *Graph) Offset(x *Value, amount float32) *Value { return g.Apply(Offset{amount}, *x, x) }

// Clamp limits x to a range.
func (g *Graph) Clamp(x *Value, least, most float32) *Value {
	return g.Apply(Clamp{least, most}, *x, x)
}

// Normalize makes each row of x add up to 1, unless it adds up to less than floor.
func (g *Graph) Normalize(x *Value, floor float32) *Value { return g.Apply(Normalize{floor}, *x, x) }

// Concat joins the rows of one value or more.
func (g *Graph) Concat(parts ...*Value) *Value { return g.ConcatHeads(1, parts...) }

// ConcatHeads joins the first head of each part, then the second of each, and so on.
func (g *Graph) ConcatHeads(heads int, parts ...*Value) *Value {
	if len(parts) == 1 {
		return parts[0]
	}
	whole := Value{Domain: parts[0].Domain}
	for _, part := range parts {
		whole.Width += part.Width
		if part.Domain != whole.Domain {
			g.failf("cannot join the results of %s and %s: they have different rows", parts[0].producer, part.producer)
		}
		if heads < 1 || part.Width%heads != 0 {
			g.failf("cannot cut the result of %s, which is %d wide, into %d heads", part.producer, part.Width, heads)
		}
	}
	return g.Apply(Concat{heads}, whole, parts...)
}

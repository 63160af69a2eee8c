package graph

// The operations of a recurrent layer. Each takes a sequence's tokens in order, and
// carries what it needs of them to the next step.
type (
	// Convolve is a causal convolution of each element with its own past. Kernel has
	// a row of taps for each element, the last of which multiplies the token itself.
	Convolve struct {
		Kernel *Weight
		// Past holds the rows that the other taps need, oldest first.
		Past *Carry
	}

	// DeltaRule is the gated delta rule. Each value head has a matrix S, which a token
	// fades, corrects towards giving its value for its key, and then reads:
	//
	//	S *= exp(rate * time)
	//	S += key ⊗ strength * (value - key·S)
	//	result = query·S
	//
	// Inputs: queries, keys and values, then a time and a strength for each value head.
	DeltaRule struct {
		DeltaHeads
		// Rates has a number of 0 or less for each value head.
		Rates  *Weight
		Memory *Carry
	}
)

// DeltaHeads are the sizes of a DeltaRule. Value head i takes query and key head i / Run() % Keys.
type DeltaHeads struct {
	Keys, KeySize, Values, ValueSize int
	// Grouped keeps the value heads of one key head together. Otherwise they take the key heads in turn.
	Grouped bool
}

// Run is how many value heads in a row take the same key head.
func (h DeltaHeads) Run() int {
	if h.Grouped {
		return max(h.Values/h.Keys, 1)
	}
	return 1
}

// Kind implements Op.
func (Convolve) Kind() string { return "convolve" }

// Kind implements Op.
func (DeltaRule) Kind() string { return "delta_rule" }

// String names the operation's weight.
func (op Convolve) String() string { return op.Kernel.Name }

// Convolve mixes each row of x with those before it, which start as zeros.
func (g *Graph) Convolve(x *Value, kernel *Weight) *Value {
	if kernel.Cols() < 1 || kernel.Rows() != x.Width || x.Domain != PerToken {
		g.failf("tensor %s has shape %v, which cannot convolve tokens %d wide", kernel.Name, kernel.Shape, x.Width)
		return x
	}
	return g.Apply(Convolve{kernel, g.Carry((kernel.Cols() - 1) * x.Width)}, *x, x)
}

// DeltaRule declares a memory, which starts as zeros, and takes the step's tokens through it.
func (g *Graph) DeltaRule(q, k, v, time, strength *Value, rates *Weight, h DeltaHeads) *Value {
	in := []*Value{q, k, v, time, strength}
	for i, width := range []int{h.Keys * h.KeySize, h.Keys * h.KeySize, h.Values * h.ValueSize, h.Values, h.Values} {
		if width < 1 || in[i].Width != width || in[i].Domain != PerToken {
			g.failf("layer %d gives the delta rule the result of %s, which is not %d wide for each token", g.layer, in[i].producer, width)
		}
	}
	if rates.Rows() != 1 || rates.Cols() != h.Values {
		g.failf("tensor %s has shape %v, but there are %d value heads", rates.Name, rates.Shape, h.Values)
	}
	return g.Apply(DeltaRule{h, rates, g.Carry(h.KeySize * v.Width)}, *v, in...)
}

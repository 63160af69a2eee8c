package graph

import "math"

// Reading says how a model that embeds or ranks takes in a text. Each span of a step is a whole text, and nothing outlives the step.
type Reading struct {
	// Causal keeps a token from seeing later ones.
	Causal  bool
	Pooling Pooling
}

// Pooling is the way from a text's hidden rows to one.
type Pooling uint8

// The poolings.
const (
	MeanRow Pooling = iota
	FirstRow
	LastRow
)

// Everywhere is a reach that no span exceeds.
const Everywhere = math.MaxInt32 / 2

// The operations of such models.
type (
	// AttendSpan is grouped-query attention among the tokens of each span, with no cache.
	// Inputs: the queries, keys and values.
	AttendSpan struct {
		HeadSize int
		// A token sees itself, and so many of those before and after it.
		Back, Ahead int
		// Scale multiplies the scores.
		Scale float32
	}

	// KeepFirst gives each output the first row of its span.
	KeepFirst struct{}

	// Segments gives each token the first row of Table, or the second if it lies in the second of a pair of texts. No inputs.
	Segments struct{ Table *Weight }

	// LayerNorm takes a row's mean from it, divides by the deviation, multiplies by Scale and adds Shift.
	LayerNorm struct {
		Scale, Shift *Weight
		Epsilon      float32
	}

	// ExactGELU is x * (1 + erf(x / sqrt 2)) / 2.
	ExactGELU struct{}
)

// Kind implements Op.
func (AttendSpan) Kind() string { return "attend_span" }

// Kind implements Op.
func (KeepFirst) Kind() string { return "keep_first" }

// Kind implements Op.
func (Segments) Kind() string { return "segments" }

// Kind implements Op.
func (LayerNorm) Kind() string { return "layer_norm" }

// Kind implements Op.
func (ExactGELU) Kind() string { return "exact_gelu" }

// String names the operation's weight.
func (op LayerNorm) String() string { return op.Scale.Name }

// Summarise builds an ordinary forward pass as one that gives a row for each text, whichever result the signature names.
// In it [Graph.Store] keeps nothing, [Graph.Attend] is an [AttendSpan], and [Graph.Output] pools.
// A window reaches half its width to either side, unless the reading is causal.
func (g *Graph) Summarise(r Reading, build func(*Graph) *Value) *Value {
	g.reading = &r
	pooled := build(g)
	if len(g.States) > 0 {
		g.failf("a model with a recurrent or compressed state (a %s) cannot embed texts", g.States[0].Kind())
	}
	return pooled
}

func (g *Graph) attendSpan(q, stored *Value, op Attend) *Value {
	if op.Sinks != nil || op.Cache.Latent != 0 {
		g.failf("a model with attention sinks or latent attention cannot embed texts")
	}
	span := AttendSpan{HeadSize: op.Cache.HeadSize, Back: Everywhere, Ahead: Everywhere, Scale: op.Scale}
	switch window := min(op.Cache.Window, Everywhere); {
	case g.reading.Causal && window > 0:
		span.Back, span.Ahead = window-1, 0
	case g.reading.Causal:
		span.Ahead = 0
	case window > 0:
		span.Back, span.Ahead = window/2, window/2
	}
	return g.Apply(span, *q, q, stored.producer.In[0], stored.producer.In[1])
}

// pooling is how the result comes from the hidden rows. Outside [Graph.Summarise] an output's own row is the last that it sees.
func (g *Graph) pooling() Pooling {
	switch {
	case g.reading != nil:
		return g.reading.Pooling
	case g.Result == Pooled:
		return MeanRow
	}
	return LastRow
}

// Segments tells the two texts of a pair apart.
func (g *Graph) Segments(table *Weight) *Value {
	if table.Rows() < 2 {
		g.failf("tensor %s has shape %v, but a pair of texts needs two rows", table.Name, table.Shape)
	}
	return g.Apply(Segments{table}, Value{Width: table.Cols()})
}

// LayerNorm normalises each row of x.
func (g *Graph) LayerNorm(x *Value, op LayerNorm) *Value {
	for _, w := range []*Weight{op.Scale, op.Shift} {
		if w.Rows() != 1 || w.Cols() != x.Width {
			g.failf("tensor %s has shape %v, which cannot normalise rows of %d", w.Name, w.Shape, x.Width)
		}
	}
	return g.Apply(op, *x, x)
}

// ExactGELU applies the activation to x.
func (g *Graph) ExactGELU(x *Value) *Value { return g.Apply(ExactGELU{}, *x, x) }

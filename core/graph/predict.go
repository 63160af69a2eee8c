package graph

// A prediction layer guesses the token after next from a token and the model's hidden row for the one before it.
// It lives in the model's own graphs and sequences. The graphs for [Logits] give the hidden row behind the logits,
// and keep the layer's cache up to date. The graph for [Guess] builds the same pass, so that it declares the same
// states, but its result rests on the layer alone.

// Followed returns a result with a hidden row behind it, for the next guess to be [Given].
// Only [Logits] and [Guess] have one.
func (g *Graph) Followed(result, hidden *Value) *Value {
	if g.Result != Logits && g.Result != Guess {
		return result
	}
	return g.Concat(result, hidden)
}

// Given returns the rows that the step brings with it.
func (g *Graph) Given(width int) *Value { return g.Apply(Given{}, Value{Width: width}) }

// Previous gives each token the hidden row of the token before it, or zeros at position 0.
// In a graph for [Guess] that row is [Given].
func (g *Graph) Previous(hidden *Value) *Value {
	// With blocks of one position, an overlapping Recall starts with the first half of the row before.
	width := hidden.Width
	appended := g.Append(g.Concat(hidden, hidden), 2, false)
	if g.Result == Guess {
		return g.Given(width)
	}
	recalled := g.Apply(Recall{History: g.historyOf(appended), Overlap: true}, Value{Width: 2 * width}, appended)
	return g.Slice(recalled, 0, width, 2*width)
}

// EveryRow builds the end of a last layer for the outputs, and for all tokens. The end is given the
// function that drops rows. The outputs get the bits that they would if no other rows were wanted.
func (g *Graph) EveryRow(end func(keep func(*Value) *Value) *Value) (outputs, all *Value) {
	all = end(func(v *Value) *Value { return v })
	if g.Phase == Decode {
		return g.KeepOutputs(all), all
	}
	// A prompt's products may go by their domain.
	return end(g.KeepOutputs), all
}

// KeepWrites has the present layer write its states although the result does not depend on that.
// It does nothing in a graph for [Guess].
func (g *Graph) KeepWrites() {
	for _, write := range g.writes {
		if write.producer.Layer == g.layer && g.Result != Guess {
			g.kept = append(g.kept, write)
		}
	}
}

// Consult is [Graph.Attend] to what earlier steps stored. This step stores nothing on its account.
func (g *Graph) Consult(q, stored *Value, scale float32) *Value {
	result := g.Attend(q, stored, scale)
	result.producer.In = result.producer.In[:1]
	return result
}

// write adds a node that writes to a state.
func (g *Graph) write(op Op, in ...*Value) *Value {
	effect := g.Apply(op, Value{Format: Effect, Domain: in[0].Domain}, in...)
	g.writes = append(g.writes, effect)
	return effect
}

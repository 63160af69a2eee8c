package graph

// State is memory that each sequence carries from step to step. A back end
// allocates it by its concrete type.
type State interface{ Kind() string }

// Carry is floats that start as zeros, and that every token changes. The one node
// that holds it reads it and writes it. It cannot be taken back, so a back end keeps checkpoints.
type Carry struct {
	// Index is its place in Graph.States.
	Index  int
	Floats int
}

// Kind implements State.
func (*Carry) Kind() string { return "carry" }

// Carry declares a recurrent state.
func (g *Graph) Carry(floats int) *Carry {
	c := &Carry{len(g.States), floats}
	g.States = append(g.States, c)
	return c
}

// History holds the rows of a value by position.
type History struct {
	// Index is its place in Graph.States.
	Index  int
	Width  int
	Domain Domain
	// Keep is how many rows a reader looks at, the newest included; 0 is all. Only
	// a history with a row for each token may drop any.
	Keep int
	// Half stores the rows as binary16, which saturates.
	Half bool
}

// Kind implements State.
func (*History) Kind() string { return "history" }

// Append writes its input to a history. Its result is an Effect.
type Append struct{ History *History }

// Kind implements Op.
func (Append) Kind() string { return "append" }

// Append declares a history, and writes the step's rows of x to it. Its readers take the result.
func (g *Graph) Append(x *Value, keep int, half bool) *Value {
	if x.Domain == PerOutput || keep < 0 || keep > 0 && x.Domain != PerToken {
		g.failf("layer %d cannot keep %d rows of the result of %s", g.layer, keep, x.producer)
	}
	h := &History{len(g.States), x.Width, x.Domain, keep, half}
	g.States = append(g.States, h)
	return g.write(Append{h}, x)
}

// historyOf finds what an Append wrote to.
func (g *Graph) historyOf(appended *Value) *History {
	op, _, ok := Match[Append](appended)
	if !ok {
		g.failf("layer %d reads the result of %s as a history", g.layer, appended.producer)
		return &History{Width: 1}
	}
	return op.History
}

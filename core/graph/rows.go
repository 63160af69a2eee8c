package graph

// PartialExtra is the number of floats that follow each head of a partial result:
// the peak of its scores, and the sum of its weights. A sum of 0 means that it saw no row.
const PartialExtra = 2

// The operations that attend to histories, where one row is both key and value for
// every head. A token sees the rows that are whole once it is in, as far back as they are kept.
type (
	// SelectRows chooses the K visible rows with the highest scores, or all if there are no
	// more, and gives their numbers in ascending order. Of two equal rows the earlier wins.
	// A row's score is the sum over the heads of weight × max(0, query · row).
	// Inputs: the queries, a weight for each head, the effect of appending to History.
	SelectRows struct {
		History *History
		K       int
	}

	// AttendRows gives each head's partial result: the sum of the rows, each times
	// exp(score - peak). Inputs: the queries, the effect of appending to History, and
	// optionally a SelectRows that narrows what is seen.
	AttendRows struct {
		History *History
		// Scale multiplies the scores.
		Scale float32
	}

	// MergeAttention completes the softmax over the partial results that are its inputs.
	// Sinks has a further score for each head, which takes weight and adds no value.
	MergeAttention struct{ Sinks *Weight }
)

// Kind implements Op.
func (SelectRows) Kind() string { return "select_rows" }

// Kind implements Op.
func (AttendRows) Kind() string { return "attend_rows" }

// Kind implements Op.
func (MergeAttention) Kind() string { return "merge_attention" }

// SelectRows chooses k rows of the history that appended was written to.
func (g *Graph) SelectRows(q, weights, appended *Value, k int) *Value {
	h := g.historyOf(appended)
	if k < 1 || h.Keep != 0 || q.Width != weights.Width*h.Width || q.Domain != PerToken || weights.Domain != PerToken {
		g.failf("layer %d cannot choose %d rows of %d with %d heads in queries of %d", g.layer, k, h.Width, weights.Width, q.Width)
	}
	return g.Apply(SelectRows{h, k}, Value{Width: k}, q, weights, appended)
}

// AttendRows lets the queries attend to the history that appended was written to:
// to the selected rows, or to all if that is nil.
func (g *Graph) AttendRows(q, appended, selected *Value, scale float32) *Value {
	h, in := g.historyOf(appended), []*Value{q, appended}
	if q.Width%h.Width != 0 || q.Domain != PerToken {
		g.failf("layer %d has queries %d wide, which do not divide into heads of %d", g.layer, q.Width, h.Width)
	}
	if selected != nil {
		op, _, ok := Match[SelectRows](selected)
		if !ok || op.History.Domain != h.Domain || h.Keep != 0 {
			g.failf("layer %d attends to rows that were chosen among others", g.layer)
		}
		in = append(in, selected)
	}
	return g.Apply(AttendRows{h, scale}, Value{Width: q.Width / h.Width * (h.Width + PartialExtra)}, in...)
}

// MergeAttention joins one partial result or more.
func (g *Graph) MergeAttention(sinks *Weight, partials ...*Value) *Value {
	heads, width := sinks.Cols(), partials[0].Width
	for _, p := range partials {
		if p.Width != width || width%heads != 0 || width <= heads*PartialExtra {
			g.failf("tensor %s has shape %v, which does not suit partial results of %d", sinks.Name, sinks.Shape, p.Width)
		}
	}
	return g.Apply(MergeAttention{sinks}, Value{Width: width - heads*PartialExtra}, partials...)
}

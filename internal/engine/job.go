package engine

import (
	"context"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// job is a sequence's request for its next step.
type job struct {
	ctx       context.Context //nolint:containedctx // another goroutine may run the job
	phase     graph.Phase
	signature graph.Signature
	// input is what the sequence will hold afterwards. The step reads it from start on, and gives results from owed on.
	input       Input
	start, owed int
	// A guess has only its own token as input. That goes at offset, with a given hidden row.
	offset int
	given  []float32
}

func (j *job) tokens() int  { return j.input.Len() - j.start }
func (j *job) outputs() int { return max(0, j.input.Len()-j.owed) }

func (j *job) span() plugin.Span {
	span := j.input.span(j.start)
	span.Position, span.Outputs, span.Given = span.Position+j.offset, j.outputs(), j.given
	return span
}

// shorten ends the job by a position, but splits neither a range nor tokens that are pooled. If it starts with such, it takes them.
func (j *job) shorten(end int) {
	if end >= j.input.Len() || j.signature.Result == graph.Pooled && j.outputs() > 0 {
		return
	}
	whole := j.input.around(end)
	if whole.From > j.start {
		j.input = j.input.Before(whole.From)
	} else {
		j.input = j.input.Before(whole.To)
	}
}

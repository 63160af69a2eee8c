package server

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/jacquard/jacquard"
)

// textRequest is a request for text, which knows the shapes of its route.
type textRequest interface {
	outline() outline
	// check looks for a fault that the first choice would not meet.
	check(context.Context, Model) error
	// ask starts one of the choices.
	ask(ctx context.Context, model Model, index int) iter.Seq2[jacquard.Chunk, error]
	// whole is a choice that has ended, and pieces turns each chunk of one into events of a stream.
	whole(index int, reply jacquard.Chunk) any
	pieces(index int) func(jacquard.Chunk) []any
}

type outline struct {
	*settings
	choices int
	// input names the parameter that holds the prompt.
	input            string
	idPrefix, object string
}

// envelope is a whole answer, or one event of a stream.
type envelope struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []any    `json:"choices"`
	Usage   any      `json:"usage,omitempty"`
	Timings *timings `json:"timings,omitempty"`
}

// exchange is a request being answered. Its choices take turns, so that it never holds more than one slot.
type exchange struct {
	request textRequest
	outline
	tally
	w       *response
	source  Model
	metrics *metrics
	arrived time.Time
}

// chunks is one choice, counted as it passes.
func (e *exchange) chunks(ctx context.Context, index int) iter.Seq2[jacquard.Chunk, error] {
	return func(yield func(jacquard.Chunk, error) bool) {
		first := index == 0
		for chunk, err := range e.request.ask(ctx, e.source, index) {
			if errors.Is(err, jacquard.ErrIncomplete) {
				return // the finish reason has told the client
			}
			if err != nil {
				yield(chunk, blame(err, e.input))
				return
			}
			if first {
				first = false
				e.metrics.firstChunk.Observe(time.Since(e.arrived).Seconds())
			}
			if chunk.Finish != "" {
				e.add(chunk.Usage, index%e.n == 0)
				e.metrics.reply(chunk)
			}
			if !yield(chunk, nil) {
				return
			}
		}
	}
}

func (e *exchange) sendWhole(ctx context.Context, answer envelope) error {
	for index := range e.choices {
		reply, err := jacquard.Collect(e.chunks(ctx, index))
		if err != nil {
			return err
		}
		answer.Choices = append(answer.Choices, e.request.whole(index, reply))
	}
	answer.Usage, answer.Timings = &e.usage, &e.timings
	return e.w.json(answer)
}

// sendStream sends nothing before the first chunk, so that a fault up to then still gets its status.
// The last event has the timings.
func (e *exchange) sendStream(ctx context.Context, head envelope) error {
	if e.withUsage {
		head.Usage = (*usage)(nil) // a null until then
	}
	for index := range e.choices {
		cut := e.request.pieces(index)
		for chunk, err := range e.chunks(ctx, index) {
			if err != nil {
				return err
			}
			pieces := cut(chunk)
			for i, piece := range pieces {
				event := head
				event.Choices = []any{piece}
				if chunk.Finish != "" && index == e.choices-1 && i == len(pieces)-1 && !e.withUsage {
					event.Timings = &e.timings
				}
				if err := e.w.event(event); err != nil {
					return err
				}
			}
		}
	}
	if e.withUsage {
		head.Usage, head.Timings = &e.usage, &e.timings
		if err := e.w.event(head); err != nil {
			return err
		}
	}
	return e.w.done()
}

package engine

import (
	"context"
	"errors"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// relay is two executors as one. The first runs the early layers, and the second
// takes over what they made.
type relay struct {
	// Executor is the second, which has the logits.
	plugin.Executor
	first plugin.Executor
	// graphs are those that a step names. firstWiring has its own ranges of step sizes.
	graphs      []*graph.Graph
	firstWiring *Wiring

	spans [maxSpans]plugin.Span
	given []float32
}

func (r *relay) NewSequence() (plugin.Sequence, error) {
	first, err := r.first.NewSequence()
	if err != nil {
		return nil, err
	}
	second, err := r.Executor.NewSequence()
	if err != nil {
		return nil, errors.Join(err, first.Close())
	}
	return &relaySequence{first, second}, nil
}

func (r *relay) Run(ctx context.Context, step plugin.Step) error {
	spans, tokens := r.spans[:len(step.Spans)], 0
	for i, span := range step.Spans {
		span.Sequence, span.Outputs = span.Sequence.(*relaySequence).first, len(span.Tokens)
		spans[i], tokens = span, tokens+len(span.Tokens)
	}
	g := r.graphs[step.Graph]
	index := r.firstWiring.graphFor(g.Signature, g.Phase, tokens)
	if err := r.first.Run(ctx, plugin.Step{Graph: index, Spans: spans}); err != nil {
		return err
	}
	row := 0
	r.given = r.given[:0]
	for i, span := range step.Spans {
		start := len(r.given)
		for range span.Tokens {
			r.given = append(r.given, r.first.Logits(row)...)
			row++
		}
		span.Sequence, span.Given = span.Sequence.(*relaySequence).second, r.given[start:]
		spans[i] = span
	}
	step.Spans = spans
	return r.Executor.Run(ctx, step)
}

func (r *relay) Calls() map[string]int64 { return sum(r.first.Calls(), r.Executor.Calls()) }

func (r *relay) Counters() map[string]int64 { return sum(r.first.Counters(), r.Executor.Counters()) }

func (r *relay) CacheBytes() int64 { return cacheBytes(r.first) + cacheBytes(r.Executor) }

func (r *relay) Close() error { return errors.Join(r.first.Close(), r.Executor.Close()) }

func sum(counts ...map[string]int64) map[string]int64 {
	totals := map[string]int64{}
	for _, count := range counts {
		for name, n := range count {
			totals[name] += n
		}
	}
	return totals
}

type relaySequence struct{ first, second plugin.Sequence }

func (s *relaySequence) Rewind(position int) int {
	return agree(position, s.first.Rewind, s.second.Rewind)
}

// agree goes back until two parties can go on from one position.
func agree(position int, first, second func(int) int) int {
	for {
		reached := second(position)
		position = first(reached)
		if position == reached {
			return position
		}
	}
}

func (s *relaySequence) Resumes(position int) int {
	first, firstForks := s.first.(plugin.Forker)
	second, secondForks := s.second.(plugin.Forker)
	if !firstForks || !secondForks {
		return 0
	}
	return agree(position, first.Resumes, second.Resumes)
}

func (s *relaySequence) Fork() (plugin.Sequence, error) {
	first, err := s.first.(plugin.Forker).Fork()
	if err != nil {
		return nil, err
	}
	second, err := s.second.(plugin.Forker).Fork()
	if err != nil {
		return nil, errors.Join(err, first.Close())
	}
	return &relaySequence{first, second}, nil
}

func (s *relaySequence) Close() error { return errors.Join(s.first.Close(), s.second.Close()) }

package engine

import (
	"context"
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
)

// Phase says what tokens are read as, and so which graphs and features serve them.
type Phase int

// The phases.
const (
	// Prefill reads tokens as a prompt: in steps of many, fast or exact as the run has it.
	Prefill Phase = iota
	// Decode reads tokens as a reply: one in each step, beside those of other replies.
	Decode
)

// Results is what a caller wants of the tokens that it adds. The zero value asks for nothing.
type Results struct {
	// Last is how many of the tokens, counted from their end, have results.
	Last int
	// Logits is called for each of those in order. The slice is valid until the sequence is next used.
	Logits func(position int, logits []float32)
}

// Extend adds tokens to the sequence. Reading a prompt, decoding and scoring are all this call.
//
// After an error the sequence holds some of the tokens or none, and is as usable as before.
func (s *Sequence) Extend(ctx context.Context, phase Phase, tokens []int32, want Results) error {
	start, vocabulary := len(s.tokens), s.engine.vocabulary
	if err := s.engine.check(start, tokens); err != nil {
		return err
	}
	if s.stale {
		if err := s.rewind(ctx, start); err != nil {
			return err
		}
		if len(s.tokens) < start {
			return fmt.Errorf("after a failed step the sequence holds %d of its %d tokens; send them again", len(s.tokens), start)
		}
	}
	end := start + len(tokens)
	for position := start; position < end; position = len(s.tokens) {
		first := max(position, end-want.Last)
		j := job{ctx: ctx, phase: graph.Decode}
		stop := position + 1
		if phase == Prefill {
			j.phase = s.wired.prefill
			stop = min(end, position+s.wired.cut.tokens(position), first+maxOutputs)
		}
		j.tokens, j.outputs = tokens[position-start:stop-start], max(0, stop-first)
		if err := s.step(j); err != nil {
			s.stale = true
			return err
		}
		for i := range len(s.tokens) - first {
			want.Logits(first+i, s.logits[i*vocabulary:][:vocabulary])
		}
	}
	return nil
}

// check refuses tokens that no sequence could take at a position.
func (e *Engine) check(position int, tokens []int32) error {
	if total := position + len(tokens); total > e.run.Context {
		return &ContextError{Tokens: total, Context: e.run.Context}
	}
	for i, id := range tokens {
		if id < 0 || int(id) >= e.vocabulary {
			return fmt.Errorf("token %d at position %d is outside the vocabulary of %d", id, position+i, e.vocabulary)
		}
	}
	return nil
}

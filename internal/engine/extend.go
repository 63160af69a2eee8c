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
// After an error the sequence holds a prefix of the whole, and is as usable as before.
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
	// The tokens go into the sequence's own array, where they all stay if it must give up its memory and start again.
	all := append(s.tokens, tokens...) //nolint:gocritic // s.tokens grows over them as the steps run
	owed := max(start, len(all)-want.Last)
	for len(s.tokens) < len(all) {
		position := len(s.tokens)
		stepPhase, end := phase, len(all)
		if position < start {
			stepPhase, end = s.loan.firstReading(position, start)
		}
		j := job{ctx: ctx, phase: graph.Decode}
		if stepPhase == Prefill {
			j.phase = s.wired.prefill
			end = min(end, position+s.wired.cut.tokens(position), owed+maxOutputs, s.nextBranch())
		} else {
			end = position + 1
		}
		j.tokens, j.outputs = all[position:end], max(0, end-owed)
		if err := s.stepOrWait(j); err != nil {
			s.stale = true
			return err
		}
		for i := 0; owed < len(s.tokens); i, owed = i+1, owed+1 {
			want.Logits(owed, s.logits[i*vocabulary:][:vocabulary])
		}
		if err := s.passBranches(ctx); err != nil {
			return err
		}
	}
	return nil
}

// firstReading gives the phase in which a request first read a position, and how far that went, up to end.
// Reading them again in the same phases gives the same bits.
func (l *loan) firstReading(position, end int) (Phase, int) {
	if position < len(l.Prompt) {
		return Prefill, min(end, len(l.Prompt))
	}
	return Decode, end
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

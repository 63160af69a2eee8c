package engine

import (
	"context"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
)

// promptTail is more tokens than a chat template writes to open a reply's reasoning.
// The next turn's prompt leaves those out, so it departs from this one among them.
const promptTail = 8

// Prompt makes the sequence hold an input, visits the logits of its last token, and returns how many tokens it held already.
//
// The next prompt is likely to share nearly all of this one. Some states can go back only to where
// a step began, so a model that has them takes the last few tokens in a step of their own.
func (s *Sequence) Prompt(ctx context.Context, in Input, visit func(position int, logits []float32)) (reused int, err error) {
	limit, body := in.Len()-1, in.boundary(in.Len()-promptTail)
	goesOn := body <= s.Len() && s.Len() <= limit && commonPrefix(s.held, in) == s.Len()
	tailApart := body > 0 && !goesOn && s.wired.has(needsCheckpoints)
	if tailApart {
		limit = body
	}
	if err := s.Reuse(ctx, in, limit); err != nil {
		return 0, err
	}
	reused = s.Len()
	if tailApart {
		if err := s.Extend(ctx, Prefill, in.Before(body).From(reused), Results{}); err != nil {
			return reused, err
		}
	}
	if err := s.Extend(ctx, Prefill, in.From(s.Len()), Results{Last: 1, Visit: visit}); err != nil {
		return reused, err
	}
	if s.loan != nil && s.loan.KeepPrompt && s.wired.has(windowed) {
		s.keepPrompt()
	}
	return reused, nil
}

// keepPrompt forks a sequence at its prompt's end, which a window loses as the reply goes on.
// Without the fork the next request reads the prompt again, so its failure is no fault of this one.
func (s *Sequence) keepPrompt() {
	s.engine.lock()
	defer s.engine.unlock()
	if s.loan.kept == nil && s.resumes(s.Len()) == s.Len() {
		s.loan.kept, _ = s.fork(s.Len())
	}
}

// returnToPrompt gives up the reply for what keepPrompt kept, if that is still there.
func (s *Sequence) returnToPrompt() {
	s.engine.lock()
	defer s.engine.unlock()
	if kept := s.loan.kept; kept != nil {
		s.state, kept.state = kept.state, s.state
		s.held, s.stale, s.loan.kept = kept.held, false, nil
		kept.discard()
	}
}

// has reports whether some state of the model is of a kind.
func (w *Wiring) has(kind func(graph.State) bool) bool {
	return slices.ContainsFunc(w.Graphs[0].States, kind) || w.early != nil && w.early.has(kind)
}

// forgets reports whether a state may be unable to go back to a position that it has passed.
func forgets(state graph.State) bool { return windowed(state) || needsCheckpoints(state) }

func windowed(state graph.State) bool {
	cache, ok := state.(*graph.KVCache)
	return ok && cache.Window > 0
}

func needsCheckpoints(state graph.State) bool {
	if history, ok := state.(*graph.History); ok {
		return history.Keep > 0
	}
	_, carried := state.(*graph.Carry)
	return carried
}

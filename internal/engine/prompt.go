package engine

import (
	"context"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
)

// promptTail is more tokens than a chat template writes to open a reply's reasoning.
// The next turn's prompt leaves those out, so it departs from this one among them.
const promptTail = 8

// Prompt makes the sequence hold tokens, visits the logits of the last, and returns how many it held already.
//
// The next prompt is likely to share nearly all of this one. Some states can go back only to where
// a step began, so a model that has them takes the last few tokens in a step of their own.
func (s *Sequence) Prompt(ctx context.Context, tokens []int32, visit func(position int, logits []float32)) (reused int, err error) {
	limit, body := len(tokens)-1, len(tokens)-promptTail
	goesOn := body <= len(s.tokens) && len(s.tokens) <= limit && slices.Equal(s.tokens, tokens[:len(s.tokens)])
	tailApart := body > 0 && !goesOn && s.wired.needsCheckpoints()
	if tailApart {
		limit = body
	}
	if err := s.Reuse(ctx, tokens, limit); err != nil {
		return 0, err
	}
	reused = len(s.tokens)
	if tailApart {
		if err := s.Extend(ctx, Prefill, tokens[reused:body], Results{}); err != nil {
			return reused, err
		}
	}
	return reused, s.Extend(ctx, Prefill, tokens[len(s.tokens):], Results{Last: 1, Logits: visit})
}

func (w *Wiring) needsCheckpoints() bool {
	return slices.ContainsFunc(w.Graphs[0].States, needsCheckpoints) || w.early != nil && w.early.needsCheckpoints()
}

// forgets reports whether some state may be unable to go back to a position that it has passed.
func (w *Wiring) forgets() bool {
	windowed := slices.ContainsFunc(w.Graphs[0].States, func(state graph.State) bool {
		cache, ok := state.(*graph.KVCache)
		return ok && cache.Window > 0
	})
	return windowed || w.needsCheckpoints() || w.early != nil && w.early.forgets()
}

func needsCheckpoints(state graph.State) bool {
	if history, ok := state.(*graph.History); ok {
		return history.Keep > 0
	}
	_, carried := state.(*graph.Carry)
	return carried
}

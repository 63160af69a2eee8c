package ledger

import (
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// CheckMask refuses a span whose mask is malformed, or which a graph with these states cannot obey.
func CheckMask(span plugin.Span, states []graph.State) error {
	if len(span.Whole) == 0 {
		return nil
	}
	free, end := span.Position, span.Position+len(span.Tokens)
	for _, r := range span.Whole {
		switch {
		case r.From >= r.To:
			return fmt.Errorf("the mask's range [%d, %d) holds no token", r.From, r.To)
		case r.From < span.Position || r.To > end:
			return fmt.Errorf("the mask's range [%d, %d) is outside the step's positions [%d, %d); tokens that see each other must be in one step",
				r.From, r.To, span.Position, end)
		case r.From < free:
			return fmt.Errorf("the mask's range [%d, %d) starts before %d, where the one before it ends; ranges must be in order and apart", r.From, r.To, free)
		}
		free = r.To
	}
	for _, state := range states {
		if _, ok := state.(*graph.KVCache); !ok {
			return fmt.Errorf("this model's tokens cannot see later ones, since it has a recurrent or compressed state (a %s); give it no mask", state.Kind())
		}
	}
	return nil
}

package crosscheck

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/resolve"
)

// CheckGuesses holds a back end to the promises of a plugin.Rewinder, under a plan's features: a decode step gives each
// token the bits that it gets alone, also after wrong guesses were taken back. It returns how one is broken, or nil.
func CheckGuesses(ctx context.Context, m Model, plan *resolve.Plan) error {
	l := m.Lab(plan)
	if small, err := m.Miniature(); err == nil {
		// Any other error may be the miniature's own.
		if err := l.guess(ctx, small); err == nil || errors.Is(err, errOtherBits) {
			return err
		}
	}
	return l.guess(ctx, Thin(m.Network))
}

var errOtherBits = errors.New("other logits than they get alone")

func (l *Lab) guess(ctx context.Context, s *Subject) error {
	var arms [2]*arm
	for i := range arms {
		var err error
		if arms[i], err = l.wire(s, l.Device, l.Enabled()); err != nil {
			return err
		}
	}
	width, replays := arms[0].wirings[0].Verifies()
	if width == 1 {
		return nil
	}
	steps := script{{phase: l.phase(0), tokens: firstTokens}}
	for _, guesses := range []int{fewRows, manyRows} {
		steps = append(steps, step{phase: graph.Decode, position: steps.end(), tokens: min(1+guesses, width)})
	}
	return l.use(ctx, steps, arms[:], func() error {
		err := errors.Join(l.take(ctx, arms[0], steps[0], nil), l.take(ctx, arms[1], steps[0], nil))
		for i := 1; err == nil && i < len(steps); i++ {
			err = l.guessTwice(ctx, arms[0], arms[1], steps[i], replays)
		}
		return err
	})
}

// guessTwice has one arm take a step's tokens singly. The other takes the step with every guess wrong, and then right.
func (l *Lab) guessTwice(ctx context.Context, alone, together *arm, st step, replays bool) error {
	wrong, right := st, st
	wrong.wrong = st.tokens - 1
	if !replays {
		right.position, right.tokens = st.position+1, st.tokens-1
	}
	var want []float32
	for position := st.position; position < st.end(); position++ {
		one := step{phase: graph.Decode, position: position, tokens: 1}
		if err := l.take(ctx, alone, one, nil); err != nil {
			return err
		}
		if position >= right.position {
			want = append(want, alone.logits(one)...)
		}
	}
	if err := l.take(ctx, together, wrong, nil); err != nil {
		return err
	}
	if kept := together.sequences[0].Rewind(right.position); kept != right.position {
		return fmt.Errorf("after a wrong guess the back end goes back to position %d, and not to %d", kept, right.position)
	}
	if err := l.take(ctx, together, right, nil); err != nil {
		return err
	}
	if got := together.logits(right); !slices.EqualFunc(want, got, func(a, b float32) bool { return bitsOf(a) == bitsOf(b) }) {
		return fmt.Errorf("a decode step of %d tokens gives them %w: %s", right.tokens, errOtherBits, describe(want, got))
	}
	return nil
}

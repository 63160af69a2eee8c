package jacquard

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/jacquard/jacquard/internal/engine"
)

// lender has a sequence for a prompt, for the length of a reply.
type lender interface {
	lend(ctx context.Context, scope string, prompt []int32) (*engine.Sequence, error)
	takeBack(sequence *engine.Sequence)
}

// borrow runs use on a sequence that holds only what the generation may reuse.
func borrow(ctx context.Context, from lender, prompt []int32, g Generation, use func(*engine.Sequence) error) error {
	if g.NoCache {
		prompt = nil
	}
	sequence, err := from.lend(ctx, g.CacheScope, prompt)
	if err != nil {
		return err
	}
	defer from.takeBack(sequence)
	sequence.Enter(g.CacheScope)
	if g.NoCache {
		sequence.Forget()
		defer sequence.Forget()
	}
	return use(sequence)
}

// slots are the caches that a model lends to its own calls. They are allocated as calls need them.
type slots struct {
	engine *engine.Engine
	// seats holds a token for each cache that is lent, or that memory had no room for.
	seats chan struct{}

	mu sync.Mutex
	// idle is in the order in which they came back.
	idle []*engine.Sequence
	// count is how many there are, and most how many there may be.
	count, most int
}

func newSlots(e *engine.Engine, most int) *slots {
	return &slots{engine: e, seats: make(chan struct{}, most), most: most}
}

func (s *slots) lend(ctx context.Context, scope string, prompt []int32) (*engine.Sequence, error) {
	for {
		select {
		case s.seats <- struct{}{}:
		case <-s.engine.Done():
			return nil, ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		switch sequence, err := s.choose(scope, prompt); {
		case err != nil:
			<-s.seats
			return nil, err
		case sequence != nil:
			return sequence, nil
		}
		// There was no room for another cache, so this seat stays taken for good.
	}
}

// choose spares other conversations while it can. It takes a cache of which the prompt
// keeps at least half, or else a new one, or else the one that has been idle longest.
// It keeps nothing of another scope's, so what those hold has no bearing on the choice.
func (s *slots) choose(scope string, prompt []int32) (*engine.Sequence, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	best, longest := -1, -1
	for i, sequence := range s.idle {
		if shared := sequence.Shared(scope, prompt); shared > longest && 2*shared >= sequence.Len() {
			best, longest = i, shared
		}
	}
	if best < 0 && s.count < s.most {
		switch sequence, err := s.engine.NewSequence(); {
		case err == nil:
			s.count++
			return sequence, nil
		case s.count == 0 || !errors.Is(err, ErrNoMemory):
			return nil, err
		}
		s.most = s.count
	}
	if len(s.idle) == 0 {
		return nil, nil
	}
	best = max(best, 0)
	sequence := s.idle[best]
	s.idle = slices.Delete(s.idle, best, best+1)
	return sequence, nil
}

func (s *slots) takeBack(sequence *engine.Sequence) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, sequence)
	<-s.seats
}

package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/jacquard/jacquard/core/plugin"
)

// When the caches' memory is full, idle prefixes go first. Then a request waits for the others to finish.
// If all of them are waiting, the newest gives up its memory, and reads its tokens again later.

// evict frees the idle sequence that is first to go, if there is one. The caller has the turn and the mutex.
func (l *lender) evict() bool {
	if len(l.idle) == 0 {
		return false
	}
	l.idle[0].discard()
	l.idle = slices.Delete(l.idle, 0, 1)
	return true
}

// evictKept frees a prompt that a running request keeps for the next, if there is one. The caller has the turn and the mutex.
func (l *lender) evictKept() bool {
	for _, s := range l.lent {
		if s.loan.kept != nil {
			s.loan.kept.discard()
			s.loan.kept = nil
			return true
		}
	}
	return false
}

// makingRoom calls try until it does not lack memory, or nothing is left to evict. The caller has the turn.
func (e *Engine) makingRoom(try func() error) error {
	for {
		err := try()
		if !errors.Is(err, plugin.ErrNoMemory) {
			return err
		}
		e.lender.mu.Lock()
		evicted := e.lender.evict() || e.lender.evictKept()
		e.lender.mu.Unlock()
		if !evicted {
			return err
		}
		e.stats.Evictions++
	}
}

// stepOrWait is step, but a borrowed sequence that lacks memory waits until it is worth trying again.
// It then holds what it held before, or nothing.
func (s *Sequence) stepOrWait(j job) error {
	if s.loan == nil {
		return s.step(j)
	}
	l := s.engine.lender
	l.mu.Lock()
	changed := l.changed
	l.mu.Unlock()
	err := s.step(j)
	if !errors.Is(err, plugin.ErrNoMemory) {
		return err
	}
	if err := s.block(j.ctx, changed, err); err != nil {
		return err
	}
	return s.awaitMemory(j.ctx)
}

// block marks a sequence whose step lacked memory, unless something has changed since the step
// was asked for. It returns the step's error if no other request could ever give any back.
func (s *Sequence) block(ctx context.Context, changed chan struct{}, lack error) error {
	e, l := s.engine, s.engine.lender
	if err := e.awaitTurn(ctx); err != nil {
		return err
	}
	defer e.unlock()
	if e.closed {
		return ErrClosed
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if changed != l.changed {
		return nil
	}
	holders := slices.DeleteFunc(slices.Clone(l.lent), func(other *Sequence) bool { return other.loan.dropped })
	if len(holders) == 1 {
		return lack
	}
	s.loan.blocked = true
	e.stats.Waits++
	if slices.ContainsFunc(holders, func(other *Sequence) bool { return !other.loan.blocked }) {
		return nil
	}
	newest := holders[len(holders)-1]
	newest.goBack(0)
	newest.loan.dropped = true
	e.stats.Drops++
	l.wake()
	return nil
}

// shareAgain has a sequence that gave up its memory go on from what its scope still holds of its prompt.
// The input is what it held, in its own arrays. Without the fork it reads the tokens, so that may fail.
func (s *Sequence) shareAgain(ctx context.Context, held Input) error {
	e, l := s.engine, s.engine.lender
	if err := e.awaitTurn(ctx); err != nil {
		return err
	}
	defer e.unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	_, prompt := s.loan.firstReading(0, held)
	found := l.lookUp(s.scope, prompt)
	if s.loan.Private || found.source == nil {
		return nil
	}
	if fork, err := found.source.fork(found.held); err == nil {
		s.state, fork.state = fork.state, s.state
		s.held = held.Before(fork.Len())
		fork.discard()
	}
	return nil
}

// awaitMemory returns once the sequence is neither blocked nor dropped. While it is blocked, another may drop it.
func (s *Sequence) awaitMemory(ctx context.Context) (err error) {
	l := s.engine.lender
	l.mu.Lock()
	defer l.mu.Unlock()
	for err == nil && (s.loan.blocked || s.loan.dropped) {
		changed := l.changed
		l.mu.Unlock()
		err = s.engine.await(ctx, changed)
		l.mu.Lock()
	}
	s.loan.blocked = false
	return err
}

package engine

import (
	"context"
	"math"
	"slices"

	"github.com/jacquard/jacquard/core/plugin"
)

// match is what a scope's sequences have of a prompt.
type match struct {
	// shared is the longest prefix that any has read.
	shared int
	// held is the longest that any can go on from, and source is that one if it is worth forking.
	source *Sequence
	held   int
	// previous, if not nil, is about as good, is idle, and served an earlier turn of the same conversation.
	previous *Sequence
	// reader, if not nil, has yet to read a prefix of promised tokens, which is worth waiting for.
	reader   *Sequence
	promised int
}

// lookUp searches a scope for the prefixes of an input. The caller has the turn and the mutex.
func (l *lender) lookUp(scope string, wanted Input) (m match) {
	for _, s := range slices.Concat(l.idle, l.lent) {
		shared := s.offers(scope, wanted)
		m.shared = max(m.shared, shared)
		held := s.resumes(shared)
		if held > m.held && held >= worthSharing {
			m.source, m.held = s, held
		}
	}
	longest := 0
	for _, s := range l.idle {
		shared := s.offers(scope, wanted)
		if shared > longest && s.goesOnWith(shared) && s.resumes(shared)+worthSharing > m.held {
			m.previous, longest = s, shared
		}
	}
	for _, s := range l.lent {
		_, forks := s.state.(plugin.Forker)
		if !forks || s.loan.Private || s.loan.dropped || s.scope != scope {
			continue
		}
		promised := commonPrefix(s.loan.Prompt, wanted)
		if promised > max(m.promised, s.Len()) && promised >= m.held+worthSharing {
			m.reader, m.promised = s, promised
		}
	}
	return m
}

// offers is how many of a scope's tokens a request may have from the sequence. Those
// of another scope are not even compared, so that the time taken tells nothing of them.
func (s *Sequence) offers(scope string, wanted Input) int {
	if scope != s.scope || s.loan != nil && s.loan.Private {
		return 0
	}
	return commonPrefix(s.held, wanted)
}

// goesOnWith reports whether a prompt that shares so many tokens is the same conversation: it
// keeps the last prompt, and half of all. Any other gets a fork, and leaves the sequence whole.
func (s *Sequence) goesOnWith(shared int) bool {
	return !s.loan.snapshot && shared >= s.loan.Prompt.Len()-promptTail && 2*shared >= s.Len()
}

// nextBranch is the first position past the sequence's end at which a step should stop.
func (s *Sequence) nextBranch() int {
	next := math.MaxInt
	if s.loan == nil {
		return next
	}
	l := s.engine.lender
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, branch := range s.loan.branches {
		if branch > s.Len() {
			next = min(next, branch)
		}
	}
	return next
}

// passBranches wakes the requests that wait for what the sequence has now read. Windows and
// recurrent states could not come back here later, so for those it leaves a snapshot among the idle.
func (s *Sequence) passBranches(ctx context.Context) error {
	if s.loan == nil {
		return nil
	}
	e, l := s.engine, s.engine.lender
	l.mu.Lock()
	reached := slices.ContainsFunc(s.loan.branches, func(branch int) bool { return branch <= s.Len() })
	l.mu.Unlock()
	if !reached {
		return nil
	}
	if err := e.awaitTurn(ctx); err != nil {
		return err
	}
	defer e.unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.wake()
	s.loan.branches = slices.DeleteFunc(s.loan.branches, func(branch int) bool { return branch < s.Len()+worthSharing })
	if !s.wired.has(forgets) || s.loan.Private || s.resumes(s.Len()) == 0 {
		return nil
	}
	if len(l.idle) >= cap(l.seats) {
		l.evict()
	}
	// Without the snapshot the others read the tokens for themselves, so its failure is no fault of this request.
	if snapshot, err := s.fork(s.Len()); err == nil {
		snapshot.loan = &loan{snapshot: true}
		l.idle = append(l.idle, snapshot)
	}
	return nil
}

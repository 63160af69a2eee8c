package cpu

import (
	"errors"
	"io"

	"github.com/jacquard/jacquard/backends/internal/ledger"
	"github.com/jacquard/jacquard/core/plugin"
)

// sequence is one sequence's states, in pages of the executor's pool. An empty one holds none.
type sequence struct {
	// owner is nil once the sequence is closed.
	owner *executor
	// pages has one for each segment of positions, and fixed the states that do not grow.
	// A model may lack either kind.
	pages []*page
	fixed *page
	books ledger.Ledger
	// restore is the checkpoint that the next step must first go back to.
	restore int
}

func (e *executor) NewSequence() (plugin.Sequence, error) { return e.newSequence(), nil }

func (e *executor) newSequence() *sequence {
	return &sequence{owner: e, pages: make([]*page, 0, e.caches.segments), books: ledger.Ledger{States: &e.caches.books}, restore: ledger.None}
}

// Fork implements plugin.Forker. It copies no page.
func (s *sequence) Fork() (plugin.Sequence, error) {
	if s.owner == nil {
		return nil, errors.New("the sequence is closed")
	}
	fork := s.owner.newSequence()
	fork.pages, fork.fixed, fork.books, fork.restore = append(fork.pages, s.pages...), s.fixed, s.books, s.restore
	for _, p := range s.held() {
		p.holders++
	}
	return fork, nil
}

// reserve gives the sequence pages of its own wherever a step over the positions from start to end-1 writes.
func (s *sequence) reserve(start, end int) error {
	pool, l := &s.owner.pages, s.owner.caches
	if l.fixedBytes > 0 {
		if err := pool.own(&s.fixed, l.fixedBytes, 1, start > 0); err != nil {
			return err
		}
	}
	if l.pageBytes == 0 {
		return nil
	}
	for len(s.pages) < ceilDiv(end, segment) {
		p, err := pool.take(l.pageBytes, l.segments, nil)
		if err != nil {
			return err
		}
		s.pages = append(s.pages, p)
	}
	for i := start / segment; i*segment < end; i++ {
		if err := pool.own(&s.pages[i], l.pageBytes, l.segments, i*segment < start); err != nil {
			return err
		}
	}
	return nil
}

// begin prepares for a step over the positions from start to end-1, whose pages are reserved.
func (s *sequence) begin(start, end int, prefill bool) error {
	if start == 0 {
		clear(s.carried(0))
	}
	if start > 0 && s.restore != ledger.None {
		s.pairUp(s.restore, func(saved, live []byte) { copy(live, saved) })
	}
	s.restore = ledger.None
	save, err := s.books.Begin(start, end, prefill)
	if save != ledger.None {
		s.pairUp(save, func(saved, live []byte) { copy(saved, live) })
	}
	return err
}

// pairUp calls do with each part of a checkpoint and the memory that it is a copy of.
func (s *sequence) pairUp(checkpoint int, do func(saved, live []byte)) {
	l, position := &s.owner.caches.states, s.books.SavedAt[checkpoint]
	saved := s.fixed.bytes[l.historyBytes+2*l.carryBytes+checkpoint*l.checkpointBytes():]
	next := func(live []byte) {
		do(saved[:len(live)], live)
		saved = saved[len(live):]
	}
	next(s.carried(s.books.Current))
	for _, ring := range l.rings {
		for i := max(0, position+1-ring.Keep); i < position; i++ {
			next(s.row(ring, i))
		}
	}
}

// Resumes implements plugin.Forker.
func (s *sequence) Resumes(position int) int { return s.books.Resumes(position) }

// Rewind implements plugin.Sequence. A fork may share the checkpoints' page, so it leaves the copying to the next step.
func (s *sequence) Rewind(position int) int {
	position, restore := s.books.Rewind(position)
	if restore != ledger.None {
		s.restore = restore
	}
	s.releaseFrom(position)
	return position
}

// releaseFrom lets go of the pages that hold nothing from before a position.
func (s *sequence) releaseFrom(position int) {
	kept := min(len(s.pages), ceilDiv(position, segment))
	for _, p := range s.pages[kept:] {
		s.owner.pages.release(p)
	}
	clear(s.pages[kept:])
	s.pages = s.pages[:kept]
	if position == 0 && s.fixed != nil {
		s.owner.pages.release(s.fixed)
		s.fixed = nil
	}
}

// held lists the sequence's pages of both kinds.
func (s *sequence) held() []*page {
	if s.fixed == nil {
		return s.pages
	}
	return append([]*page{s.fixed}, s.pages...)
}

// Save implements plugin.Saver.
func (s *sequence) Save(w io.Writer) error {
	for _, p := range s.held() {
		if _, err := w.Write(p.bytes); err != nil {
			return err
		}
	}
	return s.books.Save(w, s.restore)
}

// Load implements plugin.Saver.
func (s *sequence) Load(r io.Reader, tokens int) (err error) {
	if tokens > 0 {
		if err := s.reserve(0, tokens); err != nil {
			return err
		}
	}
	for _, p := range s.held() {
		if _, err := io.ReadFull(r, p.bytes); err != nil {
			return err
		}
	}
	s.restore, err = s.books.Load(r, s.owner.context)
	return err
}

// Close implements plugin.Sequence.
func (s *sequence) Close() error {
	s.releaseFrom(0)
	s.owner = nil
	return nil
}

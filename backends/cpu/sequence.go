package cpu

import (
	"github.com/jacquard/jacquard/backends/internal/ledger"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// sequence is one sequence's states.
type sequence struct {
	// owner is nil once the sequence is closed.
	owner  *executor
	region *mmap.Region
	books  ledger.Ledger
}

// begin prepares for a step over the positions from start to end-1.
func (s *sequence) begin(start, end int, prefill bool) error {
	if start == 0 {
		clear(s.carried(0))
	}
	save, err := s.books.Begin(start, end, prefill)
	if save != ledger.None {
		s.pairUp(save, func(saved, live []byte) { copy(saved, live) })
	}
	return err
}

// pairUp calls do with each part of a checkpoint and the memory that it is a copy of.
func (s *sequence) pairUp(checkpoint int, do func(saved, live []byte)) {
	l, position := &s.owner.caches.states, s.books.SavedAt[checkpoint]
	saved := s.region.Bytes()[l.historyBytes+2*l.carryBytes+checkpoint*l.checkpointBytes():]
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

// Rewind implements plugin.Sequence.
func (s *sequence) Rewind(position int) int {
	position, restore := s.books.Rewind(position)
	if restore != ledger.None {
		s.pairUp(restore, func(saved, live []byte) { copy(live, saved) })
	}
	return position
}

// Close implements plugin.Sequence.
func (s *sequence) Close() error {
	if s.owner == nil {
		return nil
	}
	s.owner.sequences--
	s.owner = nil
	return s.region.Close()
}

package gpu

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/ledger"
	"github.com/jacquard/jacquard/core/plugin"
)

// sequence is one sequence's states, and the recordings that name them.
type sequence struct {
	// owner is nil once the sequence is closed.
	owner  *executor
	memory []driver.Memory
	books  ledger.Ledger
	// restore is the checkpoint that the next step must first go back to.
	restore int
	// recordings has the most recently used first.
	recordings []*recorded
}

func (e *executor) NewSequence() (plugin.Sequence, error) {
	if limit := e.config.CacheLimit; limit > 0 && len(e.sequences) > 0 && e.CacheBytes()+e.states.pool.bytes() > limit {
		return nil, fmt.Errorf("%w: the caches have filled the %s that they may use; close a session", plugin.ErrNoMemory, size(limit))
	}
	s := &sequence{owner: e, books: ledger.Ledger{States: &e.states.books}, restore: ledger.None}
	err := e.thread.do(func() (err error) {
		s.memory, err = e.states.pool.allocate(e.device)
		return err
	})
	if err != nil {
		return nil, e.explain(err)
	}
	e.sequences = append(e.sequences, s)
	return s, nil
}

// CacheBytes implements plugin.CacheMeter.
func (e *executor) CacheBytes() int64 { return int64(len(e.sequences)) * e.states.pool.bytes() }

// Fork implements plugin.Forker. The kernels address whole buffers, so it copies them all, on the device.
func (s *sequence) Fork() (plugin.Sequence, error) {
	e := s.owner
	if e == nil {
		return nil, errors.New("the sequence is closed")
	}
	if e.lost != nil {
		return nil, e.lost
	}
	made, err := e.NewSequence()
	if err != nil {
		return nil, err
	}
	fork := made.(*sequence)
	fork.books, fork.restore = s.books, s.restore
	copies := make([]driver.Command, len(s.memory))
	for i, bytes := range e.states.pool.sizes {
		copies[i] = driver.Copy(driver.Buffer{Memory: s.memory[i], Bytes: bytes}, driver.Buffer{Memory: fork.memory[i], Bytes: bytes})
	}
	err = e.explain(e.thread.do(func() error { return e.runOnce(copies) }))
	if errors.Is(err, driver.ErrLost) {
		e.lost = err
	}
	if err != nil {
		return nil, errors.Join(err, fork.Close())
	}
	return fork, nil
}

// Resumes implements plugin.Forker.
func (s *sequence) Resumes(position int) int { return s.books.Resumes(position) }

// Rewind implements plugin.Sequence. It can report no error, so it leaves the copying to the next step.
func (s *sequence) Rewind(position int) int {
	position, restore := s.books.Rewind(position)
	if restore != ledger.None {
		s.restore = restore
	}
	return position
}

// begin prepares for a step over the positions from start to end-1.
func (s *sequence) begin(start, end int, prefill bool) error {
	if s.restore != ledger.None && start > 0 {
		if err := s.copyCheckpoint(s.restore, true); err != nil {
			return err
		}
	}
	s.restore = ledger.None
	save, err := s.books.Begin(start, end, prefill)
	if save != ledger.None {
		if err = s.copyCheckpoint(save, false); err != nil {
			s.books.SavedAt[save] = ledger.None
		}
	}
	return err
}

func (s *sequence) copyCheckpoint(checkpoint int, back bool) error {
	var copies []driver.Command
	pair := func(live, saved driver.Buffer) {
		if back {
			live, saved = saved, live
		}
		copies = append(copies, driver.Copy(live, saved))
	}
	position := s.books.SavedAt[checkpoint]
	for _, k := range s.owner.states.kept {
		live, saved := k.live.on(s), k.saved[checkpoint].on(s)
		if k.ring.Rows == 0 {
			pair(live.Slice(s.books.Current*k.bytes, k.bytes), saved.Slice(0, k.bytes))
			continue
		}
		first := max(0, position+1-k.ring.Keep)
		for row := first; row < position; {
			count := min(position-row, k.ring.Rows-row%k.ring.Rows)
			pair(live.Slice(row%k.ring.Rows*k.bytes, count*k.bytes), saved.Slice((row-first)*k.bytes, count*k.bytes))
			row += count
		}
	}
	return s.owner.runOnce(copies)
}

// Close implements plugin.Sequence.
func (s *sequence) Close() error {
	e := s.owner
	if e == nil {
		return nil
	}
	s.owner, e.sequences = nil, slices.DeleteFunc(e.sequences, func(other *sequence) bool { return other == s })
	return e.thread.do(func() error {
		for _, r := range s.recordings {
			r.free()
		}
		free(s.memory)
		return nil
	})
}

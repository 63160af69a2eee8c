package gpu

import (
	"errors"
	"io"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/ledger"
)

// savedPage is an entry of one of a sequence's tables.
type savedPage struct {
	pool  *pagePool
	table pageTable
	// checkpoint is the one that the table belongs to, or ledger.None.
	checkpoint, entry int
}

// savedPages lists the entries that a file has for a sequence of so many tokens. Load must
// take its memory before it reads, so they depend on nothing else, and one that is empty is zeros.
func (s *sequence) savedPages(tokens int) (all []savedPage) {
	for i, p := range s.owner.states.pools {
		add := func(table pageTable, checkpoint int) {
			for entry := range min(len(table), p.entriesFor(tokens)) {
				all = append(all, savedPage{p, table, checkpoint, entry})
			}
		}
		add(s.tables[i], ledger.None)
		for j := range s.checkpoints {
			add(s.checkpoints[j][i], j)
		}
	}
	return all
}

// Save implements plugin.Saver.
func (s *sequence) Save(w io.Writer) error {
	e := s.owner
	err := e.throughHost(s.savedPages(s.end), func(p savedPage, onHost driver.Buffer, bytes []byte) error {
		clear(bytes)
		if s.needsPage(p) {
			if err := e.runOnce(p.copies(onHost, false)); err != nil {
				return err
			}
			s.clearOtherRows(p, bytes)
		}
		_, err := w.Write(bytes)
		return err
	})
	if err != nil {
		return err
	}
	return s.books.Save(w, ledger.None)
}

// Load implements plugin.Saver.
func (s *sequence) Load(r io.Reader, tokens int) error {
	e, pages := s.owner, s.savedPages(tokens)
	err := e.onDevice(func() error {
		for _, p := range pages {
			if err := e.own(p.pool, p.table, p.entry, false); err != nil {
				s.empty()
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = e.throughHost(pages, func(p savedPage, onHost driver.Buffer, bytes []byte) error {
		if _, err := io.ReadFull(r, bytes); err != nil {
			return err
		}
		return e.runOnce(p.copies(onHost, true))
	})
	if err != nil {
		return err
	}
	s.end = tokens
	restore, err := s.books.Load(r, e.config.Run.Context)
	if err == nil && restore != ledger.None {
		return errors.New("a checkpoint is out of place")
	}
	return err
}

// throughHost calls do for each page, on the device's thread, with host memory of that page's size.
func (e *executor) throughHost(pages []savedPage, do func(p savedPage, onHost driver.Buffer, bytes []byte) error) error {
	room := 4
	for _, p := range e.states.pools {
		room = max(room, int(p.pageBytes()))
	}
	return e.onDevice(func() error {
		memory, bytes, err := e.device.AllocateHost(room)
		if err != nil {
			return err
		}
		defer memory.Free()
		for _, p := range pages {
			if err := do(p, driver.Buffer{Memory: memory, Bytes: room}, bytes[:p.pool.pageBytes()]); err != nil {
				return err
			}
		}
		return nil
	})
}

// copies moves the page of each state to the host, one after the other, or back from there.
func (p savedPage) copies(onHost driver.Buffer, back bool) (commands []driver.Command) {
	offset := 0
	for _, s := range p.pool.states {
		from, to := s.at(p.table[p.entry]), onHost.Slice(offset, s.pageBytes)
		if back {
			from, to = to, from
		}
		commands, offset = append(commands, driver.Copy(from, to)), offset+s.pageBytes
	}
	return commands
}

func (s *sequence) needsPage(p savedPage) bool {
	switch {
	case p.table[p.entry] == nil:
		return false
	case p.checkpoint != ledger.None:
		return s.books.HoldsCheckpoint(p.checkpoint, s.end)
	}
	return p.pool.kind != carried || s.books.HoldsCarries(p.entry, s.end)
}

// clearOtherRows zeroes those that the sequence does not need. They may be of a turn
// that was taken back, or another caller's, since a page is not cleared when it is taken.
func (s *sequence) clearOtherRows(p savedPage, bytes []byte) {
	if p.pool.kind == carried {
		return
	}
	for _, state := range p.pool.states {
		var needed [pageRows]bool
		for i := range needed {
			needed[i] = s.needsRow(p, state.rows.keep, p.entry*pageRows+i)
		}
		words := view[uint32](bytes[:state.pageBytes])
		for i := range words {
			if !needed[state.rows.rowOf(i)] {
				words[i] = 0
			}
		}
		bytes = bytes[state.pageBytes:]
	}
}

func (s *sequence) needsRow(p savedPage, keep, row int) bool {
	rows := p.pool.rows
	if p.pool.kind == growing {
		return row < s.end/p.pool.block
	}
	if p.pool.kind == windowRing {
		return s.books.HoldsRow(row, rows, s.end)
	}
	first, end := s.books.FirstKept(keep), s.end
	if p.checkpoint != ledger.None {
		end = s.books.SavedAt[p.checkpoint]
		first = end + 1 - keep
	}
	return row < end && row+(end-1-row)/rows*rows >= first
}

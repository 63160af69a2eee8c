package gpu

import (
	"errors"
	"io"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/ledger"
)

// savedPage is an entry of a table whose rows are written up to a position.
type savedPage struct {
	pool       *pagePool
	table      pageTable
	entry, end int
}

// savedPages lists the entries that a file has for a sequence of so many tokens. Load must
// take its memory before it reads, so they depend on nothing else, and one that is empty is zeros.
func (s *sequence) savedPages(tokens int) (all []savedPage) {
	for i, p := range s.owner.states.pools {
		add := func(table pageTable, end int) {
			for entry := range min(len(table), p.entriesFor(tokens)) {
				all = append(all, savedPage{p, table, entry, end})
			}
		}
		add(s.tables[i], tokens)
		for j, at := range s.books.SavedAt {
			add(s.checkpoints[j][i], at)
		}
	}
	return all
}

// Save implements plugin.Saver.
func (s *sequence) Save(w io.Writer) error {
	e := s.owner
	for i, p := range e.states.pools {
		if s.unfinished && p.kind == carried {
			p.release(s.tables[i][1-s.books.Current:][:1])
		}
	}
	err := e.throughHost(s.savedPages(s.end), func(p savedPage, onHost driver.Buffer, bytes []byte) error {
		clear(bytes)
		if p.table[p.entry] != nil {
			if err := e.runOnce(p.copies(onHost, false)); err != nil {
				return err
			}
			p.clearUnwritten(bytes)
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

// clearUnwritten zeroes the rows past the end. A page is not cleared when it is taken, so they may be another caller's.
func (p savedPage) clearUnwritten(bytes []byte) {
	if p.pool.kind == carried {
		return
	}
	written := max(0, p.end)/p.pool.block - p.entry*pageRows
	if written >= pageRows {
		return
	}
	for _, s := range p.pool.states {
		words := view[uint32](bytes[:s.pageBytes])
		for i := range words {
			if s.rows.rowOf(i) >= written {
				words[i] = 0
			}
		}
		bytes = bytes[s.pageBytes:]
	}
}

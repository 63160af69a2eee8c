package cpu

import (
	"bufio"
	"io"
	"slices"

	"github.com/jacquard/jacquard/backends/internal/ledger"
)

// A saved sequence is the pieces of its pages, in an order that does not depend on where they lie, and then its books.
// Memory that it no longer needs still has the rows of turns that were taken back, so the file has zeros there.

// saveBufferBytes gathers the small pieces of pages into few writes.
const saveBufferBytes = 256 << 10

// Save implements plugin.Saver.
func (s *sequence) Save(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, saveBufferBytes)
	for i, t := range s.tables {
		for index := range t.pages {
			if i == fixedTable {
				s.saveFixed(buffered)
			} else {
				s.savePage(buffered, t, index)
			}
		}
	}
	if err := s.books.Save(buffered, s.restore); err != nil {
		return err
	}
	return buffered.Flush()
}

// savePage erases rows in a copy, since a fork may need them. The writer keeps any error.
func (s *sequence) savePage(w *bufio.Writer, t pageTable, index int) {
	var unneeded []int
	for row := index * pageRows; row < (index+1)*pageRows; row++ {
		if !s.books.HoldsRow(row, t.shape.pages*pageRows, s.end) {
			unneeded = append(unneeded, row)
		}
	}
	erasers := t.shape.erasers
	for _, piece := range t.pages[index].pieces() {
		if len(unneeded) > 0 {
			piece = slices.Clone(piece)
		}
		for _, row := range unneeded {
			erasers[0](piece, row)
		}
		erasers = erasers[1:]
		_, _ = w.Write(piece)
	}
}

// saveFixed writes the fixed page. The writer keeps any error.
func (s *sequence) saveFixed(w *bufio.Writer) {
	fixed, zeros, written := s.fixed(), make([]byte, 4096), 0
	for _, part := range append(s.neededOfFixed(), extent{offset: len(fixed)}) {
		for ; written < part.offset; written += len(zeros) {
			_, _ = w.Write(zeros[:min(len(zeros), part.offset-written)])
		}
		_, _ = w.Write(fixed[part.offset:][:part.bytes])
		written = part.offset + part.bytes
	}
}

type extent struct{ offset, bytes int }

// neededOfFixed lists, in order, the parts of the fixed page that the sequence may read again.
func (s *sequence) neededOfFixed() (parts []extent) {
	// A checkpoint that is yet to be restored stands in for the carries and the rings.
	l, restoring := &s.owner.caches.states, s.restore != ledger.None
	for _, h := range l.histories {
		first, isRing := 0, slices.Contains(l.rings, h)
		if h.Keep == 0 || isRing && restoring {
			continue
		}
		if isRing {
			first = max(s.books.FirstKept(h.Keep), s.end-h.rows)
		}
		for i := first; i < s.end; i++ {
			parts = append(parts, extent{h.rowAt(i), h.rowBytes})
		}
	}
	for i := range 2 {
		if s.books.HoldsCarries(i, s.end) && !restoring {
			parts = append(parts, extent{l.carriesAt(i), l.carryBytes})
		}
	}
	for i, position := range s.books.SavedAt {
		if !s.books.HoldsCheckpoint(i, s.end) {
			continue
		}
		bytes := l.carryBytes
		for _, ring := range l.rings {
			bytes += min(position, ring.Keep-1) * ring.rowBytes
		}
		parts = append(parts, extent{l.checkpointAt(i), bytes})
	}
	slices.SortStableFunc(parts, func(a, b extent) int { return a.offset - b.offset })
	return parts
}

// Load implements plugin.Saver.
func (s *sequence) Load(r io.Reader, tokens int) (err error) {
	if tokens > 0 {
		if err := s.reserve(0, tokens); err != nil {
			return err
		}
	}
	for _, t := range s.tables {
		for _, p := range t.pages {
			for _, piece := range p.pieces() {
				if _, err := io.ReadFull(r, piece); err != nil {
					return err
				}
			}
		}
	}
	s.end = tokens
	s.restore, err = s.books.Load(r, s.owner.context)
	return err
}

package cpu

import (
	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/backends/internal/ledger"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// stateLayout places the states that are not KV caches. The fixed page has the histories that keep only some
// rows, then two copies of the carries, which steps read and write in turns, then the checkpoints.
type stateLayout struct {
	// histories and carries are by the state's index.
	histories map[int]*historyLayout
	carries   map[int]int
	// rings lists the histories that drop rows.
	rings []*historyLayout
	// historyBytes and carryBytes are what the fixed page has of each, and keptBytes that of the rows which the rings keep.
	historyBytes, carryBytes, keptBytes int
}

// historyLayout places one graph.History. If it keeps all rows, each page has a piece at offset with those
// whose blocks end in it. Otherwise row i lies at offset + i%rows*rowBytes in the fixed page.
type historyLayout struct {
	*graph.History
	offset, rows, rowBytes, pieceBytes int
	// padded is the width in whole runs. The rest of a row stays zero.
	padded int
}

// addHistory places a history in the fixed page, or in the pages that grow.
func (l *stateLayout) addHistory(h *graph.History, run capabilities.Run, growing *pageShape) {
	place := &historyLayout{History: h, offset: l.historyBytes, rows: run.Context / h.Domain.Block(), padded: roundUp(h.Width, panel.Run)}
	place.rowBytes = 4 * place.padded
	if h.Half {
		place.rowBytes /= 2
	}
	l.histories[h.Index] = place
	if h.Keep == 0 {
		place.pieceBytes = ceilDiv(pageRows, h.Domain.Block()) * place.rowBytes
		place.offset = growing.add(1, place.pieceBytes, place.erase)
		return
	}
	// A step's last token must not overwrite what its first still sees.
	ring := roundUp(min(h.Keep, run.Context)+run.Batch-1, segment)
	if ring < place.rows {
		place.rows = ring
		l.rings, l.keptBytes = append(l.rings, place), l.keptBytes+h.Keep*place.rowBytes
	}
	l.historyBytes += place.rows * place.rowBytes
}

func (l *stateLayout) addCarry(c *graph.Carry) {
	l.carries[c.Index], l.carryBytes = l.carryBytes, l.carryBytes+roundUp(4*c.Floats, cacheLine)
}

func (l *stateLayout) checkpointBytes() int { return l.carryBytes + l.keptBytes }

// carriesAt and checkpointAt are offsets in the fixed page.
func (l *stateLayout) carriesAt(copyIndex int) int { return l.historyBytes + copyIndex*l.carryBytes }
func (l *stateLayout) checkpointAt(index int) int  { return l.carriesAt(2) + index*l.checkpointBytes() }

func (l *stateLayout) bytes() int { return l.checkpointAt(ledger.Checkpoints) }

// rowAt is the offset of a row in the fixed page.
func (h *historyLayout) rowAt(index int) int { return h.offset + index%h.rows*h.rowBytes }

// erase zeroes the row of the block that ends at a position, if one does.
func (h *historyLayout) erase(piece []byte, position int) {
	if block := h.Domain.Block(); (position+1)%block == 0 {
		clear(piece[position%pageRows/block*h.rowBytes:][:h.rowBytes])
	}
}

// fixed returns the memory of the states that do not grow.
func (s *sequence) fixed() []byte { return s.tables[fixedTable].pages[0].frame.bytes }

// row returns the bytes of one row of a history.
func (s *sequence) row(h *historyLayout, index int) []byte {
	if h.Keep > 0 {
		return s.fixed()[h.rowAt(index):][:h.rowBytes]
	}
	block := h.Domain.Block()
	page := ((index+1)*block - 1) / pageRows
	piece := s.tables[growingTable].pages[page].piece(h.offset, h.pieceBytes)
	return piece[(index-page*pageRows/block)*h.rowBytes:][:h.rowBytes]
}

// carried returns one of the two copies of the carries.
func (s *sequence) carried(copyIndex int) []byte {
	l := &s.owner.caches.states
	if l.carryBytes == 0 {
		return nil
	}
	return s.fixed()[l.carriesAt(copyIndex):][:l.carryBytes]
}

// carry is the memory of a graph.Carry.
type carry struct{ offset, floats int }

// carry returns a recurrent state's memory.
func (c *Compiler) carry(state *graph.Carry) carry {
	return carry{c.caches.states.carries[state.Index], state.Floats}
}

// of gives the state of a span's sequence. The node reads before, and writes the
// whole of after, which holds nothing yet. So a step that fails changes nothing.
func (c carry) of(p *Pass, span int) (before, after []float32) {
	s := p.spans[span].Sequence.(*sequence)
	before = kernel.View[float32](s.carried(s.books.Current)[c.offset:])
	after = kernel.View[float32](s.carried(1 - s.books.Current)[c.offset:])
	return before[:c.floats], after[:c.floats]
}

// History is the memory of a graph.History.
type History struct {
	layout *historyLayout
	halves kernel.HalvesFunc
}

// History returns a history's memory.
func (c *Compiler) History(state *graph.History) History {
	return History{c.caches.states.histories[state.Index], pickFor(c, kernel.Halves(), state.Width)}
}

// Write stores x in a row of the step, from column col on. That and the length of
// x are multiples of TileCols, or else x ends the row.
func (h History) Write(p *Pass, row, col int, x []float32) {
	s, position := p.locate(h.layout.Domain, row)
	dst := s.row(h.layout, position/h.layout.Domain.Block())
	if h.layout.Half {
		h.halves(kernel.View[uint16](dst)[col:][:len(x)], x)
	} else {
		copy(kernel.View[float32](dst)[col:], x)
	}
}

func compileAppend(c *Compiler, op graph.Append, n *graph.Node) []Job {
	x, history := c.Floats(n.In[0]), c.History(op.History)
	return []Job{c.EachRow(n.In[0], func(w *Worker, row int) { history.Write(w.Pass, row, 0, x.Row(row)) })}
}

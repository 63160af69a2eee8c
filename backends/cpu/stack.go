package cpu

import (
	"slices"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// stack is the matrices of a layer's experts. They stay in their file, outside the
// memory budget, and the system pages them in and out as tokens choose them.
type stack struct {
	// rows, cols and panels are those of one expert.
	experts, rows, cols, panels int
	// views has each expert's stored rows.
	views  [][]byte
	packer packer
	// packed takes the place of views if the file does not hold the weight as it is
	// wanted, as when it is quantised on load.
	packed *matrix
}

func (c *Compiler) stack(w *graph.Weight) *stack {
	if c.stacks[w] == nil {
		experts, rows := w.Stack()
		s := &stack{experts: experts, rows: rows, cols: w.Cols(), panels: ceilDiv(rows, panel.Rows), views: c.views(w), packer: c.packer(w)}
		if s.views == nil {
			s.packed = c.matrix(w)
		}
		c.stacks[w] = s
	}
	return c.stacks[w]
}

// views finds each of a weight's matrices where it is stored, and reads none. It is nil if one has to be made.
func (c *Compiler) views(w *graph.Weight) (views [][]byte) {
	if !storedAsIs(w) {
		return nil
	}
	count, rows := w.Stack()
	c.unwritten = slices.Grow(c.unwritten, rows*w.RowBytes())
	buffer := c.unwritten[:rows*w.RowBytes()]
	// A weight that cannot be read is reported when it is packed.
	_ = mmap.Guard(func() error {
		for i := range count {
			view, err := w.Source.Rows(i*rows, (i+1)*rows, buffer)
			if err != nil || &view[0] == &buffer[0] {
				return err
			}
			views = append(views, view)
		}
		return nil
	})
	if len(views) < count {
		return nil
	}
	return views
}

// stored is the rows that make one of an expert's panels.
func (s *stack) stored(expert, index int) []byte {
	rows := s.views[expert][index*panel.Rows*s.packer.rowBytes:]
	return rows[:min(len(rows), panel.Rows*s.packer.rowBytes)]
}

// packer turns a weight's stored rows into panels.
type packer struct {
	layout   *panel.Layout
	pack     kernel.PackFunc
	rowBytes int
}

func (c *Compiler) packer(w *graph.Weight) packer {
	return packer{c.layout(w.Type), Pick(c, kernel.Pack(w.Type)), w.RowBytes()}
}

// stretch packs some columns of up to 32 rows into buffer, and asks for as much of the rows ahead.
func (p *packer) stretch(buffer, rows, ahead []byte, first, end int) stretch {
	from, to := p.layout.Bytes(first), p.layout.Bytes(end)
	dst := buffer[:panel.Rows*(to-from)]
	if len(rows) == panel.Rows*p.rowBytes && (p.layout.Format != nil || (to-from)%panel.PackWindow == 0) {
		p.pack(dst, rows[from:], p.rowBytes, ahead[min(len(ahead), panel.Rows*from):])
	} else {
		clear(dst)
		p.layout.PackStretch(dst, rows[from:], p.rowBytes, len(rows)/p.rowBytes)
	}
	return stretch{weights: dst, first: first, end: end}
}

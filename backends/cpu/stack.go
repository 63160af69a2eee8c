package cpu

import (
	"slices"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// stack is the matrices of a layer's experts. Unless they are packed, they stay in their file,
// outside the memory budget, and the system pages them in and out as tokens choose them.
type stack struct {
	// rows, cols and panels are those of one expert.
	experts, rows, cols, panels int
	// views has each expert's stored rows. It is nil if the file does not hold the
	// weight as it is wanted, as when it is quantised on load.
	views  [][]byte
	packer packer
}

func (c *Compiler) stack(w *graph.Weight) *stack {
	if c.stacks[w] == nil {
		experts, rows := w.Stack()
		c.stacks[w] = &stack{experts: experts, rows: rows, cols: w.Cols(), panels: ceilDiv(rows, panel.Rows), views: c.views(w), packer: c.packer(w)}
	}
	return c.stacks[w]
}

// mappedBytes is the size of the experts that can stay in their file.
func (c *Compiler) mappedBytes() (total int) {
	for w, s := range c.stacks {
		if s.views != nil {
			total += w.Bytes()
		}
	}
	return total
}

// packable is a product's experts, its graph's settings, and its place for them once they are packed.
type packable struct {
	weight   *graph.Weight
	settings settings
	into     **matrix
}

// packExperts has the experts packed like any matrix, if the weights then take no more of
// the memory than the settings allow, and what is free has room for them and the rest.
func (c *Compiler) packExperts(rest, memory, free int64) {
	weights := int64(c.weightBytes() + c.mappedBytes())
	for _, p := range c.packable {
		if weights <= memory/100*int64(p.settings.packPercent) && weights+rest <= min(memory, free)/10*9 {
			c.settings = p.settings
			*p.into = c.matrix(p.weight)
		}
	}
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

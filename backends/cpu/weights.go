package cpu

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/backends/cpu/internal/pool"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

const (
	// loadTaskBytes is about how much a thread packs before it gives the file's pages back.
	loadTaskBytes = 1 << 20
	// loadCols is how many columns are packed at once: whole blocks that stay in the first-level cache.
	loadCols = 256
)

// matrix is a weight, packed into panels. The last is filled up with zeros, and so
// is the last of each matrix in a stack.
type matrix struct {
	packer
	weight             *graph.Weight
	panels, panelBytes int
	rows, cols         int
	data               []byte
	// stripes, if not nil, is how data holds the panels, each of so many blocks. Otherwise they follow one another.
	stripes *stripes
	blocks  int
}

// matrixKey has the layout too, in which alternate plans may differ.
type matrixKey struct {
	weight  *graph.Weight
	striped bool
}

func (c *Compiler) matrixKey(w *graph.Weight) matrixKey {
	return matrixKey{w, w.Type.Quantized() && c.direct(c.layout(w.Type).Format) != nil}
}

func (c *Compiler) matrix(w *graph.Weight) *matrix {
	key := c.matrixKey(w)
	if c.matrices[key] == nil {
		stacked, rows := w.Stack()
		m := &matrix{packer: c.packer(w), weight: w, rows: w.Rows(), cols: w.Cols()}
		m.panels, m.panelBytes = stacked*ceilDiv(rows, panel.Rows), panel.Rows*w.RowBytes()
		if key.striped {
			m.stripes, m.blocks = &stripes{size: panel.Rows * w.Type.BlockBytes(), cols: w.Type.BlockValues()}, w.Cols()/w.Type.BlockValues()
		}
		c.matrices[key] = m
	}
	return c.matrices[key]
}

// panel is for a matrix with no stripes.
func (m *matrix) panel(i int) []byte { return m.data[i*m.panelBytes:][:m.panelBytes] }

// whole sets s to all a panel's columns. What lies lead bytes on is prefetched, which
// should be beyond what the next unpacking will ask for in a burst.
func (m *matrix) whole(s *stretch, i, lead, far int) {
	s.first, s.end, s.far, s.stripes = 0, m.cols, far, m.stripes
	if m.stripes != nil {
		s.block, s.lead = i*m.blocks, lead
		return
	}
	s.weights, s.ahead = m.panel(i), m.data[min(i*m.panelBytes+lead, len(m.data)):]
}

// firstRow is the row of the weight that panel i starts with.
func (m *matrix) firstRow(i int) int {
	_, rows := m.weight.Stack()
	each := ceilDiv(rows, panel.Rows)
	return i/each*rows + i%each*panel.Rows
}

func (c *Compiler) weightBytes() (total int) {
	for _, m := range c.matrices {
		total += m.panels * m.panelBytes
	}
	return total
}

// loadWeights packs every matrix into memory, on all threads, and releases what it read.
func (c *Compiler) loadWeights(ctx context.Context, workers *pool.Pool, memory []byte, progress func(done, total int64)) error {
	matrices := slices.SortedFunc(maps.Values(c.matrices), func(a, b *matrix) int { return cmp.Compare(a.weight.Name, b.weight.Name) })
	buffers, done := make([][]byte, c.threads), 0
	for _, m := range matrices {
		m.data = memory[done:][:m.panels*m.panelBytes]
		if m.stripes != nil {
			m.stripes.lay(m.data)
		}
		room := m.panelBytes + panel.Rows*m.weight.Type.Bytes(loadCols)
		together := max(1, min(loadTaskBytes/m.panelBytes, m.panels/(4*c.threads)))
		err := workers.Run(ceilDiv(m.panels, together), func(worker, task int) {
			buffers[worker] = slices.Grow(buffers[worker], room)
			err := ctx.Err()
			if err == nil {
				err = m.load(task*together, min((task+1)*together, m.panels), buffers[worker][:room])
			}
			if err != nil {
				panic(pool.Abort{Err: err})
			}
		})
		if err != nil {
			return fmt.Errorf("loading %s: %w", m.weight.Name, err)
		}
		// Reading maps the pages around it too, some of which a neighbour had released.
		m.weight.Source.Release(0, m.weight.Rows())
		done += len(m.data)
		if progress != nil {
			progress(int64(done), int64(len(memory)))
		}
	}
	return nil
}

// load packs some panels. The buffer has room for one, and for loadCols more of its columns.
func (m *matrix) load(first, end int, buffer []byte) error {
	w := m.weight
	for i := first; i < end; i++ {
		rows, err := w.Source.Rows(m.firstRow(i), m.firstRow(i+1), buffer[:m.panelBytes])
		if err != nil {
			return err
		}
		for col := 0; col < w.Cols(); col += loadCols {
			end := min(col+loadCols, w.Cols())
			if m.stripes == nil {
				m.stretch(m.panel(i)[panel.Rows*w.Type.Bytes(col):], rows, rows, col, end)
				continue
			}
			block := i*m.blocks + col/m.stripes.cols
			for packed := range slices.Chunk(m.stretch(buffer[m.panelBytes:], rows, rows, col, end).weights, m.stripes.size) {
				copy(m.stripes.block(block), packed)
				block++
			}
		}
	}
	w.Source.Release(m.firstRow(first), m.firstRow(end))
	return nil
}

// decode writes one row as floats.
func (m *matrix) decode(dst []float32, row int) {
	if m.stripes == nil {
		m.layout.Decode(dst, m.panel(row/panel.Rows), row%panel.Rows)
		return
	}
	for i := range m.blocks {
		m.layout.Decode(dst[i*m.stripes.cols:][:m.stripes.cols], m.stripes.block(row/panel.Rows*m.blocks+i), row%panel.Rows)
	}
}

// compileEmbed reads rows from the packed matrix if a product uses it too. A
// table that only it uses stays in its file, where unused rows cost no memory.
func compileEmbed(c *Compiler, op graph.Embed, n *graph.Node) []Job {
	table, out := op.Table, c.Floats(n.Out[0])
	if !storedAsIs(table) {
		c.matrix(table)
	}
	matrices, key := c.matrices, c.matrixKey(table)
	c.Reserve(ceilDiv(table.RowBytes(), 4))
	return []Job{c.EachRow(n.Out[0], func(w *Worker, row int) {
		token := int(w.rows[row].token)
		if m := matrices[key]; m != nil {
			m.decode(out.Row(row), token)
			return
		}
		stored, err := table.Source.Rows(token, token+1, kernel.View[byte](w.Scratch))
		if err != nil {
			panic(pool.Abort{Err: err})
		}
		quant.Decode(table.Type, out.Row(row), stored)
	})}
}

// storedAsIs reports whether a weight's rows can be read with no conversion.
func storedAsIs(w *graph.Weight) (view bool) {
	buffer := make([]byte, w.RowBytes())
	// A weight that cannot be read is reported when it is packed.
	_ = mmap.Guard(func() error {
		rows, err := w.Source.Rows(0, 1, buffer)
		view = err == nil && &rows[0] != &buffer[0]
		return nil
	})
	return view
}

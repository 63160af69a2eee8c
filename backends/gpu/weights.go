package gpu

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/shader/lowbit"
)

// matrix is a weight on the device, in the panels of [shader.Layout].
type matrix struct {
	weight           *graph.Weight
	layout           shader.Layout
	runs, panelBytes int
	parts            []part
	// last, if not nil, is the last of the matrices that this joins, which has a type of its own.
	last *graph.Weight
}

// part is as much of a matrix as one buffer holds: some rows, or some whole matrices of a stack.
type part struct {
	buffer                               *Buffer
	firstRow, rows, firstExpert, experts int
}

func (c *Compiler) matrix(w *graph.Weight) *matrix {
	if c.matrices[w] != nil {
		return c.matrices[w]
	}
	m := &matrix{weight: w, layout: shader.LayoutOf(w.Type), runs: ceilDiv(w.Cols(), panel.Run)}
	m.panelBytes, c.matrices[w] = m.layout.PanelBytes(w.Cols()), m
	experts, rows := w.Stack()
	fit := max(1, min(c.limits.MaxBuffer, c.limits.MaxAllocation)/m.panelBytes)
	rowsEach, expertsEach := min(rows, fit*panel.Rows), max(1, fit/ceilDiv(rows, panel.Rows))
	for expert := 0; expert < experts; expert += expertsEach {
		for row := 0; row < rows; row += rowsEach {
			p := part{nil, row, min(rowsEach, rows-row), expert, min(expertsEach, experts-expert)}
			panels := ceilDiv(p.rows, panel.Rows)
			p.buffer = c.constants.take(p.experts * panels * m.panelBytes)
			m.parts = append(m.parts, p)
			c.uploads = append(c.uploads, upload{p.buffer, p.experts * panels, func(dst []byte, index int) error {
				first := index % panels * panel.Rows
				start := (p.firstExpert+index/panels)*rows + p.firstRow + first
				return m.pack(dst, start, start+min(panel.Rows, p.rows-first))
			}})
		}
	}
	return m
}

// pack writes the panel with the weight's rows from lo to hi-1.
func (m *matrix) pack(dst []byte, lo, hi int) error {
	w := m.weight
	rows, err := w.Source.Rows(lo, hi, make([]byte, (hi-lo)*w.RowBytes()))
	if err != nil {
		return fmt.Errorf("loading %s: %w", w.Name, err)
	}
	defer w.Source.Release(lo, hi)
	m.layout.Pack(dst, rows, w.Cols())
	return nil
}

// weightArgs are those of weights.h for one part. A step above 0 rounds a rotated type's centroids in its own way.
func (c *Compiler) weightArgs(m *matrix, p part, step float32) Args {
	args := Args{"weights": p.buffer, "weight_quads": p.buffer, "runs": m.runs, "panel_words": m.panelBytes / 4, "first_row": p.firstRow, "part_rows": p.rows}
	if quant.GridOf(m.weight.Type).Width > 0 {
		args["tables"] = c.tablesAndGrids()
	}
	format := m.layout.Levels()
	if format == nil {
		return args
	}
	if step > 0 {
		rounded, err := format.Round(step)
		if err != nil {
			c.Fail(err)
			return args
		}
		format = rounded
	}
	var levels [16]byte
	copy(levels[:], view[byte](format.Levels))
	for i := range 4 {
		args[fmt.Sprint("levels", i)] = int(binary.LittleEndian.Uint32(levels[4*i:]))
	}
	return args.With(Args{"level_step": format.Codebook().Step})
}

func compileEmbed(c *Compiler, op graph.Embed, n *graph.Node) (launches []Launch) {
	m := c.matrix(op.Table)
	c.vocabulary = min(c.vocabulary, op.Table.Rows())
	for _, p := range m.parts {
		launches = append(launches, Launch{
			Program: plain("embed").variant(op.Table.Type), Groups: EachRow(graph.PerToken, ceilDiv(m.runs, 64)),
			Args: c.weightArgs(m, p, 0).With(Args{"y": c.Buffer(n.Out[0]), "width": op.Table.Cols()}),
			work: func(s Shape) int { return s.Tokens * m.panelBytes },
		})
	}
	return launches
}

// tables lays out the constants as tables.h says.
func tables() []uint32 {
	const turboSigns, tqCentroids, turboCentroids, turboThresholds, points = 4, 16, 64, 112, 160
	words := make([]uint32, points)
	signs := func(at int, signs []float32) {
		for i, sign := range signs {
			if sign < 0 {
				words[at+i/32] |= 1 << (i % 32)
			}
		}
	}
	book := func(at, bits int, entries []float32) { copy(words[at+(bits-2)*16:], view[uint32](entries)) }

	tq, tq3, tq4 := quant.TQSigns(), quant.TQ3Centroids(), quant.TQ4Centroids()
	before, after := quant.TurboSigns()
	signs(0, tq[:])
	signs(turboSigns, append(before[:], after[:]...))
	book(tqCentroids, 3, tq3[:])
	book(tqCentroids, 4, tq4[:])
	for t := quant.Turbo2; t <= quant.Turbo4; t++ {
		book(turboCentroids, int(t), t.Centroids())
		book(turboThresholds, int(t), t.Thresholds())
	}
	return words
}

// tablesAndGrids has the IQ types' grids after the tables. They are forty times as large, so only those types' kernels get them.
func (c *Compiler) tablesAndGrids() *Buffer {
	if c.grids == nil {
		grids, _ := lowbit.Grids()
		c.grids = c.constant(view[byte](slices.Concat(tables(), grids)))
	}
	return c.grids
}

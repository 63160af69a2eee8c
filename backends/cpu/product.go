package cpu

import (
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

const (
	// TileCols is the width of a tile of results: one panel, and one block of Int8.
	TileCols = panel.Rows
	// TileFloats is the most sums in a tile.
	TileFloats = tileRows * TileCols

	// tileRows is the most that the setting tile_tokens can be.
	tileRows = 132
	// rowMultiple is a multiple of every kernel's unrolling over tokens.
	rowMultiple = 12
)

// Tile is a part of a product's result.
type Tile struct {
	// Row and Col are where it starts, and Cols is how many of its columns exist. The
	// rows of an expert's tile are scattered, so only Store and a Quantizer can place them.
	Row, Col, Cols int
	// Sums has TileCols floats for each row.
	Sums []float32

	// visits has the place of each row of an expert's tile, where a slot is part columns wide.
	visits []visit
	part   int
}

// Rows is the tile's height.
func (t Tile) Rows() int { return len(t.Sums) / TileCols }

// Store copies the tile to its place in a value.
func (t Tile) Store(out *Floats) {
	if t.visits != nil {
		for i, v := range t.visits {
			copy(out.Row(int(v.row))[int(v.slot)*t.part+t.Col:][:t.Cols], t.Sums[i*TileCols:])
		}
		return
	}
	to, from := out.data[t.Row*out.stride+t.Col:], t.Sums
	for i := range t.Rows() {
		copy(to[i*out.stride:][:t.Cols], from[i*TileCols:])
	}
}

// Product multiplies the rows of a value by a matrix, or by the experts that they have
// chosen, a tile in each task. Products that have the same inputs and matrices of one
// shape are tiled alike. All the expert products of a node must have the same choices.
type Product struct{ tiler tiler }

type tiler interface {
	tasks(p *Pass) int
	tile(w *Worker, task int, buffer []float32) Tile
}

// Tasks is the number of tiles in a step.
func (p *Product) Tasks(pass *Pass) int { return p.tiler.tasks(pass) }

// Tile computes one tile in buffer, which has room for TileFloats.
func (p *Product) Tile(w *Worker, task int, buffer []float32) Tile {
	return p.tiler.tile(w, task, buffer)
}

// Into is the job that writes the whole product to a value.
func (p *Product) Into(out *Floats) Job {
	return Job{Tasks: p.Tasks, Run: func(w *Worker, task int) { p.Tile(w, task, w.Scratch).Store(out) }}
}

// Product builds a graph.Product or a graph.ExpertProduct for use within the node that
// is being compiled. Each run of that node counts as a call of the product's kernel too.
func (c *Compiler) Product(op graph.Op, in ...*graph.Value) *Product {
	build := c.kernels[op.Kind()].product
	if build == nil {
		c.Fail(fmt.Errorf("the kernel for %s was not made with cpu.ForProduct", op.Kind()))
		return new(Product)
	}
	c.kinds = append(c.kinds, op.Kind())
	return build(c, op, in)
}

func matMul(c *Compiler, op graph.MatMul, in []*graph.Value) *Product {
	return c.newProduct(op.Matrix, c.plainMethod(op.Matrix, in[0].Format), in)
}

func expertMatMul(c *Compiler, op graph.ExpertMatMul, in []*graph.Value) *Product {
	return c.newProduct(op.Experts, c.plainMethod(op.Experts, in[0].Format), in)
}

// RoundedProduct multiplies rotated Int8 rows by a weight of a rotated type, with its
// centroids rounded to multiples of step. If they then lie within ±63, AVX2 needs a
// quarter fewer instructions. A second input chooses among the weight's experts.
func (c *Compiler) RoundedProduct(weight *graph.Weight, step float32, in ...*graph.Value) *Product {
	return c.newProduct(weight, c.roundedMethod(weight, step), in)
}

// PrefetchingProduct is the plain product of Int8 rows and a weight. On x86, a lone row asks the
// second-level cache for the weights that lie distance bytes ahead. A second input chooses among
// the weight's experts, whose distance is 16 of their rows while they stay in their file.
func (c *Compiler) PrefetchingProduct(weight *graph.Weight, distance int, in ...*graph.Value) *Product {
	m := c.plainMethod(weight, in[0].Format)
	m.far = distance
	return c.newProduct(weight, m, in)
}

func (c *Compiler) newProduct(weight *graph.Weight, m method, in []*graph.Value) *Product {
	c.Reserve(TileFloats)
	if len(in) == 2 {
		c.meterExperts(weight, in[0].Format)
		return &Product{c.expertTiler(weight, m, in[0], in[1])}
	}
	c.meterProduct(weight, in[0].Format, in[0].Domain)
	return &Product{c.denseTiler(weight, m, in[0])}
}

// tallest is the most rows of that format and width that a tile should have.
func (s settings) tallest(format graph.Format, cols int) int {
	fit := s.tileKiB << 10 / max(1, valueBytes(&graph.Value{Format: format, Width: cols}, 1)) / rowMultiple * rowMultiple
	return min(max(4*rowMultiple, fit), s.tileTokens)
}

// denseTiler is the product with one matrix.
type denseTiler struct {
	matrix    *matrix
	domain    graph.Domain
	maxRows   int
	lead, far int
	// bands is a number of tiles for each panel that gives every thread an equal share.
	bands int
	// compute sets sums to the products of one panel with the rows from first on.
	compute func(w *Worker, sums []float32, s *stretch, first int)
}

func (c *Compiler) denseTiler(weight *graph.Weight, m method, in *graph.Value) *denseTiler {
	stacked, _ := weight.Stack()
	if weight.Cols() != in.Width || stacked != 1 {
		c.Fail(fmt.Errorf("tensor %s has shape %v, but its input is %d wide", weight.Name, weight.Shape, in.Width))
	}
	d := &denseTiler{matrix: c.matrix(weight), domain: in.Domain, maxRows: c.settings.tallest(in.Format, in.Width), bands: 1}
	d.lead, d.far = c.settings.prefillPrefetch, m.far
	// Among many panels, an odd one hardly matters.
	for d.matrix.panels < 4*c.threads && d.bands*d.matrix.panels%c.threads != 0 {
		d.bands++
	}
	if m.blocks != nil {
		x := c.blocksOf(in)
		d.compute = func(w *Worker, sums []float32, s *stretch, first int) {
			m.blocks(w, sums, s, x.data[first:], x.stride(w.Pass))
		}
	} else {
		x := c.Floats(in)
		d.compute = func(w *Worker, sums []float32, s *stretch, first int) {
			m.floats(w, sums, s, x.data[first*x.stride:], x.stride)
		}
	}
	return d
}

func (d *denseTiler) tasks(p *Pass) int {
	rows := p.Rows(d.domain)
	return d.matrix.panels * ceilDiv(rows, d.height(rows))
}

// height shares rows out evenly among as few tiles as will do. A narrow matrix, such
// as a router, has too few panels for the threads, so they share its rows too.
func (d *denseTiler) height(rows int) int {
	tiles := ceilDiv(rows, d.maxRows)
	if d.bands > 1 && rows > 1 {
		return roundUp(ceilDiv(rows, roundUp(tiles, d.bands)), 2)
	}
	return roundUp(ceilDiv(rows, tiles), rowMultiple)
}

func (d *denseTiler) tile(w *Worker, task int, buffer []float32) Tile {
	rows, index, row := w.Rows(d.domain), task, 0
	height := rows
	if rows > d.maxRows || d.bands > 1 && rows > 1 { // or else a task is a whole panel
		height = d.height(rows)
		index, row = task%d.matrix.panels, task/d.matrix.panels*height
	}
	sums := buffer[:min(height, rows-row)*TileCols]
	d.matrix.whole(&w.stretch, index, d.lead, d.far)
	d.compute(w, sums, &w.stretch, row)
	return Tile{Row: row, Col: index * TileCols, Cols: min(TileCols, d.matrix.rows-index*TileCols), Sums: sums}
}

package cpu

import (
	"fmt"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

const (
	// blockCols is a whole number of blocks of any type.
	blockCols = 8 * panel.Run
	// floatCols is how many columns of F32 a worker always has room for.
	floatCols = 128
	// unpackPrefetch is how many bytes ahead the unpacking routines ask for their stream.
	unpackPrefetch = 4096
	// directRuns is how many runs of a panel stay in the first-level cache while its tokens pass, a few at a time.
	directRuns = 4 * blockCols / panel.Run
)

// stretch is the columns of a panel from first to end-1.
type stretch struct {
	weights    []byte
	first, end int
	// ahead is memory that the worker will soon want. As much is prefetched as there are weights.
	ahead []byte
	// far is how many bytes ahead a lone token prefetches besides, or 0.
	far int
	// stripes, if not nil, has the whole panel from that block on, in place of weights and ahead. What lies lead bytes on is prefetched.
	stripes     *stripes
	block, lead int
}

// panelFunc multiplies a stretch by the same columns of some rows, which lie in x as
// in a value of that element type. The stretch that starts a panel sets sums, and later ones add to them.
type panelFunc[T any] func(w *Worker, sums []float32, s *stretch, x []T, stride int)

// method is a way to multiply panels. It has the function for its input's format.
type method struct {
	blocks panelFunc[panel.Block]
	floats panelFunc[float32]
	// cols is how many columns it takes at a time. Shorter stretches would be slower.
	cols int
	// stored is the format that a lone token multiplies as its file has it, if there is one.
	stored *panel.Format
	// far is the distance of [Compiler.PrefetchingProduct], or 0.
	far int
}

// plainMethod is the plain graph's.
func (c *Compiler) plainMethod(weight *graph.Weight, in graph.Format) method {
	switch t := weight.Type; {
	case in == graph.Int8 && t.Quantized():
		return c.integerMethod(c.layout(t).Format, true)
	case in == graph.Float && !t.Quantized():
		return c.floatMethod(t)
	case in == graph.Float && t.Rotated():
		return c.expandingMethod(c.layout(t).Format)
	}
	c.Fail(fmt.Errorf("tensor %s is %s, which cannot multiply a value of format %d", weight.Name, weight.Type, in))
	return method{}
}

func (c *Compiler) roundedMethod(weight *graph.Weight, step float32) method {
	if !weight.Type.Rotated() {
		c.Fail(fmt.Errorf("tensor %s is %s, which has no centroids to round", weight.Name, weight.Type))
		return method{}
	}
	format, err := c.layout(weight.Type).Format.Round(step)
	if err != nil {
		c.Fail(err)
		return method{}
	}
	return c.integerMethod(format, false)
}

// direct is the routine that reads a format from stripes, or nil if its matrices are to have none.
func (c *Compiler) direct(format *panel.Format) kernel.DirectFunc {
	if c.settings.directTokens == 0 {
		return nil
	}
	version, known := c.directs[format.Name]
	if !known {
		if fast, ok := accelerated(c, kernel.Direct(format)); ok {
			version = fast
		}
		c.directs[format.Name] = version
	}
	return version
}

// directLimit is the most tokens for which decoding a format again for every few beats unpacking it once.
// That is fewer where scales have to be put together, and fewer still where codes do.
func (s settings) directLimit(format *panel.Format) int {
	switch run := &format.Runs[0]; {
	case len(run.Codes[0]) > 1:
		return ceilDiv(s.directTokens, 7)
	case run.Scales[0].Integer != nil:
		return ceilDiv(s.directTokens, 4)
	}
	return s.directTokens
}

// integerMethod unpacks a few runs at a time and takes all the tokens past them.
// With own, the format is the weights' own, and a few tokens skip the unpacking.
func (c *Compiler) integerMethod(format *panel.Format, own bool) method {
	// Looking the routines up again for each of a large model's products would slow its opening.
	key := methodKey{format, own, c.settings}
	if m, known := c.methods[key]; known {
		return m
	}
	p := &integerProduct{
		format: format, book: format.Codebook(), unpack: Pick(c, kernel.Unpack(format)), multiply: Pick(c, kernel.Multiply(format.Class())),
		unpackRuns: c.settings.tileColumns / panel.Run, near: c.settings.prefetch,
	}
	m := method{cols: c.settings.tileColumns, blocks: p.run}
	if own {
		m.stored, p.vector = format, Pick(c, kernel.Vector(format))
		p.direct, p.directTokens, p.directBlocks = c.direct(format), c.settings.directLimit(format), directRuns/len(format.Runs)
	}
	c.methods[key] = m
	return m
}

// integerProduct is the routines of an integerMethod.
type integerProduct struct {
	format   *panel.Format
	book     *panel.Codebook
	unpack   kernel.UnpackFunc
	multiply kernel.MultiplyFunc
	// vector, if not nil, takes a lone token, and direct takes up to directTokens where there are stripes.
	vector                                       kernel.VectorFunc
	direct                                       kernel.DirectFunc
	directTokens, directBlocks, unpackRuns, near int
}

func (p *integerProduct) run(w *Worker, sums []float32, s *stretch, x []panel.Block, stride int) {
	first, end := s.first/panel.Run, s.end/panel.Run
	if first == 0 {
		clear(sums)
	}
	switch {
	case s.stripes != nil:
		p.striped(w, sums, s, x, stride)
	case p.vector != nil && stride == 1:
		p.vector((*[TileCols]float32)(sums), s.weights, p.book, x[first:end], p.near, s.far)
	default:
		for run, weights, ahead := first, s.weights, s.ahead; run < end; run += p.unpackRuns {
			tiles := w.tiles[:min(p.unpackRuns, end-run)]
			p.unpack(tiles, weights, p.book)
			size := panel.Rows * p.format.Bytes(len(tiles)*panel.Run)
			due := min(size, len(ahead))
			p.multiply(sums, tiles, x[run*stride:], stride, ahead[:due])
			weights, ahead = weights[size:], ahead[due:]
		}
	}
}

func (p *integerProduct) striped(w *Worker, sums []float32, s *stretch, x []panel.Block, stride int) {
	runs, each, tokens := s.end/panel.Run, len(p.format.Runs), len(sums)/TileCols
	if tokens <= p.directTokens {
		step := directRuns
		if tokens <= 2 { // any format takes these in one pass
			step = runs
		}
		for run, block := 0, s.block; run < runs; run, block = run+step, block+p.directBlocks {
			s.stripes.from(block, &w.streams)
			p.direct(sums, &w.streams, p.book, x[run*stride:], stride, min(step, runs-run), p.near, s.far)
		}
		return
	}
	block, blocks, lead := s.block, p.unpackRuns/each, (s.lead+panel.Streams*unpackPrefetch)/s.stripes.size
	for run := 0; run < runs; run += p.unpackRuns {
		tiles := w.tiles[:min(p.unpackRuns, runs-run)]
		for at := 0; at < len(tiles); at, block = at+each, block+1 {
			p.unpack(tiles[at:at+each], s.stripes.block(block), p.book)
		}
		ahead := s.stripes.piece(block-1+lead, blocks)
		p.multiply(sums, tiles, x[run*stride:], stride, ahead[:min(len(ahead), blocks*s.stripes.size)])
	}
}

func (c *Compiler) floatMethod(t dtype.Type) method {
	product, size := Pick(c, kernel.Float(t)), t.BlockBytes()
	cols := 4 * c.settings.floatColumns / size
	return method{cols: cols, floats: func(_ *Worker, sums []float32, s *stretch, x []float32, stride int) {
		for col := s.first; col < s.end; col += cols {
			product(sums, TileCols, x[col:], stride, s.weights[panel.Rows*size*(col-s.first):], min(cols, s.end-col), len(sums)/TileCols, col > 0)
		}
	}}
}

// expandingMethod turns some columns of a rotated panel into floats, and takes all the tokens past them.
func (c *Compiler) expandingMethod(format *panel.Format) method {
	expand, product := Pick(c, kernel.Expand(format)), Pick(c, kernel.Float(dtype.F32))
	step := c.settings.floatColumns
	return method{cols: step, floats: func(w *Worker, sums []float32, s *stretch, x []float32, stride int) {
		for col := s.first; col < s.end; col += step {
			cols := min(step, s.end-col)
			if s.stripes == nil {
				expand(w.expanded[:cols*panel.Rows], s.weights[panel.Rows*format.Bytes(col-s.first):])
			}
			for at := 0; s.stripes != nil && at < cols; at += panel.Run { // a rotated block is one run
				expand(w.expanded[at*panel.Rows:][:panel.Run*panel.Rows], s.stripes.block(s.block+(col+at)/panel.Run))
			}
			product(sums, TileCols, x[col:], stride, kernel.View[byte](w.expanded), cols, len(sums)/TileCols, col > 0)
		}
	}}
}

type methodKey struct {
	format   *panel.Format
	own      bool
	settings settings
}

package main

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// neonDecoder compiles a format's description. It works on a few vectors of rows of one block.
type neonDecoder struct {
	*neon
	// told says that the routine has the parameter near.
	told   bool
	format *panel.Format
	// width is the number of vectors.
	width int
	// rows points, for each size of field, at the first of the rows in a field that starts the block.
	rows map[int]gpr
	// codes and step hold the codebook, where the format has one.
	codes, step vectors
	// fields has the field that each part of a code last came from, and held its offset.
	fields []vectors
	held   []int
	// halves has the binary16 fields that all the runs of a block share.
	halves map[int]vectors
	// grid, signs and second are for a grid: see point.
	grid          gpr
	signs, second vectors
}

// widthOf is a cache line of rows, unless the shared scales of a long block need the registers.
func widthOf(f *panel.Format) int {
	if len(f.Runs) > 1 {
		return 2
	}
	return 4
}

func (a *neon) decoder(f *panel.Format, width int) *neonDecoder {
	d := &neonDecoder{neon: a, format: f, width: width, fields: a.grid(len(f.Runs[0].Codes[0]), width)}
	if hasGrid(f) {
		add := 1
		if hasSigns(f) {
			add = 0
		}
		d.grid, d.signs, d.second = a.offset(poolRegister, a.table(gridWords(f, add)...).offset), a.take(width), a.take(width)
	}
	return d
}

// loadCodebook loads the codes less a zero point.
func (d *neonDecoder) loadCodebook(zero int) {
	if d.format.Levels == nil {
		return
	}
	book := d.integer("book")
	if d.format.Centroids != nil {
		d.step = d.take(1)
		d.loadLow(4, d.step, book.at(bookStep))
	}
	d.codes = d.take(1)
	d.load(d.codes, book.at(0))
	if zero != 0 {
		defer d.scope()()
		t := d.take(1)
		d.fill(t, uint32(zero)*everyByte)
		d.do(sub(8), d.codes, d.codes, t)
	}
}

// fieldPointers starts a pointer at block for each size of field that a layout has.
func (a *neon) fieldPointers(block gpr, fields []int) map[int]gpr {
	pointers := map[int]gpr{}
	for i, end := range fields[1:] {
		if _, ok := pointers[end-fields[i]]; !ok {
			pointers[end-fields[i]] = a.moved(block)
		}
	}
	return pointers
}

// advanceFields moves such pointers on by some bytes, and some rows.
func (a *neon) advanceFields(pointers map[int]gpr, bytes, rows int) {
	for _, size := range []int{1, 2, 4} {
		if r, ok := pointers[size]; ok {
			a.advance(bytes+rows*size, r)
		}
	}
}

// advanceNear moves a pointer on by the parameter near, or by least if that is more.
func (d *neonDecoder) advanceNear(ahead gpr, least int) {
	defer d.scope()()
	near, floor := d.integer("near"), d.moved(fmt.Sprint("$", least))
	d.line("CMP %s, %s", floor, near)
	d.line("CSEL LT, %s, %s, %[2]s", floor, near)
	d.advanceBy(near, ahead)
}

// eachBlock loops over the blocks of the weights until runs is used up, and within each over
// the rows. The output, of a word for each row, moves along with them and then by step.
// Every pass prefetches its share of a later block.
func (d *neonDecoder) eachBlock(runs, output gpr, step int, body func(run int), begin, end, next func()) {
	f, ahead := d.format, d.pointer("weights")
	size, passes := f.BlockBytes*panel.Rows, rowVectors/d.width
	d.rows = d.fieldPointers(ahead, f.Layout().Fields())
	lines, distance := (size/passes+cacheLine-1)/cacheLine, max(prefetchDistance, size)
	if d.told {
		distance = 0
		d.advanceNear(ahead, size)
	}
	d.while(runs, len(f.Runs), func() {
		d.repeat(passes, func() {
			begin()
			d.beginBlock()
			for r := range f.Runs {
				first := r * lines / len(f.Runs)
				d.prefetch(ahead.at(distance+first*cacheLine), ((r+1)*lines/len(f.Runs)-first)*cacheLine)
				body(r)
			}
			end()
			d.advance(size/passes, ahead)
			d.advance(d.width*vectorBytes, output)
			d.advanceFields(d.rows, 0, 4*d.width)
		})
		d.advance(step-wordRun, output)
		d.advanceFields(d.rows, size, -panel.Rows)
		next()
	})
}

func nothing() {}

// beginBlock forgets the last block's fields, and converts the halves that its runs share.
func (d *neonDecoder) beginBlock() {
	d.held, d.halves = slices.Repeat([]int{-1}, len(d.fields)), map[int]vectors{}
	if len(d.format.Runs) == 1 {
		return
	}
	for _, f := range slices.Concat(d.format.Runs[0].Scales, d.format.Runs[0].Mins) {
		if d.halves[f.Half] == nil {
			d.halves[f.Half] = d.half(f, d.take(d.width))
		}
	}
}

func (d *neonDecoder) field(offset, size int) place { return d.rows[size].at(offset * panel.Rows) }

// words loads a field, a row to a lane.
func (d *neonDecoder) words(offset, size int, dst vectors) vectors {
	if size == 4 {
		d.load(dst, d.field(offset, size))
		return dst
	}
	d.loadLow(4*size, dst, d.field(offset, size))
	if size == 1 {
		d.do(uxtl8, dst, dst)
	}
	d.do(uxtl16, dst, dst)
	return dst
}

// shifted moves elements left by some bits, or right if they are negative. The result is in dst, or still in from.
func (a *neon) shifted(width, by int, dst, from vectors) vectors {
	switch {
	case by > 0:
		a.do(shl(width, by), dst, from)
	case by < 0:
		a.do(ushr(width, -by), dst, from)
	default:
		return from
	}
	return dst
}

// gather joins the parts of an integer in each element of 8 or 32 bits. The result is in dst,
// unless it is a whole field. It leaves the fields as they are.
func (a *neon) gather(width int, parts []panel.Bits, dst vectors, field func(part int) vectors) vectors {
	mask := func(b panel.Bits) vectors {
		if width == 8 {
			return a.splat(b.Mask() * everyByte)
		}
		return a.splat(b.Mask())
	}
	topmost := func(b panel.Bits) bool { return b.To == 0 && b.Shift+b.Width == width }

	// The highest part clears what lies around it, and the others go in under it.
	last := len(parts) - 1
	result := a.shifted(width, parts[last].To-parts[last].Shift, dst, field(last))
	if !topmost(parts[last]) {
		a.do(and, dst, result, mask(parts[last]))
		result = dst
	}
	for i, b := range parts[:last] {
		from := field(i)
		if topmost(b) {
			a.do(sri(width, b.Shift), dst, from)
			continue
		}
		free := a.scope()
		t := a.take(1)
		for v := range dst {
			a.do(bit, dst.one(v), a.shifted(width, b.To-b.Shift, t, from.one(v)), mask(b))
		}
		free()
	}
	return result
}

// groupsOf lists the groups under one of a run's scales, with those that share a field together.
func groupsOf(run *panel.RunFormat, part int) (groups []int) {
	for g := range panel.Groups {
		if run.Part(g) == part {
			groups = append(groups, g)
		}
	}
	if run.Octets == nil {
		slices.SortStableFunc(groups, func(g, h int) int { return run.Codes[g][0].Field - run.Codes[h][0].Field })
	}
	return groups
}

// stored returns a group's stored values, in scratch if they need any work.
func (d *neonDecoder) stored(run *panel.RunFormat, group int, scratch vectors) vectors {
	if run.Octets != nil {
		return d.point(run, group, scratch)
	}
	return d.gather(8, run.Codes[group], scratch, func(part int) vectors {
		offset := run.Codes[group][part].Field
		if d.held[part] != offset {
			d.words(offset, 4, d.fields[part])
			d.held[part] = offset
		}
		return d.fields[part]
	})
}

// code is stored, and then the codebook.
func (d *neonDecoder) code(run *panel.RunFormat, group int, scratch vectors) vectors {
	stored := d.stored(run, group, scratch)
	if d.format.Ternary {
		d.trit(scratch, stored, run.Trits[group])
		return scratch
	}
	if d.codes == nil {
		return stored
	}
	d.do(tbl, scratch, d.codes, stored)
	return scratch
}

// half converts a factor's field, and applies its constant.
func (d *neonDecoder) half(f panel.Factor, dst vectors) vectors {
	defer d.scope()()
	switch {
	case f.Exponent:
		return d.power(f, dst)
	case f.E4M3: // the word with all the block's scales, with zero for 0x7f
		nan := d.take(d.width)
		d.do(cmeq(8), nan, d.words(f.Pieces[0].Field, 4, dst), d.splat(0x7f*everyByte))
		d.do(bic, dst, dst, nan)
		return dst
	case f.Pieces != nil:
		t := d.take(d.width)
		d.gather(32, f.Pieces, dst, func(i int) vectors { return d.words(f.Pieces[i].Field, 4, t) })
		d.do(uzp1(16), dst, dst, dst)
	default:
		d.loadLow(8, dst, d.field(f.Half, 2))
	}
	d.do(fcvtl, dst, dst)
	if d.step != nil {
		d.do(fmulLane(0), dst, dst, d.step)
	} else if f.Times != 1 {
		d.do(fmul, dst, dst, d.splatFloat(f.Times))
	}
	return dst
}

// power is quant.MXFP4Scale. The second term is the larger only where that is subnormal.
func (d *neonDecoder) power(f panel.Factor, dst vectors) vectors {
	defer d.scope()()
	small := d.take(d.width)
	d.words(f.Half, 1, dst)
	d.do(shl(32, 21), small, dst)
	d.do(shl(32, 23), dst, dst)
	d.do(add(32), small, small, d.splat(1<<21))
	d.do(sub(32), dst, dst, d.splat(1<<23))
	d.do(smax(32), dst, dst, small)
	return dst
}

// factor computes a scale or a minimum, in scratch if it needs any work.
func (d *neonDecoder) factor(f panel.Factor, scratch vectors) vectors {
	defer d.scope()()
	half := d.halves[f.Half]
	switch {
	case half == nil:
		return d.half(f, scratch)
	case f.E4M3: // as in quant.NVFP4Scale
		d.do(and, scratch, d.shifted(32, 7-f.Pieces[0].Shift, scratch, half), d.splat(0x7f<<7))
		d.do(uzp1(16), scratch, scratch, scratch)
		d.do(fcvtl, scratch, scratch)
		d.do(fmul, scratch, scratch, d.splatFloat(128))
		return scratch
	case f.Integer == nil:
		return half
	case f.Signed:
		b := f.Integer[0]
		d.do(sshr(32, 24), scratch, d.shifted(32, 24-b.Shift, scratch, d.words(b.Field, b.Size, scratch)))
	default:
		t := d.take(d.width)
		d.gather(32, f.Integer, scratch, func(i int) vectors { return d.words(f.Integer[i].Field, f.Integer[i].Size, t) })
	}
	if f.Bias != 0 {
		d.do(sub(32), scratch, scratch, d.splat(uint32(f.Bias)))
	}
	d.do(scvtf, scratch, scratch)
	d.do(fmul, scratch, scratch, half)
	return scratch
}

func (a *neon) emitUnpack(f *panel.Format) {
	a.function("unpack"+f.Name, unpackSignature, func() {
		d, tiles := a.decoder(f, widthOf(f)), a.pointer("tiles")
		scratch := a.take(d.width)
		d.loadCodebook(0)
		d.eachBlock(a.length("tiles"), tiles, len(f.Runs)*tileSize, func(r int) {
			defer a.scope()()
			run, tile := &f.Runs[r], a.offset(tiles, r*tileSize+tileScales).at(-tileScales) // so that paired stores reach it all
			for part := range run.Scales {
				for _, g := range groupsOf(run, part) {
					code := d.code(run, g, scratch)
					if f.Signed {
						a.do(add(8), scratch, code, a.splat(uint32(f.Zero)*everyByte))
						code = scratch
					}
					a.store(code, tile.plus(g*wordRun))
				}
				a.store(d.factor(run.Scales[part], scratch), tile.plus(tileScales+part*wordRun))
				if run.Mins != nil {
					a.store(d.factor(run.Mins[part], scratch), tile.plus(tileMins+part*wordRun))
				}
			}
		}, nothing, nothing, nothing)
	})
}

// lookUp puts in four vectors the floats that 16 indices stand for. It looks each byte of them up apart,
// since on some cores a table of four registers is several times slower. It overwrites the indices.
func (a *neon) lookUp(levels []float32, dst, indices vectors) {
	for plane := range dst {
		var table [4]uint32
		for i, level := range floatBits(levels...) {
			table[i/4] |= level >> (8 * plane) & 0xff << (i % 4 * 8)
		}
		a.do(tbl, dst.one(plane), a.constant(table), indices)
	}
	zip := func(width int, low, high, x, y vectors) {
		a.do(zip1(width), low, x, y)
		a.do(zip2(width), high, x, y)
	}
	defer a.scope()()
	t := a.take(1)
	zip(8, indices, t, dst.one(0), dst.one(1))
	zip(8, dst.one(1), dst.one(3), dst.one(2), dst.one(3))
	zip(16, dst.one(0), dst.one(1), indices, dst.one(1))
	zip(16, dst.one(2), dst.one(3), t, dst.one(3))
}

func (a *neon) emitExpand(f *panel.Format) {
	a.function("expand"+f.Name, expandSignature, func() {
		d, dst, runs := a.decoder(f, 2), a.pointer("dst"), a.length("dst")
		a.line("LSR $10, %s", runs) // a run of a panel has 1024 weights
		run, indices, scale, values := &f.Runs[0], a.take(d.width), a.take(d.width), a.grid(d.width, 4)
		byColumn := a.constant([4]uint32{0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703})
		d.eachBlock(runs, dst, panel.Run*wordRun, func(int) {
			for part, factor := range run.Scales {
				d.half(panel.Factor{Half: factor.Half, Times: 1}, scale)
				for _, g := range groupsOf(run, part) {
					a.do(tbl, indices, d.stored(run, g, indices), byColumn)
					for v, columns := range values {
						a.lookUp(f.Centroids, columns, indices.one(v))
						a.do(fmul, columns, columns, scale.one(v))
					}
					free := a.scope()
					out := a.offset(dst, 4*g*wordRun)
					for i := range 4 {
						a.store(vectors{values[0][i], values[1][i]}, out.at(i*wordRun))
					}
					free()
				}
			}
		}, nothing, nothing, nothing)
	})
}

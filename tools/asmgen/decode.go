package main

import (
	"slices"
	"unsafe"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// Offsets in the structures that the routines share with Go.
const (
	blockSize  = int(unsafe.Sizeof(panel.Block{}))
	blockScale = int(unsafe.Offsetof(panel.Block{}.Scale))
	blockSum   = int(unsafe.Offsetof(panel.Block{}.Sum))
	blockSums  = int(unsafe.Offsetof(panel.Block{}.Sums))
	tileSize   = int(unsafe.Sizeof(panel.Tile{}))
	tileScales = int(unsafe.Offsetof(panel.Tile{}.Scales))
	tileMins   = int(unsafe.Offsetof(panel.Tile{}.Mins))
	tileSpare  = int(unsafe.Offsetof(panel.Tile{}.Spare))
	tileWide   = int(unsafe.Offsetof(panel.Tile{}.Wide))
	bookStep   = int(unsafe.Offsetof(panel.Codebook{}.Step))
	// wordRun is the size of one four-byte field for all of a panel's rows.
	wordRun   = 4 * panel.Rows
	cacheLine = 64
)

// prefetchDistance is how far ahead of their reads the routines ask for weights, unless they are told.
const prefetchDistance = 4096

const everyByte = 0x01010101

// decoder compiles a format's description. It works on one vector of rows of one block.
type decoder struct {
	*asm
	format *panel.Format
	// block points at the block, and row plus skip is the first row of the vector.
	block, row register
	skip       int
	// codes and step hold the codebook, where the format has one.
	codes, step reg.VecPhysical
	// far, in a routine that has it, is the distance of a second prefetch, or 0 for none.
	far register
	// near, in a routine that has it, is the distance of the first.
	near register
	// later, in a routine that reads streams, points at the blocks that come after this one.
	later []register
	points
}

// newDecoder loads what stays in registers throughout a routine.
func newDecoder(a *asm, f *panel.Format, block register) *decoder {
	d := &decoder{asm: a, format: f, block: block}
	for _, part := range f.Runs[0].Codes[0] {
		if part.Width < 8 {
			a.pin(part.Mask() * everyByte)
		}
	}
	if hasGrid(f) {
		d.points = newPoints(a, f)
	}
	if f.Ternary {
		a.pinTritConstants()
	}
	return d
}

func (d *decoder) loadCodebook() {
	if d.format.Levels == nil {
		return
	}
	book := d.integer("book")
	d.codes = d.take()
	if d.tier != avx512 {
		d.VBROADCASTI128(at(book, 0), d.codes)
	} else {
		d.VBROADCASTI32X4(at(book, 0), d.codes)
	}
	if d.format.Centroids != nil {
		d.step = d.take()
		d.VBROADCASTSS(at(book, bookStep), d.step)
	}
}

// eachBlock loops over blocks until runs is used up, and within each over the
// rows, some vectors at a time. Every pass prefetches its share of a later block.
func (d *decoder) eachBlock(runs register, vectors int, body func(prefetch func(run int)), next func()) {
	size, passes := d.format.BlockBytes*panel.Rows, panel.Rows/(vectors*d.lanes)
	lines := (size/cacheLine + passes - 1) / passes
	d.while(runs, len(d.format.Runs), func() {
		start, step, prefetch := d.block, lines*cacheLine, d.prefetchLines
		if d.later != nil && len(d.format.Runs) > 1 {
			start, step, prefetch = d.near, size/panel.Streams/passes, d.prefetchStreams
		}
		ahead := d.copyOf(start)
		d.upTo(imm(panel.Rows), vectors*d.lanes, func(row register) {
			d.row = row
			body(func(run int) {
				lines := (step + cacheLine - 1) / cacheLine
				prefetch(ahead, run*lines/len(d.format.Runs), (run+1)*lines/len(d.format.Runs))
			})
			d.advance(ahead, step)
		})
		d.advance(d.block, size)
		for _, later := range slices.Backward(d.later) {
			d.XCHGQ(d.block, later)
		}
		next()
	})
}

// openStreams starts at the first block of a parameter's streams, which eachBlock then takes in turn.
func (d *decoder) openStreams(param string) {
	streams := d.Dereference(d.Param(param))
	d.block, d.later = d.Load(streams.Index(0).Base(), d.GP64()), nil
	for i := 1; i < panel.Streams; i++ {
		d.later = append(d.later, d.Load(streams.Index(i).Base(), d.GP64()))
	}
}

// loadDistances takes near and far from the parameters, and raises the first to least.
func (d *decoder) loadDistances(least int) {
	d.near = d.integer("near")
	enough := d.label()
	d.CMPQ(d.near, operand.U32(least))
	d.JGE(operand.LabelRef(enough))
	d.MOVQ(operand.U32(least), d.near)
	d.Label(enough)
	d.far = d.integer("far")
}

// prefetchLines asks for some lines of a block that lies further on.
func (d *decoder) prefetchLines(from register, first, end int) {
	size := d.format.BlockBytes * panel.Rows
	d.ifFar(func() {
		for line := first; line < end; line++ {
			offset := line * cacheLine
			if d.later == nil {
				offset = staggered(line, size)
			}
			d.PREFETCHT1(indexed(from, d.far, 1, offset))
		}
	})
	for line := first; line < end; line++ {
		if d.near != nil {
			d.PREFETCHT0(indexed(from, d.near, 1, line*cacheLine))
		} else {
			d.PREFETCHT0(at(from, max(prefetchDistance, size)+line*cacheLine))
		}
	}
}

// prefetchStreams keeps all the streams moving while one large block is in hand. It asks for some lines
// of a share of each stream's next block: the last share of the one that is due first, and so on.
func (d *decoder) prefetchStreams(offset register, first, end int) {
	size := d.format.BlockBytes * panel.Rows
	each := func(prefetch func(op), offset register) {
		for line := first; line < end; line++ {
			for i, block := range d.later {
				prefetch(indexed(block, offset, 1, (len(d.later)-i)*size/panel.Streams+line*cacheLine))
			}
			prefetch(indexed(d.block, offset, 1, size+line*cacheLine))
		}
	}
	d.ifFar(func() {
		d.ADDQ(d.far, offset)
		each(d.PREFETCHT1, offset)
		d.SUBQ(d.far, offset)
	})
	each(d.PREFETCHT0, offset)
}

// ifFar emits prefetches that go as far as the second-level cache, for the nearer ones to find their lines there.
func (d *decoder) ifFar(prefetch func()) {
	if d.far == nil {
		return
	}
	none := d.label()
	d.TESTQ(d.far, d.far)
	d.JE(operand.LabelRef(none))
	prefetch()
	d.Label(none)
}

// staggered is the offset of a line in this block or a later one. Neighbouring lines are
// asked for in different pages, since memory serves several streams faster than one.
func staggered(line, blockBytes int) int {
	const streams, pageBytes = 4, 4096
	return line*cacheLine + line%streams*((pageBytes+blockBytes-1)/blockBytes*blockBytes)
}

func (d *decoder) field(offset, size int) memory {
	return indexed(d.block, d.row, size, offset*panel.Rows+d.skip*size)
}

// vector returns the decoder of the rows that lie v vectors further on.
func (d *decoder) vector(v int) *decoder {
	next := *d
	next.skip += v * d.lanes
	return &next
}

// shifted returns a field moved left by some bits, or right if they are negative.
// The result is in dst, or still in memory.
func (d *decoder) shifted(b panel.Bits, by int, dst reg.VecPhysical) op {
	from := op(d.field(b.Field, b.Size))
	switch {
	case b.Size == 2:
		d.VPMOVZXWD(from, dst)
		from = dst
	case by != 0 && d.tier != avx512:
		d.VMOVUPS(from, dst)
		from = dst
	}
	switch {
	case by > 0:
		d.VPSLLD(imm8(by), from, dst)
	case by < 0:
		d.VPSRLD(imm8(-by), from, dst)
	default:
		return from
	}
	return dst
}

// loaded brings what shifted returned into dst, unless it is there.
func (d *decoder) loaded(from op, dst reg.VecPhysical) reg.VecPhysical {
	if from != op(dst) {
		d.VMOVUPS(from, dst)
	}
	return dst
}

// gather joins the parts of an integer in dst, or with spread everyByte, of four.
func (d *decoder) gather(parts []panel.Bits, spread uint32, dst reg.VecPhysical) {
	d.masked(parts[0], spread, dst)
	for _, b := range parts[1:] {
		part := d.take()
		if mask, pinned := d.pinned[b.Mask()*spread]; pinned && d.tier == avx512 {
			const orOfAnd = 0xf8
			d.VPTERNLOGD(imm8(orOfAnd), d.shifted(b, b.To-b.Shift, part), mask, dst)
		} else {
			d.masked(b, spread, part)
			d.VORPS(part, dst, dst)
		}
		d.release(part)
	}
}

func (d *decoder) masked(b panel.Bits, spread uint32, dst reg.VecPhysical) {
	from := d.shifted(b, b.To-b.Shift, dst)
	if mask, pinned := d.pinned[b.Mask()*spread]; pinned {
		d.VANDPS(from, mask, dst)
		return
	}
	d.loaded(from, dst)
	if mask := b.Mask() * spread; mask != 1<<32-1 {
		d.VANDPS(d.splat(mask), dst, dst)
	}
}

// code decodes a group into dst.
func (d *decoder) code(run *panel.RunFormat, group int, dst reg.VecPhysical) {
	if run.Octets != nil {
		d.point(run, group, dst)
		return
	}
	d.gather(run.Codes[group], everyByte, dst)
	switch {
	case d.format.Ternary:
		d.trit(dst, run.Trits[group])
	case d.format.Levels != nil:
		d.VPSHUFB(dst, d.codes, dst)
	case d.format.Signed:
		d.VXORPS(d.splat(0x80*everyByte), dst, dst)
	}
}

// level decodes a group's signed levels into dst. A codebook must hold levels too.
func (d *decoder) level(run *panel.RunFormat, group int, dst reg.VecPhysical) {
	if d.format.Signed {
		d.gather(run.Codes[group], everyByte, dst)
	} else {
		d.code(run, group, dst)
	}
}

// halves converts a block's binary16 fields and applies their constants, once for all its runs.
func (d *decoder) halves() map[int]reg.VecPhysical {
	halves := map[int]reg.VecPhysical{}
	for _, factors := range [][]panel.Factor{d.format.Runs[0].Scales, d.format.Runs[0].Mins} {
		for _, f := range factors {
			if halves[f.Half] == nil {
				halves[f.Half] = d.take()
				d.half(f, halves[f.Half])
			}
		}
	}
	return halves
}

func (d *decoder) half(f panel.Factor, dst reg.VecPhysical) {
	switch {
	case f.Exponent:
		d.power(f, dst)
		return
	case f.E4M3:
		d.finiteBytes(f, dst)
		return
	case f.Pieces != nil: // only a type with a grid has these, so the tier is AVX2
		const lowQuarters = 0x08
		d.gather(f.Pieces, 1, dst)
		d.VPACKUSDW(dst, dst, dst)
		d.VPERMQ(imm8(lowQuarters), dst, dst)
		d.VCVTPH2PS(dst.AsX(), dst)
	default:
		d.VCVTPH2PS(d.field(f.Half, 2), dst)
	}
	if d.step != nil {
		d.VMULPS(d.step, dst, dst)
	} else if f.Times != 1 {
		d.VMULPS(d.splatFloat(f.Times), dst, dst)
	}
}

// power is quant.MXFP4Scale. The second term is the larger only where that is subnormal.
func (d *decoder) power(f panel.Factor, dst reg.VecPhysical) {
	small := d.take()
	defer d.release(small)
	d.VPMOVZXBD(d.field(f.Half, 1), dst)
	d.VPSLLD(imm8(21), dst, small)
	d.VPSLLD(imm8(23), dst, dst)
	d.VPADDD(d.splat(1<<21), small, small)
	d.VPSUBD(d.splat(1<<23), dst, dst)
	d.VPMAXSD(small, dst, dst)
}

// finiteBytes loads the word that has all a block's E4M3 scales, with zero for 0x7f.
func (d *decoder) finiteBytes(f panel.Factor, dst reg.VecPhysical) {
	keep := d.take()
	defer d.release(keep)
	d.VMOVUPS(d.field(f.Pieces[0].Field, 4), dst)
	d.VXORPS(d.splat(0x7f*everyByte), dst, keep)
	d.VPMINUB(d.splat(everyByte), keep, keep)
	d.VPMULLW(d.splat(0x7f*ones), keep, keep)
	d.VANDPS(keep, dst, dst)
}

// e4m3Bias turns an E4M3's fields, at a float's places, into half its value.
const e4m3Bias = (127 - 7 - 1) << 23

// e4m3 is quant.NVFP4Scale of one of those bytes. It reads the fields as normal, and takes
// the leading one off again in a second term, which is the smaller only where they are not.
func (d *decoder) e4m3(f panel.Factor, word, dst reg.VecPhysical) {
	small := d.take()
	defer d.release(small)
	if by := 20 - f.Pieces[0].Shift; by > 0 {
		d.VPSLLD(imm8(by), word, dst)
	} else {
		d.VPSRLD(imm8(-by), word, dst)
	}
	d.VANDPS(d.splat(0x7f<<20), dst, dst)
	d.VPADDD(d.splat(e4m3Bias), dst, dst)
	d.VADDPS(dst, dst, small)
	d.VSUBPS(d.splatFloat(1.0/128), small, small)
	d.VMINPS(small, dst, dst)
}

// factor computes a scale or a minimum, in scratch if it needs any work. With no halves, it converts its own.
func (d *decoder) factor(f panel.Factor, halves map[int]reg.VecPhysical, scratch reg.VecPhysical) reg.VecPhysical {
	switch {
	case f.E4M3 && halves == nil:
		d.half(f, scratch)
		d.e4m3(f, scratch, scratch)
		return scratch
	case f.E4M3:
		d.e4m3(f, halves[f.Half], scratch)
		return scratch
	case f.Integer == nil && halves == nil:
		d.half(f, scratch)
		return scratch
	case f.Integer == nil:
		return halves[f.Half]
	case f.Signed:
		d.VPSRAD(imm8(24), d.loaded(d.shifted(f.Integer[0], 24-f.Integer[0].Shift, scratch), scratch), scratch)
	default:
		d.gather(f.Integer, 1, scratch)
	}
	if f.Bias != 0 {
		d.VPSUBD(d.splat(uint32(f.Bias)), scratch, scratch)
	}
	d.VCVTDQ2PS(scratch, scratch)
	half := halves[f.Half]
	if half == nil {
		half = d.take()
		defer d.release(half)
		d.half(f, half)
	}
	d.VMULPS(half, scratch, scratch)
	return scratch
}

func emitUnpack(a *asm, f *panel.Format) {
	a.function("unpack"+f.Name, unpackSignature, func() {
		d, tiles, scratch := newDecoder(a, f, a.pointer("weights")), a.pointer("tiles"), a.take()
		d.loadCodebook()
		if hasSigns(f) {
			a.pin(uint32(f.Zero) * everyByte)
		}
		d.eachBlock(a.length("tiles"), 1, func(prefetch func(int)) {
			halves := d.halves()
			for r := range f.Runs {
				run := &f.Runs[r]
				store := func(from op, offset int) { a.VMOVUPS(from, indexed(tiles, d.row, 4, r*tileSize+offset)) }
				prefetch(r)
				for g := range panel.Groups {
					d.code(run, g, scratch)
					store(scratch, g*wordRun)
				}
				for part, factor := range run.Scales {
					store(d.factor(factor, halves, scratch), tileScales+part*wordRun)
				}
				for part, factor := range run.Mins {
					store(d.factor(factor, halves, scratch), tileMins+part*wordRun)
				}
			}
		}, func() { a.advance(tiles, len(f.Runs)*tileSize) })
	})
}

func emitExpand(a *asm, f *panel.Format) {
	a.function("expand"+f.Name, expandSignature, func() {
		d, dst, runs := newDecoder(a, f, a.pointer("weights")), a.pointer("dst"), a.length("dst")
		a.SHRQ(imm8(10), runs) // a run of a panel has 1024 weights
		centroids := a.floats(append(f.Centroids, make([]float32, 16-len(f.Centroids))...)...)
		tables := a.takeN((len(f.Centroids) + a.lanes - 1) / a.lanes)
		for i, table := range tables {
			a.VMOVUPS(centroids.Offset(i*a.bytes()), table)
		}
		stored, scale, value, upper, choice := a.take(), a.take(), a.take(), a.take(), a.take()
		run := &f.Runs[0]
		d.eachBlock(runs, 1, func(prefetch func(int)) {
			prefetch(0)
			for g := range panel.Groups {
				if g == 0 || run.Part(g) != run.Part(g-1) {
					a.VCVTPH2PS(d.field(run.Scales[run.Part(g)].Half, 2), scale)
				}
				d.gather(run.Codes[g], everyByte, stored)
				for i := range 4 {
					if i > 0 {
						a.VPSRLD(imm8(8), stored, stored)
					}
					a.VPERMPS(tables[0], stored, value) // it ignores the index's upper bits
					if len(tables) == 2 {
						a.VPERMPS(tables[1], stored, upper)
						a.VPSLLD(imm8(28), stored, choice)
						a.VBLENDVPS(choice, upper, value, value)
					}
					a.VMULPS(scale, value, value)
					a.VMOVUPS(value, indexed(dst, d.row, 4, (4*g+i)*wordRun))
				}
			}
		}, func() { a.advance(dst, panel.Run*wordRun) })
	})
}

package main

import (
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// window is how many bytes of a row are transposed at once.
const window = panel.PackWindow

// packer emits the transposition of stored rows into a panel, eight rows at a time.
// It is for AVX2 alone: its results are bytes, which any tier's product reads.
type packer struct {
	*asm
	// upper and lower point into the first of the eight rows and the fifth, and dst at their block.
	upper, lower, dst register
	// stride is the distance between rows, and triple three times that.
	stride, triple register
	// first is the slot of the panel that upper's row goes to.
	first register
}

func emitPack(a *asm, t dtype.Type) {
	a.function("pack"+t.String(), packSignature, func() {
		p := &packer{asm: a, stride: a.integer("stride"), triple: a.GP64()}
		a.LEAQ(indexed(p.stride, p.stride, 2, 0), p.triple)
		switch {
		case t.Quantized():
			layout := panel.LayoutOf(t)
			p.eachBlock(t.BlockBytes(), 8, 8, func() {
				p.fields(layout.Fields(), t.BlockBytes())
				p.rearrange(movesOf(layout))
			})
		case t == dtype.F32:
			p.eachBlock(window, 8, 8, func() { p.words(0, 0, 4, 8, 12) })
		case t == dtype.F16:
			p.eachBlock(window, 16, 16, func() { p.shortColumns(t) })
		default: // sixteen slots are eight rows and the eight that lie sixteen on
			p.eachBlock(window, 16, 8, func() { p.shortColumns(t) })
		}
	})
}

// eachBlock runs body for each height slots of each block, moving on by some rows each
// time. It spreads the prefetches over the passes.
func (p *packer) eachBlock(size, height, rows int, body func()) {
	ahead := p.pointer("ahead")
	p.upTo(imm(panel.Rows), height, func(first register) {
		p.first, p.dst, p.upper, p.lower = first, p.pointer("dst"), p.copyOf(first), p.GP64()
		p.IMULQ(p.stride, p.upper)
		if rows < height {
			p.SHRQ(imm8(1), p.upper)
		}
		p.ADDQ(p.pointer("rows"), p.upper)
		p.LEAQ(indexed(p.upper, p.stride, 4, 0), p.lower)
		p.while(p.length("dst"), size*panel.Rows, func() {
			for line := 0; line < size*height; line += cacheLine {
				p.PREFETCHT1(at(ahead, line))
			}
			p.advance(ahead, size*height)
			body()
			p.advance(p.dst, size*panel.Rows)
			p.advance(p.upper, size)
			p.advance(p.lower, size)
		})
	})
}

// after is a byte of one of the four rows from base on.
func (p *packer) after(base register, row, offset int) memory {
	switch row {
	case 0:
		return at(base, offset)
	case 3:
		return indexed(base, p.triple, 1, offset)
	}
	return indexed(base, p.stride, row, offset)
}

// stored is a byte of one of the eight rows.
func (p *packer) stored(row, offset int) memory {
	return p.after([]register{p.upper, p.lower}[row/4], row%4, offset)
}

// field is where the eight rows' field lies in the panel.
func (p *packer) field(offset, size int) memory {
	return indexed(p.dst, p.first, size, offset*panel.Rows)
}

// fields transposes some of a block's fields. The list ends with the end of the last.
func (p *packer) fields(fields []int, size int) { eachWindow(fields, size, p.narrow, p.words) }

// eachWindow splits the fields of a block of some size into narrow ones, and words that lie in one window.
func eachWindow(fields []int, size int, narrow func(offset, size int), words func(from int, wanted ...int)) {
	for i := 0; i < len(fields)-1; {
		count := 0
		for count < 4 && i+count+1 < len(fields) && fields[i+count+1]-fields[i+count] == 4 {
			count++
		}
		if count == 0 {
			narrow(fields[i], fields[i+1]-fields[i])
			i++
			continue
		}
		from := fields[i]
		for from+window > size { // it never reads past the block
			from -= 4
		}
		words(from, fields[i:i+count]...)
		i += count
	}
}

// narrow gathers a field of one byte or two. A blend has more ports than an insertion, and
// what it reads beside the field lies within the eight rows.
func (p *packer) narrow(offset, size int) {
	v := p.take()
	defer p.release(v)
	x := v.AsX()
	p.VMOVUPS(p.stored(0, offset), x)
	for row := 1; row < 8; row++ {
		p.VPBLENDW(imm8(1<<row), p.stored(row, offset-2*row), x, x)
	}
	if size == 2 {
		p.VMOVUPS(x, p.field(offset, size))
		return
	}
	const lowBytes, moreLowBytes = 0x06040200, 0x0e0c0a08
	p.VPSHUFB(p.table(lowBytes, moreLowBytes, 0, 0), x, x)
	p.VMOVQ(x, p.field(offset, size))
}

// pair loads a window of one of the first four rows, and that of the row four on.
func (p *packer) pair(row, from int, dst reg.VecPhysical) {
	p.VMOVUPS(p.stored(row, from), dst.AsX())
	p.VINSERTI128(imm8(1), p.stored(row+4, from), dst, dst)
}

// words transposes the window at from, and stores those of its fields that are wanted.
func (p *packer) words(from int, wanted ...int) {
	rows, pairs := p.takeN(4), p.takeN(2)
	defer p.release(slices.Concat(rows, pairs)...)
	for row, r := range rows {
		p.pair(row, from, r)
	}
	for half, interleave := range []func(...op){p.VPUNPCKLDQ, p.VPUNPCKHDQ} {
		even, odd := from+8*half, from+8*half+4
		if !slices.Contains(wanted, even) && !slices.Contains(wanted, odd) {
			continue
		}
		interleave(rows[1], rows[0], pairs[0])
		interleave(rows[3], rows[2], pairs[1])
		result := p.take()
		if slices.Contains(wanted, even) {
			p.VPUNPCKLQDQ(pairs[1], pairs[0], result)
			p.VMOVUPS(result, p.field(even, 4))
		}
		if slices.Contains(wanted, odd) {
			p.VPUNPCKHQDQ(pairs[1], pairs[0], result)
			p.VMOVUPS(result, p.field(odd, 4))
		}
		p.release(result)
	}
}

// shortColumns transposes eight columns of 16-bit floats for sixteen slots of the panel.
func (p *packer) shortColumns(t dtype.Type) {
	moved := func(base register, eights int) register {
		r := p.GP64()
		p.LEAQ(indexed(base, p.stride, 8, 0), r)
		for range eights - 1 {
			p.LEAQ(indexed(r, p.stride, 8, 0), r)
		}
		return r
	}
	rows := p.takeN(8)
	load := func(lower, upper register, slot func(row int) int) {
		for row := range 4 {
			r := rows[slot(row)]
			p.VMOVUPS(p.after(lower, row, 0), r.AsX())
			p.VINSERTI128(imm8(1), p.after(upper, row, 0), r, r)
		}
	}
	if t == dtype.F16 {
		load(p.upper, moved(p.upper, 1), func(row int) int { return row })
		load(p.lower, moved(p.lower, 1), func(row int) int { return row + 4 })
	} else {
		load(p.upper, p.lower, func(row int) int { return 2 * row })
		load(moved(p.upper, 2), moved(p.lower, 2), func(row int) int { return 2*row + 1 })
	}
	// Three rounds of interleaving each vector with the one four on make a transposition.
	for range 3 {
		var next []reg.VecPhysical
		for i := range 4 {
			high := p.take()
			p.VPUNPCKHWD(rows[i+4], rows[i], high)
			p.VPUNPCKLWD(rows[i+4], rows[i], rows[i])
			p.release(rows[i+4])
			next = append(next, rows[i], high)
		}
		rows = next
	}
	for col, r := range rows {
		p.VMOVUPS(r, p.field(2*col, 2))
	}
	p.release(rows...)
}

package main

import (
	"maps"
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// packSlots is how many of a panel's slots are transposed at once: two vectors of words.
const packSlots = 8

// neonPacker emits the transposition of stored rows into a panel.
type neonPacker struct {
	*neon
	// rows points into the row of each slot, and dst, for each size of field, at the first slot.
	rows []gpr
	dst  map[int]gpr
}

func (a *neon) emitPack(t dtype.Type) {
	a.function("pack"+t.String(), packSignature, func() {
		layout, size, fields := panel.LayoutOf(t), window, []int{0, t.BlockBytes()}
		if t.Quantized() {
			size, fields = t.BlockBytes(), layout.Fields()
		}
		first, stride, ahead, width := a.pointer("rows"), a.integer("stride"), a.pointer("ahead"), a.length("dst")
		p := &neonPacker{neon: a, dst: a.fieldPointers(a.pointer("dst"), fields)}
		a.repeat(panel.Rows/packSlots, func() {
			p.nextRows(t, first, stride)
			a.while(a.moved(width), size*panel.Rows, func() {
				for line := 0; line < size*packSlots; line += cacheLine {
					a.line("PRFM %s, PLDL2KEEP", ahead.at(line))
				}
				switch {
				case t.Quantized():
					p.block(layout)
				case t == dtype.F32:
					p.words(0, 0, 4, 8, 12)
				default:
					p.shortColumns()
				}
				a.advance(size*packSlots, ahead)
				a.advance(size, p.rows...)
				a.advanceFields(p.dst, size*panel.Rows, 0)
			})
			for _, r := range slices.Sorted(maps.Values(p.dst)) {
				a.line("SUB %s, %s", width, r)
			}
			a.advanceFields(p.dst, 0, packSlots)
		})
	})
}

// nextRows points at the rows of the next slots, and moves first past them.
func (p *neonPacker) nextRows(t dtype.Type, first, stride gpr) {
	if t != dtype.BF16 {
		p.rows = p.strided(first, stride, packSlots)
		p.line("ADD %s<<3, %s", stride, first)
		return
	}
	p.rows = nil
	for _, lower := range p.strided(first, stride, packSlots/2) { // each is followed by the row 16 on
		upper := p.general()
		p.line("ADD %s<<4, %s, %s", stride, lower, upper)
		p.rows = append(p.rows, lower, upper)
	}
	p.line("ADD %s<<2, %s", stride, first)
}

func (p *neonPacker) field(offset, size int) place { return p.dst[size].at(offset * panel.Rows) }

// block transposes all of a block's fields.
func (p *neonPacker) block(layout *panel.Layout) {
	eachWindow(layout.Fields(), layout.Format.BlockBytes, p.narrow, p.words)
	p.rearrange(movesOf(layout))
}

// narrow gathers a field of one byte or two in general registers, four rows at a time.
func (p *neonPacker) narrow(offset, size int) {
	defer p.scope()()
	joined, t := p.general(), p.general()
	load, store := "MOVHU", "MOVD"
	if size == 1 {
		load, store = "MOVBU", "MOVW"
	}
	for first := 0; first < packSlots; first += 4 {
		p.line("%s %s, %s", load, p.rows[first].at(offset), joined)
		for i := 1; i < 4; i++ {
			p.line("%s %s, %s", load, p.rows[first+i].at(offset), t)
			p.line("ORR %s<<%d, %s", t, 8*size*i, joined)
		}
		p.line("%s %s, %s", store, joined, p.field(offset, size).plus(first*size))
	}
}

// transposed takes square matrices, a row of each at a time, and returns their columns. Each
// round interleaves every row with the one halfway on.
func (p *neonPacker) transposed(rows []vectors) []vectors {
	n, next := len(rows), p.grid(len(rows), len(rows[0]))
	for round := 1; round < n; round *= 2 {
		for i := range n / 2 {
			p.interleave(8*vectorBytes/n, slices.Concat(next[2*i], next[2*i+1]), rows[i], rows[i+n/2])
		}
		rows, next = next, rows
	}
	return rows
}

// words transposes the window at from, and stores those of its fields that are wanted.
func (p *neonPacker) words(from int, wanted ...int) {
	defer p.scope()()
	rows := p.grid(4, packSlots/4)
	for slot, r := range p.rows {
		p.load(rows[slot%4].one(slot/4), r.at(from))
	}
	columns := p.transposed(rows)
	for _, offset := range wanted {
		p.store(columns[(offset-from)/4], p.field(offset, 4))
	}
}

// shortColumns transposes eight columns of 16-bit floats.
func (p *neonPacker) shortColumns() {
	defer p.scope()()
	rows := p.grid(packSlots, 1)
	for slot, r := range p.rows {
		p.load(rows[slot], r.at(0))
	}
	for col, v := range p.transposed(rows) {
		p.store(v, p.field(2*col, 2))
	}
}

// rearrange applies moves to the words in the panel.
func (p *neonPacker) rearrange(moves map[move]uint32) {
	if len(moves) == 0 {
		return
	}
	defer p.scope()()
	const width = packSlots / 4
	word, t, mask := p.take(width), p.take(width), p.take(1)
	if field, digits, ok := digitsOf(moves); ok {
		p.load(word, p.field(field, 4))
		eachSwap(digits, func(distance int, lower uint32) {
			p.fill(mask, lower)
			p.do(ushr(32, distance), t, word)
			p.do(eor, t, t, word)
			p.do(and, t, t, mask)
			p.do(eor, word, word, t)
			p.do(shl(32, distance), t, t)
			p.do(eor, word, word, t)
		})
		p.store(word, p.field(field, 4))
		return
	}
	results, held := map[int]vectors{}, -1
	for _, m := range sortedMoves(moves) {
		if held != m.from {
			held = m.from
			p.load(word, p.field(m.from, 4))
		}
		join := bit
		if results[m.to] == nil {
			results[m.to], join = p.take(width), and
		}
		p.fill(mask, moves[m])
		p.do(join, results[m.to], p.shifted(32, m.shift, t, word), mask)
	}
	for _, to := range slices.Sorted(maps.Keys(results)) {
		p.store(results[to], p.field(to, 4))
	}
}

// emitStored takes eight rows from end to end. It transposes each block into the scratch panel's
// first slots and multiplies it from there, while it prefetches the eight rows that follow.
func (a *neon) emitStored(f *panel.Format) {
	a.function("stored"+f.Name, storedSignature, func() {
		d, scratch := a.decoder(f, packSlots/4), a.pointer("scratch")
		d.loadCodebook(f.Zero)
		d.rows = map[int]gpr{1: scratch, 2: scratch, 4: scratch}
		p, sums := &neonPacker{neon: a, dst: d.rows}, a.take(d.width)
		out, first, stride, left := a.integer("sums"), a.pointer("rows"), a.length("rows"), a.moved("$4")
		a.line("LSR $5, %s", stride)
		a.until(left, "$1", func() {
			p.nextRows(dtype.F32, first, stride)
			x, ahead := a.pointer("x"), a.pointer("ahead")
			a.line("CMP $1, %s", left)
			a.line("CSEL EQ, %s, %s, %s", ahead, first, ahead)
			a.do(movi0, sums)
			a.while(a.length("x"), len(f.Runs), func() {
				a.prefetch(ahead.at(0), packSlots*f.BlockBytes)
				p.block(f.Layout())
				d.beginBlock()
				for r := range f.Runs {
					d.multiplyRun(&f.Runs[r], x.at(r*blockSize), sums)
				}
				a.advance(packSlots*f.BlockBytes, ahead)
				a.advance(f.BlockBytes, p.rows...)
				a.advance(len(f.Runs)*blockSize, x)
			})
			a.store(sums, out.at(0))
			a.advance(4*packSlots, out)
		})
	})
}

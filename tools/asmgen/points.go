package main

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// points is what a decoder needs for a grid. Each row's points are loaded one by one, which is faster than
// a gather, and is for AVX2 alone: wider vectors would not speed it up. A block's groups must be asked for in order.
type points struct {
	// grid points at the table. Indices, unless they are whole bytes, points at room for a block's, as 16-bit integers.
	grid, indices register
	// index and other serve all the look-ups, since avo takes long to place many registers.
	index, other reg.GPVirtual
	// signs has a byte for each octet of the run, and own has the octet's in all four, or else what moves its levels.
	// second holds the octet's second group.
	signs, own, second reg.VecPhysical
}

// signBits are the bits of an octet's signs that belong to each of its two groups.
var signBits = [2]uint32{0x08040201, 0x80402010}

func hasGrid(f *panel.Format) bool { return f.Runs[0].Octets != nil }

// hasSigns reports whether a format has a grid of magnitudes.
func hasSigns(f *panel.Format) bool { return hasGrid(f) && f.Runs[0].Octets[0].Signs.Width > 0 }

// gridWords is a format's points, with a constant added to each level.
func gridWords(f *panel.Format, add int) (words []uint32) {
	for point := range f.Grid.Points() {
		var levels [8]byte
		for j := range f.Grid.Width {
			levels[j] = byte(int(f.Grid.Level(point, j)) + add)
		}
		for levels := range slices.Chunk(levels[:f.Grid.Width], 4) {
			words = append(words, binary.LittleEndian.Uint32(levels))
		}
	}
	return words
}

// indicesOf lists the indices of a block's points.
func indicesOf(f *panel.Format) (indices [][]panel.Bits) {
	for _, run := range f.Runs {
		for _, octet := range run.Octets {
			indices = append(indices, octet.Indices...)
		}
	}
	return indices
}

func newPoints(a *asm, f *panel.Format) points {
	p, add := points{grid: a.GP64(), index: a.GP64(), other: a.GP64(), own: a.take(), second: a.take()}, f.Zero+1
	if hasSigns(f) {
		p.signs, add = a.take(), 0
		for _, word := range []uint32{signBits[0], signBits[1], 0x7f * everyByte} { // the look-ups leave the load ports no time for them
			a.pin(word)
		}
	}
	a.LEAQ(a.table(gridWords(f, add)...), p.grid)
	if f.Grid.Points() > 256 {
		p.indices = a.GP64()
		a.Attributes(attr.Attribute(0)) // the frame is too large to go unchecked
		a.LEAQ(a.AllocLocal((len(indicesOf(f))/2+1)*a.bytes()).Offset(a.bytes()), p.indices)
		a.ANDQ(imm(-a.bytes()), p.indices)
	}
	return p
}

// point decodes a group's codes into dst.
func (d *decoder) point(run *panel.RunFormat, group int, dst reg.VecPhysical) {
	from := d.lookUp(run, group, dst)
	if !hasSigns(d.format) {
		d.VPADDB(d.moves(run, group), from, dst)
		return
	}
	d.withSigns(run, group, from, dst)
	d.VPADDB(d.splat(uint32(d.format.Zero)*everyByte), dst, dst)
}

// lookUp returns what the table has for a group, in scratch if it is an octet's first.
func (d *decoder) lookUp(run *panel.RunFormat, group int, scratch reg.VecPhysical) reg.VecPhysical {
	if group%2 == 1 {
		return d.second
	}
	indices := indicesOf(d.format)
	first := slices.IndexFunc(indices, func(index []panel.Bits) bool { return index[0] == run.Octets[group/2].Indices[0][0] })
	if first == 0 && d.indices != nil {
		d.widenIndices(indices)
	}
	size, from := 1, d.field(indices[first][0].Field, 4).Offset(indices[first][0].Shift/8)
	if d.indices != nil {
		size, from = 2, at(d.indices, first/2*d.bytes()+first%2*2)
	}
	if d.format.Grid.Width == 8 {
		d.longPoints(from, size, scratch)
	} else {
		d.shortPoints(from, size, scratch)
	}
	return scratch
}

// widenIndices puts the indices together, two to each row's word. The parts of a pair lie in the same fields.
func (d *decoder) widenIndices(indices [][]panel.Bits) {
	result, part := d.take(), d.take()
	defer d.release(result, part)
	fields, held := []reg.VecPhysical{d.own, d.second}, []int{-1, -1} // both are free between runs
	for pair := range len(indices) / 2 {
		for i, a := range indices[2*pair] {
			if held[i] != a.Field {
				held[i] = a.Field
				d.VMOVUPS(d.field(a.Field, 4), fields[i])
			}
			d.shortsOf([2]panel.Bits{a, indices[2*pair+1][i]}, fields[i], []reg.VecPhysical{result, part}[i])
			if i > 0 {
				d.VORPS(part, result, result)
			}
		}
		d.VMOVUPS(result, at(d.indices, pair*d.bytes()))
	}
}

// shortsOf moves some bits of a field to each half of a word.
func (d *decoder) shortsOf(parts [2]panel.Bits, field, dst reg.VecPhysical) {
	const none, unmoved = 0x80, 0x03020100
	var picks, multipliers uint32
	for half, b := range parts {
		low, high := uint32(b.Shift/8), uint32(none)
		if b.Shift%8+b.Width > 8 {
			high = low + 1
		}
		picks |= (low | high<<8) << (16 * half)
		multipliers |= 1 << (b.To - b.Shift%8 + 16*half)
	}
	if picks != unmoved {
		d.VPSHUFB(d.lanewise(func(word int) uint32 { return picks + uint32(4*word)*everyByte }), field, dst)
		field = dst
	}
	if multipliers != ones {
		d.VPMULLW(d.splat(multipliers), field, dst)
		field = dst
	}
	if parts[0].Width != 8 {
		d.VANDPS(d.splat(parts[0].Mask()*ones), field, dst)
	}
}

// loadIndex reads an unsigned integer of some size.
func (d *decoder) loadIndex(from memory, size int) reg.GPVirtual {
	map[int]func(from, to op){1: d.MOVBLZX, 2: d.MOVWLZX, 4: d.MOVL}[size](from, d.index.As32())
	return d.index
}

// longPoints loads a point of eight weights for each row, whose indices lie a word apart.
func (d *decoder) longPoints(indices memory, size int, dst reg.VecPhysical) {
	t := d.take()
	defer d.release(t)
	point := func(row int) memory { return indexed(d.grid, d.loadIndex(indices.Offset(4*row), size), 8, 0) }
	for pair, points := range []reg.VecPhysical{t, d.second} {
		for i, half := range []reg.VecPhysical{points, dst} {
			d.VMOVQ(point(2*pair+4*i), half.AsX())
			d.VMOVHPS(point(2*pair+4*i+1), half.AsX(), half.AsX())
		}
		d.VINSERTI128(imm8(1), dst.AsX(), points, points)
	}
	const evenWords, oddWords = 0x88, 0xdd
	d.VSHUFPS(imm8(evenWords), d.second, t, dst)
	d.VSHUFPS(imm8(oddWords), d.second, t, d.second)
}

// shortPoints loads two points of four weights for each row. The loads are what it waits for, so one fetches both indices.
func (d *decoder) shortPoints(indices memory, size int, dst reg.VecPhysical) {
	lower, upper := []reg.VecPhysical{dst, d.second}, d.takeN(2)
	defer d.release(upper...)
	for lane := range 4 {
		for half, into := range [][]reg.VecPhysical{lower, upper} {
			both, first := d.loadIndex(indices.Offset(4*(4*half+lane)), 2*size), d.other
			if size == 1 {
				d.MOVBLZX(both.As8L(), first.As32())
			} else {
				d.MOVWLZX(both.As16(), first.As32())
			}
			d.SHRL(imm8(8*size), both.As32())
			for i, index := range []register{first, both} {
				if point, x := indexed(d.grid, index, 4, 0), into[i].AsX(); lane == 0 {
					d.VMOVD(point, x)
				} else {
					d.VPINSRD(imm8(lane), point, x, x)
				}
			}
		}
	}
	for i, r := range lower {
		d.VINSERTI128(imm8(1), upper[i].AsX(), r, r)
	}
}

// moves returns -2 in the bytes of the rows whose group moves down. The table has the levels moved up.
func (d *decoder) moves(run *panel.RunFormat, group int) reg.VecPhysical {
	if b := run.Octets[group/2].Down; group == 0 || b != run.Octets[(group-1)/2].Down {
		d.VPSRAD(imm8(31), d.loaded(d.shifted(b, 31-b.Shift, d.own), d.own), d.own)
		d.VPADDB(d.own, d.own, d.own)
	}
	return d.own
}

// withSigns negates those bytes of from whose weights in a group are negative.
func (d *decoder) withSigns(run *panel.RunFormat, group int, from, dst reg.VecPhysical) {
	t := d.take()
	defer d.release(t)
	k, twoWords := group/2, run.Octets[0].Signs.Field != run.Octets[3].Signs.Field
	if group == 0 {
		d.spreadSigns(run.Octets[0].Signs, twoWords, t)
	}
	if twoWords {
		k = k%2*2 + k/2
	}
	if group%2 == 0 {
		d.VPSHUFB(d.lanewise(func(word int) uint32 { return uint32(4*word+k) * everyByte }), d.signs, d.own)
	}
	// A byte whose bit is set passes 0x7f, and so turns negative.
	d.VANDPS(d.splat(signBits[group%2]), d.own, t)
	d.VPADDB(d.splat(0x7f*everyByte), t, t)
	d.VPSIGNB(t, from, dst)
}

// spreadSigns gives each octet of a run a byte with its eight signs. Those of two words take turns.
func (d *decoder) spreadSigns(first panel.Bits, twoWords bool, t reg.VecPhysical) {
	x := d.signs
	d.VMOVUPS(d.field(first.Field, 4), x)
	switch {
	case first.Width == 8:
		return
	case twoWords: // they are the top seven bits of each half
		d.VPSRLW(imm8(9), x, x)
		d.VMOVUPS(d.field(first.Field+4, 4), t)
		d.VPSRLW(imm8(1), t, t)
	default:
		d.VPSLLD(imm8(2), x, t)
		d.VPBLENDW(imm8(0xaa), t, x, x) // each half of a word has two octets
		d.VPADDW(x, x, t)
		d.VANDPS(d.splat(0x007f007f), x, x)
	}
	d.VANDPS(d.splat(0x7f007f00), t, t)
	d.VORPS(t, x, x)
	// The eighth is the parity of the two nibbles.
	d.VPSRLW(imm8(4), x, t)
	d.VXORPS(x, t, t)
	d.VANDPS(d.splat(0x0f*everyByte), t, t)
	d.VMOVUPS(d.lanewise(func(word int) (parities uint32) {
		for i := range 4 {
			parities |= uint32(bits.OnesCount(uint(4*word+i))%2) << (8*i + 7)
		}
		return parities
	}), d.own)
	d.VPSHUFB(t, d.own, t)
	d.VORPS(t, x, x)
}

// lanewise is a constant that repeats four words.
func (a *asm) lanewise(word func(i int) uint32) memory {
	return a.table(slices.Repeat([]uint32{word(0), word(1), word(2), word(3)}, a.lanes/4)...)
}

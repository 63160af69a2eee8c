package main

import (
	"encoding/binary"
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// points is what a decoder needs for IQ2_XXS, where one look-up gives two groups.
type points struct {
	grid register
	// signs has a byte for each point of the run, and own has the point's in all four.
	// second holds the magnitudes of the point's second group.
	signs, own, second reg.VecPhysical
}

// signBits are the bits of a point's signs that belong to each of its two groups.
var signBits = [2]uint32{0x08040201, 0x80402010}

// gridWords is the 256 points, of two words each.
func gridWords() (words []uint32) {
	for index := range 256 {
		point := quant.IQ2Point(uint8(index))
		words = append(words, binary.LittleEndian.Uint32(point[:]), binary.LittleEndian.Uint32(point[4:]))
	}
	return words
}

func newPoints(a *asm, f *panel.Format) points {
	// The look-ups leave the load ports no time for constants.
	for _, word := range []uint32{signBits[0], signBits[1], 0x7f * everyByte, uint32(f.Zero) * everyByte} {
		a.pin(word)
	}
	p := points{a.GP64(), a.take(), a.take(), a.take()}
	a.LEAQ(a.table(gridWords()...), p.grid)
	return p
}

// point decodes a group into dst. A run's groups must be asked for in order.
func (d *decoder) point(run *panel.RunFormat, group int, dst reg.VecPhysical) {
	t := d.take()
	defer d.release(t)
	if group == 0 {
		d.spreadSigns(d.field(run.Points+4, 4), t)
	}
	magnitudes, k := d.second, group/2
	if group%2 == 0 {
		for pair, points := range []reg.VecPhysical{t, d.second} {
			d.lookUp(points, dst, func(i int) memory { return d.field(run.Points, 4).Offset(4*(2*pair+i%2+i/2*4) + k) })
		}
		const evenWords, oddWords = 0x88, 0xdd
		d.VSHUFPS(imm8(evenWords), d.second, t, dst)
		d.VSHUFPS(imm8(oddWords), d.second, t, d.second)
		d.VPSHUFB(d.lanewise(func(word int) uint32 { return uint32(4*word+k) * everyByte }), d.signs, d.own)
		magnitudes = dst
	}
	// A byte whose bit is set passes 0x7f, and so turns negative.
	d.VANDPS(d.splat(signBits[group%2]), d.own, t)
	d.VPADDB(d.splat(0x7f*everyByte), t, t)
	d.VPSIGNB(t, magnitudes, dst)
	d.VPADDB(d.splat(uint32(d.format.Zero)*everyByte), dst, dst)
}

// lookUp loads the points of four indices. It is faster than a gather.
func (d *decoder) lookUp(dst, scratch reg.VecPhysical, indices func(i int) memory) {
	point := func(i int) memory {
		index := d.GP64()
		d.MOVBLZX(indices(i), index.As32())
		return indexed(d.grid, index, 8, 0)
	}
	for i, half := range []reg.VecPhysical{dst, scratch} {
		d.VMOVQ(point(2*i), half.AsX())
		d.VMOVHPS(point(2*i+1), half.AsX(), half.AsX())
	}
	d.VINSERTI128(imm8(1), scratch.AsX(), dst, dst)
}

// spreadSigns is quant.IQ2Signs for all four points of a run.
func (d *decoder) spreadSigns(words memory, t reg.VecPhysical) {
	x := d.signs
	d.VMOVUPS(words, x)
	d.VPSLLD(imm8(2), x, t)
	d.VPBLENDW(imm8(0xaa), t, x, x) // each half of a word has two points
	d.VPADDW(x, x, t)
	d.VANDPS(d.splat(0x007f007f), x, x)
	d.VANDPS(d.splat(0x7f007f00), t, t)
	d.VORPS(t, x, x)
	// The top bit of each byte gathers the parity of the bits under it.
	d.VPSLLW(imm8(4), x, t)
	d.VXORPS(x, t, t)
	for _, by := range []int{2, 1} {
		d.VPSLLW(imm8(by), t, d.own)
		d.VXORPS(d.own, t, t)
	}
	d.VANDPS(d.splat(0x80*everyByte), t, t)
	d.VORPS(t, x, x)
}

// lanewise is a constant that repeats four words.
func (a *asm) lanewise(word func(i int) uint32) memory {
	return a.table(slices.Repeat([]uint32{word(0), word(1), word(2), word(3)}, a.lanes/4)...)
}

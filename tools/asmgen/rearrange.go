package main

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// move takes bits of one word of a block to another, shifted left.
type move struct{ to, from, shift int }

// movesOf finds what packing does to the bits of the words that it does not leave as they are.
func movesOf(layout *panel.Layout) map[move]uint32 {
	fields, size := layout.Fields(), layout.Format.BlockBytes
	moves := map[move]uint32{}
	for i, from := range fields[:len(fields)-1] {
		for bit := 0; fields[i+1]-from == 4 && bit < 32; bit++ {
			stored, packed := make([]byte, size), make([]byte, size*panel.Rows)
			binary.LittleEndian.PutUint32(stored[from:], 1<<bit)
			layout.PackRow(packed, stored, 0)
			to := slices.IndexFunc(packed, func(b byte) bool { return b != 0 }) / panel.Rows
			word := binary.LittleEndian.Uint32(packed[to*panel.Rows:])
			moves[move{to, from, bits.TrailingZeros32(word) - bit}] |= word
		}
	}
	maps.DeleteFunc(moves, func(m move, mask uint32) bool { return m == move{m.to, m.to, 0} && mask == 1<<32-1 })
	return moves
}

func sortedMoves(moves map[move]uint32) []move {
	return slices.SortedFunc(maps.Keys(moves), func(a, b move) int { return cmp.Or(a.from-b.from, a.shift-b.shift, a.to-b.to) })
}

// rearrange applies moves to the words in the panel.
func (p *packer) rearrange(moves map[move]uint32) {
	if field, digits, ok := digitsOf(moves); ok {
		p.swapDigits(field, digits)
		return
	}
	sources, results, part := map[int]reg.VecPhysical{}, map[int]reg.VecPhysical{}, p.take()
	for _, m := range sortedMoves(moves) {
		if sources[m.from] == nil {
			sources[m.from] = p.take()
			p.VMOVUPS(p.field(m.from, 4), sources[m.from])
		}
		if results[m.to] == nil {
			results[m.to] = p.take()
			p.zero(results[m.to])
		}
		if m.shift < 0 {
			p.VPSRLD(imm8(-m.shift), sources[m.from], part)
		} else {
			p.VPSLLD(imm8(m.shift), sources[m.from], part)
		}
		p.VANDPS(p.splat(moves[m]), part, part)
		p.VORPS(part, results[m.to], results[m.to])
	}
	for _, to := range slices.Sorted(maps.Keys(results)) {
		p.VMOVUPS(results[to], p.field(to, 4))
	}
	p.release(slices.Concat(slices.Collect(maps.Values(sources)), slices.Collect(maps.Values(results)))...)
	p.release(part)
}

// digitsOf reports whether the moves stay in one word and only reorder the five binary
// digits of each bit's position, as Q5_0's do. It gives the place that each digit goes to.
func digitsOf(moves map[move]uint32) (field int, digits [5]int, ok bool) {
	var to [32]int
	fields := map[int]bool{}
	for m, mask := range moves {
		field, fields[m.to], fields[m.from] = m.to, true, true
		for ; mask != 0; mask &= mask - 1 {
			to[bits.TrailingZeros32(mask)-m.shift] = bits.TrailingZeros32(mask)
		}
	}
	for digit := range digits {
		digits[digit] = bits.TrailingZeros(uint(to[1<<digit]))
	}
	for from := range to {
		want := 0
		for digit, place := range digits {
			want |= from >> digit & 1 << place
		}
		if to[from] != want {
			return 0, digits, false
		}
	}
	return field, digits, len(fields) == 1
}

// swapDigits makes that reordering two digits at a time, in a quarter of the instructions of the moves.
func (p *packer) swapDigits(field int, digits [5]int) {
	word, t := p.take(), p.take()
	defer p.release(word, t)
	p.VMOVUPS(p.field(field, 4), word)
	eachSwap(digits, func(distance int, lower uint32) {
		p.VPSRLD(imm8(distance), word, t)
		p.VXORPS(word, t, t)
		p.VANDPS(p.splat(lower), t, t)
		p.VXORPS(t, word, word)
		p.VPSLLD(imm8(distance), t, t)
		p.VXORPS(t, word, word)
	})
	p.VMOVUPS(word, p.field(field, 4))
}

// eachSwap lists the steps of that reordering. In each, the bits of lower trade places with those a distance above.
func eachSwap(digits [5]int, swap func(distance int, lower uint32)) {
	for low := range digits {
		for digits[low] != low {
			high, mask := digits[low], uint32(0)
			for bit := range 32 {
				mask |= uint32(bit>>low&^(bit>>high)&1) << bit
			}
			swap(1<<high-1<<low, mask)
			digits[low], digits[high] = digits[high], high
		}
	}
}

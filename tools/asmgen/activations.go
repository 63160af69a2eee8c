package main

import (
	"math"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// Selectors that swap neighbours, pairs and halves.
const (
	swapNeighbours = 0xb1
	swapPairs      = 0x4e
	swapHalves     = 0x01
)

// swapped puts in dst each lane's partner at a distance of 1, 2 or 4.
func (a *asm) swapped(distance int, x, dst reg.VecPhysical) {
	switch distance {
	case 1:
		a.VPERMILPS(imm8(swapNeighbours), x, dst)
	case 2:
		a.VPERMILPS(imm8(swapPairs), x, dst)
	default:
		a.VPERM2F128(imm8(swapHalves), x, x, dst)
	}
}

func emitQuantize(a *asm) {
	a.function("quantize", "(dst []panel.Block, stride int, x []float32)", func() {
		dst, x, stride := a.pointer("dst"), a.pointer("x"), a.integer("stride")
		a.IMUL3Q(imm(blockSize), stride, stride)
		v, largest, t, u, order := a.takeN(4), a.take(), a.take(), a.take(), a.take()
		magnitude, top := a.pin(math.MaxInt32), a.pinFloat(127)
		a.VMOVUPS(a.table(0, 4, 1, 5, 2, 6, 3, 7), order)
		a.while(a.length("x"), panel.Run, func() {
			a.VMOVUPS(a.splatFloat(panel.QuantizeFloor), largest)
			for i := range v {
				a.VMOVUPS(at(x, i*a.bytes()), v[i])
				a.VANDPS(magnitude, v[i], t)
				a.VPMAXSD(t, largest, largest)
			}
			for _, distance := range []int{4, 2, 1} {
				a.swapped(distance, largest, t)
				a.VPMAXSD(t, largest, largest)
			}
			a.VDIVPS(largest, top, t)
			for i := range v {
				a.VMULPS(t, v[i], v[i])
				a.VCVTPS2DQ(v[i], v[i])
			}
			a.VPACKSSDW(v[1], v[0], t)
			a.VPACKSSDW(v[3], v[2], u)
			a.VPACKSSWB(u, t, t)
			a.VPERMD(t, order, t)
			a.VMOVUPS(t, at(dst, 0))

			// The four floats after the codes: the scale, the sum, and the halves' sums.
			sums, total := t.AsX(), u.AsX()
			a.VPADDD(v[1], v[0], t)
			a.VPADDD(v[3], v[2], u)
			a.VPHADDD(u, t, t)
			a.VEXTRACTI128(imm8(1), t, total)
			a.VPADDD(total, sums, sums)
			a.VPHADDD(sums, sums, sums)
			a.VPSHUFD(imm8(swapNeighbours), sums, total)
			a.VPADDD(sums, total, total)
			a.VPBLENDD(imm8(0b0010), total, sums, sums)
			a.VCVTDQ2PS(sums, sums)
			a.VMULSS(a.splatFloat(1.0/127), largest.AsX(), total)
			a.VBLENDPS(imm8(0b0001), total, sums, sums)
			a.VMOVUPS(sums, at(dst, blockScale))
			a.advance(x, 4*panel.Run)
			a.ADDQ(stride, dst)
		})
	})
}

func emitRotate(a *asm) {
	a.function("rotate", "(dst, x []float32)", func() {
		element, v, t, order := a.floatsOf("dst", "x"), a.takeN(4), a.take(), a.take()
		signs := quant.TQSigns()
		var places [8]uint32
		for place := range places {
			places[place] = uint32(panel.Element(place))
		}
		a.VMOVUPS(a.table(places[:]...), order)
		a.upTo(a.length("dst"), panel.Run, func(i register) {
			for j, x := range v {
				a.VMOVUPS(element("x", i).Offset(j*a.bytes()), x)
				a.VMULPS(a.floats(signs[8*j:8*j+8]...), x, x)
				a.butterflies(x, t)
			}
			for _, pair := range [][2]int{{0, 1}, {2, 3}, {0, 2}, {1, 3}} {
				lower, upper := v[pair[0]], v[pair[1]]
				a.VSUBPS(upper, lower, t)
				a.VADDPS(upper, lower, lower)
				v[pair[1]], t = t, upper
			}
			for j, x := range v {
				a.VMULPS(a.splatFloat(float32(1/math.Sqrt(panel.Run))), x, x)
				a.VPERMPS(x, order, x)
				a.VMOVUPS(x, element("dst", i).Offset(j*a.bytes()))
			}
		})
	})
}

func emitRoPE(a *asm) {
	// heads runs body for each head. It gets the number of elements to turn.
	heads := func(name string, body func(dst, x, cosines, sines, n register)) {
		a.function(name, "(dst, x, angles []float32, headSize int)", func() {
			dst, x, cosines, n := a.pointer("dst"), a.pointer("x"), a.pointer("angles"), a.length("angles")
			sines, headSize := a.GP64(), a.integer("headSize")
			a.SHRQ(imm8(1), n)
			a.LEAQ(indexed(cosines, n, 4, 0), sines)
			a.eachStride(a.length("dst"), headSize, func() { body(dst, x, cosines, sines, n) }, dst, x)
		})
	}
	turn := func(own, partner reg.VecPhysical, dst, cosines, sines, i register) {
		t := a.take()
		a.VMULPS(indexed(cosines, i, 4, 0), own, t)
		a.VFMADD231PS(indexed(sines, i, 4, 0), partner, t)
		a.VMOVUPS(t, indexed(dst, i, 4, 0))
		a.release(t)
	}
	heads("ropeAdjacent", func(dst, x, cosines, sines, n register) {
		own, partner := a.take(), a.take()
		a.upTo(n, a.lanes, func(i register) {
			a.VMOVUPS(indexed(x, i, 4, 0), own)
			a.swapped(1, own, partner)
			turn(own, partner, dst, cosines, sines, i)
		})
	})
	heads("ropeHalves", func(dst, x, cosines, sines, n register) {
		lower, upper, half, j := a.take(), a.take(), a.copyOf(n), a.GP64()
		a.SHRQ(imm8(1), half)
		a.upTo(half, a.lanes, func(i register) {
			a.LEAQ(indexed(i, half, 1, 0), j)
			a.VMOVUPS(indexed(x, i, 4, 0), lower)
			a.VMOVUPS(indexed(x, j, 4, 0), upper)
			turn(lower, upper, dst, cosines, sines, i)
			turn(upper, lower, dst, cosines, sines, j)
		})
	})
}

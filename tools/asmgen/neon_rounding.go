package main

import (
	"math"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// butterflies is the Hadamard transform of some vectors, nearest pairs first. It returns the registers that hold it.
func (a *neon) butterflies(v vectors) vectors {
	t := a.take(len(v))
	// Within a vector, the lower of a pair adds its partner, and the upper is taken from it.
	a.do(rev64, t, v)
	a.do(fmla, t, v, a.constant([4]uint32(floatBits(1, -1, 1, -1))))
	a.do(ext8, v, t, t)
	a.do(fmla, v, t, a.constant([4]uint32(floatBits(1, 1, -1, -1))))
	for distance := 1; distance < len(v); distance *= 2 {
		for i := range v {
			if i&distance == 0 {
				a.do(fadd, t.one(i), v.one(i), v.one(i+distance))
				a.do(fsub, t.one(i+distance), v.one(i), v.one(i+distance))
			}
		}
		v, t = t, v
	}
	return v
}

func (a *neon) emitRotate() {
	a.function("rotate", "(dst, x []float32)", func() {
		dst, x, signs := a.pointer("dst"), a.pointer("x"), quant.TQSigns()
		a.eachStep(a.length("dst"), rowVectors, func() {
			v, ordered := a.loaded(rowVectors, x.at(0)), a.take(2)
			for i := range v {
				a.do(fmul, v.one(i), v.one(i), a.constant([4]uint32(floatBits(signs[4*i:]...))))
			}
			v = a.butterflies(v)
			a.do(fmul, v, v, a.splatFloat(float32(1/math.Sqrt(panel.Run))))
			for i := 0; i < len(v); i += 2 { // the order of panel.Element
				a.do(uzp1(32), ordered[:1], v.one(i), v.one(i+1))
				a.do(uzp2(32), ordered[1:], v.one(i), v.one(i+1))
				a.store(ordered, dst.at(i*vectorBytes))
			}
		}, dst, x)
	})
}

func (a *neon) emitHadamard() {
	a.function("hadamard", "(x []float32)", func() {
		x, n := a.pointer("x"), a.length("x")
		a.eachLane(x, n, func(v vectors, from place) { a.store(a.butterflies(v), from) })

		distance, stage, end := a.moved("$16"), a.label(), a.label()
		a.mark(stage)
		a.line("CMP %s, %s", n, distance)
		a.line("BGE %s", end)
		lower, upper, span := a.moved(x), a.general(), a.general()
		a.line("LSL $1, %s, %s", distance, span)
		a.until(a.moved(n), span, func() {
			a.line("ADD %s<<2, %s, %s", distance, lower, upper)
			a.eachStep(a.moved(distance), laneVectors, func() {
				v, w, sum := a.loaded(laneVectors, lower.at(0)), a.loaded(laneVectors, upper.at(0)), a.take(laneVectors)
				a.do(fadd, sum, v, w)
				a.do(fsub, w, v, w)
				a.store(sum, lower.at(0))
				a.store(w, upper.at(0))
			}, lower, upper)
			a.line("MOVD %s, %s", upper, lower)
		})
		a.line("MOVD %s, %s", span, distance)
		a.line("B %s", stage)
		a.mark(end)
	})
}

func (a *neon) emitRound() {
	a.function("round", "(dst, x []float32, block int, format *[4]float32)", func() {
		dst, x, block, format := a.pointer("dst"), a.pointer("x"), a.integer("block"), a.integer("format")
		described := a.take(4)
		a.loadLow(4, described, format.at(0))
		a.do(dupFirst, described, described)
		top, normal, shift, floor := described.one(0), described.one(1), described.one(2), described.one(3)
		exponent := a.splat(0xff << 23)
		a.until(a.length("dst"), block, func() {
			// Magnitudes have the order of their bits, with NaNs on top.
			peaks := a.take(laneVectors)
			a.do(orr, peaks, floor, floor)
			a.eachLane(x, block, func(v vectors, _ place) {
				a.do(fabs, v, v)
				a.do(umax(32), peaks, peaks, v)
			})
			scale := a.reduce(umax(32), peaks)
			a.do(fdiv, scale, scale, top)
			a.do(umin(32), scale, scale, exponent)
			a.do(add(32), scale, scale, a.splat(1<<23-1))
			a.do(and, scale, scale, exponent)
			a.eachStep(a.moved(block), laneVectors, func() {
				v, size, rounder := a.loaded(laneVectors, x.at(0)), a.take(laneVectors), a.take(laneVectors)
				a.do(fabs, size, v)
				a.do(fdiv, size, size, scale)
				a.do(and, rounder, size, exponent)
				a.do(umax(32), rounder, rounder, normal)
				a.do(fmul, rounder, rounder, shift)
				a.do(fadd, size, size, rounder)
				a.do(fsub, size, size, rounder)
				a.do(fmul, size, size, scale)
				a.do(bit, size, v, a.splat(1<<31))
				a.store(size, dst.at(0))
			}, dst, x)
		})
	})
}

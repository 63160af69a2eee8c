package main

import (
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

const layerNormSignature = "(dst, x, scale, shift []float32, epsilon float32)"

// emitEncoder emits the routines that only encoders use.
func emitEncoder(a *asm) {
	emitActivation(a, "exactGELU", "(dst, x []float32)", func() (argument, result func(x, e reg.VecPhysical)) {
		square, coefficients := a.take(), panel.GELUPolynomial()
		return func(x, e reg.VecPhysical) {
			a.VMULPS(x, x, square)
			a.VMOVUPS(a.splatFloat(coefficients[0]), e)
			for _, c := range coefficients[1:] {
				a.VFMADD213PS(a.splatFloat(c), square, e)
			}
			a.VMULPS(x, e, e)
		}, func(x, e reg.VecPhysical) { a.VDIVPS(e, x, e) }
	})
	a.function("layerNorm", layerNormSignature, func() {
		dst, x, scale, shift, n := a.pointer("dst"), a.pointer("x"), a.pointer("scale"), a.pointer("shift"), a.length("dst")
		lanes, v, w := a.takeN(reductionLanes/a.lanes), a.take(), a.take()
		for _, lane := range lanes {
			a.zero(lane)
		}
		a.eachLane(x, n, lanes, func(lane reg.VecPhysical, element memory) { a.VADDPS(element, lane, lane) })
		mean := a.reduce(lanes, a.VADDPS)
		a.VCVTSI2SSQ(n, v.AsX(), v.AsX())
		a.VDIVSS(v.AsX(), mean, mean)
		a.VBROADCASTSS(mean, w)
		a.upTo(n, a.lanes, func(i register) {
			a.VMOVUPS(indexed(x, i, 4, 0), v)
			a.VSUBPS(w, v, v)
			a.VMOVUPS(v, indexed(dst, i, 4, 0))
		})
		a.VBROADCASTSS(a.normFactor(dst, n, lanes), lanes[0])
		a.upTo(n, a.lanes, func(i register) {
			a.VMULPS(indexed(dst, i, 4, 0), lanes[0], v)
			a.VMOVUPS(indexed(shift, i, 4, 0), w)
			a.VFMADD231PS(indexed(scale, i, 4, 0), v, w)
			a.VMOVUPS(w, indexed(dst, i, 4, 0))
		})
	})
}

func (a *neon) emitEncoder() {
	a.emitMap("exactGELU", "(dst, x []float32)", func() mapFunc {
		return func(v vectors, x place) {
			free, square, coefficients := a.scope(), a.take(len(v)), panel.GELUPolynomial()
			a.do(fmul, square, v, v)
			a.do(fmul, v, v, a.polynomial(coefficients[:], square))
			free()
			a.onePlusExp(v)
			a.do(fdiv, v, a.loaded(len(v), x), v)
		}
	})
	a.function("layerNorm", layerNormSignature, func() {
		dst, x, n := a.pointer("dst"), a.pointer("x"), a.length("dst")
		lanes, count := a.take(laneVectors), a.take(1)
		a.do(movi0, lanes)
		a.eachLane(x, n, func(v vectors, _ place) { a.do(fadd, lanes, lanes, v) })
		mean := a.reduce(fadd, lanes)
		a.encode(dupWord, count[0], int(n))
		a.do(scvtf, count, count)
		a.do(fdiv, mean, mean, count)
		free, centred := a.scope(), a.moved(dst)
		a.eachStep(a.moved(n), laneVectors, func() {
			v := a.loaded(laneVectors, x.at(0))
			a.do(fsub, v, v, mean)
			a.store(v, centred.at(0))
		}, x, centred)
		free()
		factor, scale, shift := a.normFactor(dst, n), a.pointer("scale"), a.pointer("shift")
		a.eachStep(n, laneVectors, func() {
			v, sum := a.loaded(laneVectors, dst.at(0)), a.loaded(laneVectors, shift.at(0))
			a.do(fmul, v, v, factor)
			a.do(fmla, sum, v, a.loaded(len(v), scale.at(0)))
			a.store(sum, dst.at(0))
		}, dst, scale, shift)
	})
}

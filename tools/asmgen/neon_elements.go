package main

import (
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// laneVectors is the number of vectors in reductionLanes, which is also how many a loop takes at once.
const laneVectors = reductionLanes / 4

// eachStep runs body for every few vectors of count floats, and moves the pointers along.
func (a *neon) eachStep(count gpr, width int, body func(), pointers ...gpr) {
	a.while(count, 4*width, func() {
		body()
		a.advance(width*vectorBytes, pointers...)
	})
}

// emitMap emits dst = f(x). Its setup returns f, which works in place, and may load x again.
func (a *neon) emitMap(name, signature string, setup func() mapFunc) {
	a.function(name, signature, func() {
		dst, x, v, f := a.pointer("dst"), a.pointer("x"), a.take(laneVectors), setup()
		a.eachStep(a.length("dst"), len(v), func() {
			a.load(v, x.at(0))
			f(v, x.at(0))
			a.store(v, dst.at(0))
		}, dst, x)
	})
}

type mapFunc = func(v vectors, x place)

// loaded is n new registers, with the vectors at a place.
func (a *neon) loaded(n int, from place) vectors {
	v := a.take(n)
	a.load(v, from)
	return v
}

func (a *neon) emitBinary(name string, in instruction) {
	a.function(name, "(dst, a, b []float32)", func() {
		dst, x, y, v := a.pointer("dst"), a.pointer("a"), a.pointer("b"), a.take(laneVectors)
		a.eachStep(a.length("dst"), len(v), func() {
			if in == fmla {
				a.load(v, dst.at(0))
			}
			a.do(in, v, a.loaded(len(v), x.at(0)), a.loaded(len(v), y.at(0)))
			a.store(v, dst.at(0))
		}, dst, x, y)
	})
}

func (a *neon) emitArithmetic() {
	a.emitBinary("add", fadd)
	a.emitBinary("mul", fmul)
	a.emitBinary("mulAdd", fmla)
	a.emitMap("scale", "(dst, x []float32, factor float32)", func() mapFunc {
		factor := a.broadcast("factor")
		return func(v vectors, _ place) { a.do(fmul, v, v, factor) }
	})
	a.function("blend", "(dst, x []float32, keep, take float32)", func() {
		dst, x, keep, take := a.pointer("dst"), a.pointer("x"), a.broadcast("keep"), a.broadcast("take")
		a.eachStep(a.length("dst"), laneVectors, func() {
			v := a.loaded(laneVectors, dst.at(0))
			a.do(fmul, v, v, keep)
			a.do(fmla, v, a.loaded(len(v), x.at(0)), take)
			a.store(v, dst.at(0))
		}, dst, x)
	})
	a.emitMap("sqrt", "(dst, x []float32)", func() mapFunc {
		return func(v vectors, _ place) { a.do(fsqrt, v, v) }
	})
	// It compares, because fmax would change the sign of a zero.
	a.emitMap("clamp", "(dst, x []float32, least, most float32)", func() mapFunc {
		least, most, outside := a.broadcast("least"), a.broadcast("most"), a.take(laneVectors)
		return func(v vectors, _ place) {
			a.do(fcmgt, outside, v, most)
			a.do(bit, v, most, outside)
			a.do(fcmgt, outside, least, v)
			a.do(bit, v, least, outside)
		}
	})
}

// within limits v to ±limit.
func (a *neon) within(v vectors, limit float32) {
	a.do(fmin, v, v, a.splatFloat(limit))
	a.do(fmax, v, v, a.splatFloat(-limit))
}

// polynomial evaluates one, highest power first, in new registers.
func (a *neon) polynomial(coefficients []float32, x vectors) vectors {
	p, next := a.take(len(x)), a.take(len(x))
	a.fillFloat(p, coefficients[0])
	for _, c := range coefficients[1:] {
		a.fillFloat(next, c)
		a.do(fmla, next, p, x)
		p, next = next, p
	}
	return p
}

// exp replaces x with its exponential.
func (a *neon) exp(x vectors) {
	defer a.scope()()
	biased, free := a.take(len(x)), a.scope()
	n := a.take(len(x))
	a.fillFloat(biased, panel.ExpRounder)
	a.do(fmla, biased, x, a.splatFloat(panel.Log2E))
	a.do(fsub, n, biased, a.splatFloat(panel.ExpRounder))
	a.do(fmla, x, n, a.splatFloat(-panel.Ln2High))
	a.do(fmla, x, n, a.splatFloat(-panel.Ln2Low))
	free()
	coefficients := panel.ExpPolynomial()
	a.do(shl(32, 23), biased, biased)
	a.do(fmul, x, a.polynomial(coefficients[:], x), biased)
}

func (a *neon) onePlusExp(x vectors) {
	a.within(x, panel.ExpLimit)
	a.exp(x)
	a.do(fadd, x, x, a.splatFloat(1))
}

// decay is kernel.Decay.
func (a *neon) decay(x vectors) {
	defer a.scope()()
	under := a.take(len(x))
	a.do(fcmgt, under, a.splatFloat(panel.SoftmaxFloor), x)
	a.exp(x)
	a.do(bic, x, x, under)
}

func (a *neon) emitActivations() {
	plain := func(name string, f mapFunc) { a.emitMap(name, "(dst, x []float32)", func() mapFunc { return f }) }
	plain("sigmoid", func(v vectors, _ place) {
		a.do(fneg, v, v)
		a.onePlusExp(v)
		a.do(fdiv, v, a.splatFloat(1), v)
	})
	plain("silu", func(v vectors, x place) {
		a.do(fneg, v, v)
		a.onePlusExp(v)
		a.do(fdiv, v, a.loaded(len(v), x), v)
	})
	plain("gelu", func(v vectors, x place) {
		free, square := a.scope(), a.take(len(v))
		a.do(fmul, square, v, v)
		a.do(fmul, v, v, a.polynomial([]float32{panel.GELUCubic, panel.GELULinear}, square))
		free()
		a.onePlusExp(v)
		a.do(fdiv, v, a.loaded(len(v), x), v)
	})
	plain("softplus", func(v vectors, x place) {
		a.do(fabs, v, v)
		a.do(fneg, v, v)
		a.do(fmax, v, v, a.splatFloat(-panel.ExpLimit))
		a.exp(v)
		z, series := a.take(len(v)), panel.AtanhSeries()
		a.do(fadd, z, v, a.splatFloat(2))
		a.do(fdiv, z, v, z)
		a.do(fmul, v, z, z)
		p := a.polynomial(series[:], v)
		a.load(v, x)
		a.do(fmax, v, v, a.splatFloat(0))
		a.do(fmla, v, p, z)
	})
	a.emitMap("softCap", "(dst, x []float32, limit float32)", func() mapFunc {
		limit, slope, twice := a.broadcast("limit"), a.take(1), a.take(1)
		a.do(fdiv, slope, a.splatFloat(2), limit)
		a.do(fadd, twice, limit, limit)
		return func(v vectors, _ place) {
			a.do(fmul, v, v, slope)
			a.onePlusExp(v)
			a.do(fdiv, v, twice, v)
			a.do(fsub, v, limit, v)
		}
	})
}

func (a *neon) emitConversions() {
	a.function("halves", "(dst []uint16, x []float32)", func() {
		dst, x := a.pointer("dst"), a.pointer("x")
		a.eachStep(a.length("dst"), laneVectors, func() {
			v := a.loaded(laneVectors, x.at(0))
			even, odd := vectors{v[0], v[2]}, vectors{v[1], v[3]}
			a.within(v, panel.MaxHalf)
			a.do(fcvtn, even, even)
			a.do(fcvtn2, even, odd)
			a.store(even, dst.at(0))
			a.advance(2*reductionLanes, dst)
		}, x)
	})
	a.function("widen", "(dst []float32, stride int, halves []uint16)", func() {
		dst, halves, stride := a.pointer("dst"), a.pointer("halves"), a.times(a.integer("stride"), 4)
		a.while(a.length("halves"), panel.Run, func() {
			from, v := a.loaded(rowVectors/2, halves.at(0)), a.take(rowVectors)
			for i := range from {
				a.do(fcvtl, v.one(2*i), from.one(i))
				a.do(fcvtl2, v.one(2*i+1), from.one(i))
			}
			a.store(v, dst.at(0))
			a.advance(2*panel.Run, halves)
			a.advanceBy(stride, dst)
		})
	})
}

func (a *neon) emitRoPE() {
	// heads runs body for each head. Its pointers are its own, and n is the number of elements to turn.
	heads := func(name string, body func(dst, x, cosines, sines, n gpr)) {
		a.function(name, "(dst, x, angles []float32, headSize int)", func() {
			dst, x, headSize := a.pointer("dst"), a.pointer("x"), a.integer("headSize")
			a.until(a.length("dst"), headSize, func() {
				cosines, sines, n := a.pointer("angles"), a.general(), a.length("angles")
				a.line("LSR $1, %s", n)
				a.line("ADD %s<<2, %s, %s", n, cosines, sines)
				body(a.moved(dst), a.moved(x), cosines, sines, n)
				a.line("ADD %s<<2, %s", headSize, dst)
				a.line("ADD %s<<2, %s", headSize, x)
			})
		})
	}
	turn := func(own, partner vectors, dst, cosines, sines gpr) {
		v := a.loaded(len(own), cosines.at(0))
		a.do(fmul, v, v, own)
		a.do(fmla, v, partner, a.loaded(len(v), sines.at(0)))
		a.store(v, dst.at(0))
	}
	heads("ropeAdjacent", func(dst, x, cosines, sines, n gpr) {
		a.eachStep(n, laneVectors, func() {
			own, partner := a.loaded(laneVectors, x.at(0)), a.take(laneVectors)
			a.do(rev64, partner, own)
			turn(own, partner, dst, cosines, sines)
		}, dst, x, cosines, sines)
	})
	heads("ropeHalves", func(dst, x, cosines, sines, n gpr) {
		a.line("LSR $1, %s", n)
		halfOn := func(r gpr) gpr {
			upper := a.general()
			a.line("ADD %s<<2, %s, %s", n, r, upper)
			return upper
		}
		dst2, x2, cosines2, sines2 := halfOn(dst), halfOn(x), halfOn(cosines), halfOn(sines)
		a.eachStep(n, laneVectors/2, func() {
			lower, upper := a.loaded(laneVectors/2, x.at(0)), a.loaded(laneVectors/2, x2.at(0))
			turn(lower, upper, dst, cosines, sines)
			turn(upper, lower, dst2, cosines2, sines2)
		}, dst, x, cosines, sines, dst2, x2, cosines2, sines2)
	})
}

package main

import (
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// emitEach emits a routine whose setup returns how to turn a vector of x into one of dst.
func emitEach(a *asm, name, parameters string, setup func() func(x reg.VecPhysical)) {
	a.function(name, "(dst, x []float32"+parameters+")", func() {
		element, x := a.floatsOf("dst", "x"), a.take()
		apply := setup()
		a.upTo(a.length("dst"), a.lanes, func(i register) {
			a.VMOVUPS(element("x", i), x)
			apply(x)
			a.VMOVUPS(x, element("dst", i))
		})
	})
}

// emitElements emits the routines that take little of any model's time. AVX-512
// processors run their AVX2 versions.
func emitElements(a *asm) {
	type step = func(x reg.VecPhysical)
	emitEach(a, "clamp", ", least, most float32", func() step {
		least, most := a.broadcast("least"), a.broadcast("most")
		return func(x reg.VecPhysical) { a.clamp(x, least, most, x) }
	})
	emitEach(a, "sqrt", "", func() step { return func(x reg.VecPhysical) { a.VSQRTPS(x, x) } })
	emitActivation(a, "sigmoid", "(dst, x []float32)", func() (argument, result func(x, e reg.VecPhysical)) {
		one := a.pinFloat(1)
		return func(x, e reg.VecPhysical) { a.VXORPS(a.splat(1<<31), x, e) }, func(_, e reg.VecPhysical) { a.VDIVPS(e, one, e) }
	})
	emitEach(a, "softplus", "", func() step {
		z, square, p, bottom, zero := a.take(), a.take(), a.take(), a.pinFloat(-panel.ExpLimit), a.pinFloat(0)
		series := panel.AtanhSeries()
		return func(x reg.VecPhysical) {
			a.VORPS(a.splat(1<<31), x, z)
			a.VMAXPS(z, bottom, z)
			a.exp(z)
			a.VADDPS(a.splatFloat(2), z, p)
			a.VDIVPS(p, z, z)
			a.VMULPS(z, z, square)
			a.VMOVUPS(a.splatFloat(series[0]), p)
			for _, c := range series[1:] {
				a.VFMADD213PS(a.splatFloat(c), square, p)
			}
			a.VMAXPS(x, zero, x)
			a.VFMADD231PS(p, z, x)
		}
	})
}

package main

import (
	"math"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

func emitPool(a *asm) {
	a.function("pool", "(dst, values, scores []float32, entries []uint32)", func() {
		dst, values, scores := a.pointer("dst"), a.pointer("values"), a.pointer("scores")
		entries, count := a.pointer("entries"), a.length("entries")
		peak, sum, total, weight, kept := a.take(), a.take(), a.take(), a.take(), a.take()
		a.upTo(a.length("dst"), a.lanes, func(i register) {
			eachEntry := func(body func(element register)) {
				a.upTo(count, 1, func(entry register) {
					element := a.GP64()
					a.MOVL(indexed(entries, entry, 4, 0), element.As32())
					a.ADDQ(i, element)
					body(element)
				})
			}
			a.VMOVUPS(a.splatFloat(float32(math.Inf(-1))), peak)
			eachEntry(func(element register) { a.VMAXPS(indexed(scores, element, 4, 0), peak, peak) })
			a.zero(sum)
			a.zero(total)
			eachEntry(func(element register) {
				a.VMOVUPS(indexed(scores, element, 4, 0), weight)
				a.VSUBPS(peak, weight, weight)
				a.decay(weight, kept)
				a.VADDPS(weight, sum, sum)
				a.VFMADD231PS(indexed(values, element, 4, 0), weight, total)
			})
			a.VDIVPS(sum, total, total)
			a.VMOVUPS(total, indexed(dst, i, 4, 0))
		})
	})
}

func emitWiden(a *asm) {
	a.function("widen", "(dst []float32, stride int, halves []uint16)", func() {
		dst, stride, halves, v := a.pointer("dst"), a.integer("stride"), a.pointer("halves"), a.take()
		a.upTo(a.length("halves"), panel.Run, func(i register) {
			for j := 0; j < panel.Run; j += a.lanes {
				a.VCVTPH2PS(indexed(halves, i, 2, 2*j), v)
				a.VMOVUPS(v, at(dst, 4*j))
			}
			a.LEAQ(indexed(dst, stride, 4, 0), dst)
		})
	})
}

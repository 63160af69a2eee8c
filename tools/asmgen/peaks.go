package main

import "math"

// A peak routine multiplies ones, from registers, into as many independent sums as hide the
// instruction's latency. It then adds them all up, so its result is its count of multiply-adds.
const (
	peakSignature = "(sums *[16]float32, rounds int)"
	peakSums      = 12
)

func emitPeaks(a *asm) {
	for _, name := range []string{"integer", "float"} {
		a.function(name, peakSignature, func() {
			units, sums, product := a.take(), a.takeN(peakSums), a.take()
			a.VMOVUPS(a.splat(map[string]uint32{"integer": everyByte, "float": math.Float32bits(1)}[name]), units)
			for _, sum := range sums {
				a.zero(sum)
			}
			a.while(a.integer("rounds"), 1, func() {
				for _, sum := range sums {
					switch {
					case name == "float":
						a.VFMADD231PS(units, units, sum)
					case a.vnni:
						a.dot(units, units, sum)
					default:
						a.VPMADDUBSW(units, units, product)
						a.VPADDW(product, sum, sum)
					}
				}
			})
			for i, sum := range sums {
				if name == "integer" && a.tier == avx2 {
					a.VPMADDWD(a.splat(ones), sum, sum)
				}
				if name == "integer" {
					a.VCVTDQ2PS(sum, sum)
				}
				if i > 0 {
					a.VADDPS(sum, sums[0], sums[0])
				}
			}
			a.VMOVUPS(sums[0], at(a.integer("sums"), 0))
		})
	}
}

func neonPeaks() []*neon {
	a, matrix := newNEON("NEON"), newNEON("I8MM")
	a.emitPeak("integer", sdot, everyByte)
	a.emitPeak("float", fmla, math.Float32bits(1))
	matrix.emitPeak("integer", smmla, everyByte)
	return []*neon{a, matrix}
}

func (a *neon) emitPeak(name string, multiply instruction, one uint32) {
	a.function(name, peakSignature, func() {
		units, sums := a.splat(one), a.take(2*peakSums) // an Arm core can have four vector units
		a.do(movi0, sums)
		a.while(a.integer("rounds"), 1, func() { a.do(multiply, sums, units, units) })
		if name == "integer" {
			a.do(scvtf, sums, sums)
		}
		for i := 1; i < len(sums); i++ {
			a.do(fadd, sums.one(0), sums.one(0), sums.one(i))
		}
		a.store(sums.one(0), a.integer("sums").at(0))
	})
}

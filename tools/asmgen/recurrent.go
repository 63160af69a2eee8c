package main

import "github.com/mmcloughlin/avo/reg"

const (
	// deltaCols and deltaSums are the kernel package's.
	deltaCols, deltaSums = 32, 4
	// deltaVectors is how much of a row is in hand: all in AVX-512, and half in AVX2.
	deltaVectors = 2
)

func emitRecurrent(a *asm) {
	a.function("mulAdd", "(dst, a, b []float32)", func() {
		element, sum, v := a.floatsOf("dst", "a", "b"), a.take(), a.take()
		a.upTo(a.length("dst"), a.lanes, func(i register) {
			a.VMOVUPS(element("dst", i), sum)
			a.VMOVUPS(element("a", i), v)
			a.VFMADD231PS(element("b", i), v, sum)
			a.VMOVUPS(sum, element("dst", i))
		})
	})
	a.function("delta", "(dst, after, before, q, k, v []float32, decay, strength float32)", func() {
		decay := a.broadcast("decay")
		for col := 0; col < deltaCols; col += deltaVectors * a.lanes {
			emitDeltaColumns(a, 4*col, decay)
		}
	})
}

// emitDeltaColumns passes twice over the columns that start at an offset in each
// row: to recall the key's value, and then to write and read.
func emitDeltaColumns(a *asm, offset int, decay reg.VecPhysical) {
	element, n := a.floatsOf("q", "k"), a.length("k")
	sums, change := a.takeN(deltaSums*deltaVectors), a.takeN(deltaVectors)
	key, query, s := a.take(), a.take(), a.take()
	defer a.release(append(append(sums, change...), key, query, s)...)
	vector := func(base register, row, v int) memory { return at(base, offset+4*deltaCols*row+v*a.bytes()) }

	// pass leaves its totals in the first of the sums.
	pass := func(body func(i register, row int, sums []reg.VecPhysical), pointers ...register) {
		for _, sum := range sums {
			a.zero(sum)
		}
		a.upTo(n, deltaSums, func(i register) {
			for row := range deltaSums {
				a.VBROADCASTSS(element("k", i).Offset(4*row), key)
				body(i, row, sums[row*deltaVectors:][:deltaVectors])
			}
			for _, pointer := range pointers {
				a.advance(pointer, 4*deltaCols*deltaSums)
			}
		})
		for half := len(sums) / 2; half >= deltaVectors; half /= 2 {
			for i := range half {
				a.VADDPS(sums[i+half], sums[i], sums[i])
			}
		}
	}

	before := a.pointer("before")
	pass(func(_ register, row int, sums []reg.VecPhysical) {
		for v, sum := range sums {
			a.VFMADD231PS(vector(before, row, v), key, sum)
		}
	}, before)

	values := a.pointer("v")
	a.VBROADCASTSS(address(a.Param("strength")), s)
	for v, c := range change {
		a.VMOVUPS(vector(values, 0, v), c)
		a.VFNMADD231PS(sums[v], decay, c)
		a.VMULPS(s, c, c)
	}

	before, after := a.pointer("before"), a.pointer("after")
	pass(func(i register, row int, sums []reg.VecPhysical) {
		a.VBROADCASTSS(element("q", i).Offset(4*row), query)
		for v, sum := range sums {
			a.VMULPS(vector(before, row, v), decay, s)
			a.VFMADD231PS(change[v], key, s)
			a.VMOVUPS(s, vector(after, row, v))
			a.VFMADD231PS(s, query, sum)
		}
	}, before, after)

	dst := a.pointer("dst")
	for v := range deltaVectors {
		a.VMOVUPS(sums[v], vector(dst, 0, v))
	}
}

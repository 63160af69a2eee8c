package main

import (
	"github.com/mmcloughlin/avo/reg"
)

// The greatest bytes whose first digit in base three is 0, and 1.
const lastOfZero, lastOfOne = 85, 170

// powersOfThree bring each of a byte's digits to the front.
var powersOfThree = [5]uint32{1, 3, 9, 27, 81}

func (a *asm) pinTritConstants() {
	for _, word := range []uint32{0xff00 * ones, 3 * ones, lastOfZero * everyByte, lastOfOne * everyByte, everyByte} {
		a.pin(word)
	}
}

// trit is quant.Trit for each byte of v. The first two digits do without the multipliers, which the others keep busy.
func (a *asm) trit(v reg.VecPhysical, k int) {
	t := a.take()
	defer a.release(t)
	if k == 1 {
		a.VPADDB(v, v, t)
		a.VPADDB(t, v, v)
	}
	if k <= 1 {
		a.VPSUBUSB(a.splat(lastOfZero*everyByte), v, t)
		a.VPSUBUSB(a.splat(lastOfOne*everyByte), v, v)
		a.VPMINUB(a.splat(everyByte), t, t)
		a.VPMINUB(a.splat(everyByte), v, v)
		a.VPADDB(t, v, v)
		return
	}
	// Each byte becomes a 16-bit fraction, the odd ones in t.
	a.VANDPS(a.splat(0xff00*ones), v, t)
	a.VPMULLW(a.splat(powersOfThree[k]<<8*ones), v, v)
	a.VPMULLW(a.splat(powersOfThree[k]*ones), t, t)
	a.VPMULHUW(a.splat(3*ones), v, v)
	a.VPMULHUW(a.splat(3*ones), t, t)
	a.VPSLLW(imm8(8), t, t)
	a.VORPS(t, v, v)
}

// trit is the same for NEON. The result is in dst.
func (a *neon) trit(dst, from vectors, k int) {
	defer a.scope()()
	t := a.take(len(dst))
	if k > 0 {
		a.do(mul(8), dst, from, a.splat(powersOfThree[k]*everyByte))
		from = dst
	}
	a.do(cmhi(8), t, from, a.splat(lastOfZero*everyByte))
	a.do(cmhi(8), dst, from, a.splat(lastOfOne*everyByte))
	a.do(add(8), dst, dst, t)
	a.do(negBytes, dst, dst)
}

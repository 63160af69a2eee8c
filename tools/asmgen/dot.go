package main

import (
	"math"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// carrier is a float whose low bits count in ones. An integer sum that starts from
// its bits, less the zero point's share, ends as the float carrier + sum. One fused
// multiply-subtract then converts and scales it, and rounds as a plain product
// would, because carrier times a scale of 22 bits is exact.
const carrier = 3 << 22

// ones makes VPMADDWD a plain sum of pairs.
const ones = 0x00010001

// dots emits the integer sums of a class, and their way into the float sums.
type dots struct {
	*asm
	class panel.Class
	// magnitudes says that the weights are those, up to the class's largest code, and that the activations have their signs.
	magnitudes bool
}

// pinConstants must come before a routine's loops.
func (d dots) pinConstants() {
	if d.tier == avx2 {
		d.pin(ones)
		return
	}
	d.pinFloat(carrier)
	if d.class.Zero != 0 && d.tier == avx512 {
		d.pinFloat(float32(d.class.Zero))
	}
}

// saturates reports whether codes are too large for VPMADDUBSW. The products
// are then of signed levels, which leaves no zero point to take off.
func (d dots) saturates() bool { return d.tier == avx2 && d.class.MaxCode > 128 }

// groups is the number of groups under one scale.
func (d dots) groups() int { return panel.Groups / d.class.Parts }

// sumAt is where a block keeps the activations' sum for a part.
func (d dots) sumAt(x memory, part int) memory {
	if d.class.Parts == 1 {
		return x.Offset(blockSum)
	}
	return x.Offset(blockSums + 4*part)
}

// start sets VNNI's integer sums that will all meet the activations x.
func (d dots) start(x memory, part int, sums ...reg.VecPhysical) {
	first := d.splatFloat(carrier)
	if d.class.Zero != 0 {
		if _, pinned := first.(register); !pinned {
			d.VMOVUPS(first, sums[1])
			first = sums[1]
		}
		d.VBROADCASTSS(d.sumAt(x, part), sums[0])
		d.VFNMADD132PS(d.splatFloat(float32(d.class.Zero)), first, sums[0])
		first, sums = sums[0], sums[1:]
	}
	for _, sum := range sums {
		d.VMOVUPS(first, sum)
	}
}

// scale turns integer sums into floats: each, less the zero point's share, times its vector's scale.
func (d dots) scale(sums grid, scales []reg.VecPhysical, x func(token int) memory, part int) {
	offset := !d.vnni && d.class.Zero != 0 && !d.saturates() && !d.magnitudes
	t := d.take()
	defer d.release(t)
	if !d.vnni && (!offset || len(sums) == 1) {
		sums.each(func(token, v int, sum reg.VecPhysical) {
			d.VCVTDQ2PS(sum, sum)
			if offset && v == 0 {
				d.VBROADCASTSS(d.sumAt(x(token), part), t)
			}
			if offset {
				d.VFNMADD231PS(d.splatFloat(float32(d.class.Zero)), t, sum)
			}
			d.VMULPS(scales[v], sum, sum)
		})
		return
	}
	for token := 0; offset && token < len(sums); token++ { // AVX2's sums did not start from the carrier
		total := d.take()
		d.VMOVUPS(d.splatFloat(carrier), t)
		d.VBROADCASTSS(d.sumAt(x(token), part), total)
		d.VFNMADD231PS(d.splatFloat(float32(d.class.Zero)), total, t)
		for _, sum := range sums[token] {
			d.VPADDD(t, sum, sum)
		}
		d.release(total)
	}
	for v, scale := range scales {
		d.VMULPS(d.splatFloat(carrier), scale, t)
		for _, vectors := range sums {
			d.VFMSUB213PS(t, scale, vectors[v])
		}
	}
}

// chain is how many groups' products AVX2 can add as 16-bit integers without overflow.
func (d dots) chain() int {
	chain := 1
	for chain < d.groups() && 2*chain*2*d.class.MaxCode*127 <= math.MaxInt16 {
		chain *= 2
	}
	return chain
}

// needsShorts reports whether the 16-bit sums need registers beside the 32-bit ones.
func (d dots) needsShorts() bool { return !d.vnni && d.chain() > 1 && d.chain() < d.groups() }

// sumsAVX2 is a 32-bit sum, the 16-bit sum that feeds it, and scratch. The first
// two may be one register if a chain is one group or the whole part.
type sumsAVX2 struct{ long, short, product reg.VecPhysical }

// addGroup adds the products of a part's group i.
func (d dots) addGroup(i int, s sumsAVX2, codes, activations reg.VecPhysical) {
	type one = []reg.VecPhysical
	d.addGroups(i, one{s.long}, one{s.short}, one{s.product}, one{codes}, one{activations})
}

// addGroups is addGroup for several vectors, a step of them all at a time: Zen 3 then
// sends fewer of the additions to its multipliers' ports.
func (d dots) addGroups(i int, longs, shorts, products, codes, activations []reg.VecPhysical) {
	chain, into := d.chain(), products
	each := func(instruction func(v int)) {
		for v := range longs {
			instruction(v)
		}
	}
	if chain > 1 && i%chain == 0 {
		into = shorts
	}
	each(func(v int) { d.VPMADDUBSW(activations[v], codes[v], into[v]) })
	if i%chain > 0 {
		each(func(v int) { d.VPADDW(products[v], shorts[v], shorts[v]) })
		into = shorts
	}
	switch {
	case i == chain-1:
		each(func(v int) { d.VPMADDWD(d.splat(ones), into[v], longs[v]) })
	case i%chain == chain-1:
		each(func(v int) { d.VPMADDWD(d.splat(ones), into[v], into[v]) })
		each(func(v int) { d.VPADDD(into[v], longs[v], longs[v]) })
	}
}

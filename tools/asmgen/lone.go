package main

import (
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// lone emits the product of one token with some vectors of rows, which share each broadcast activation.
type lone struct {
	dots
	// decoders and sums have an entry for each vector.
	decoders []*decoder
	sums     []reg.VecPhysical
}

// newLone loads what stays in registers throughout a routine.
func newLone(dec *decoder) *lone {
	l := &lone{dots: dots{dec.asm, dec.format.Class(), hasSigns(dec.format)}}
	if l.magnitudes {
		l.class.MaxCode = int(slices.Max(dec.format.Grid.Levels[:]))
	}
	dec.loadCodebook()
	l.pinConstants()
	if l.saturates() && dec.format.Levels != nil {
		l.VXORPS(l.splat(0x80*everyByte), dec.codes, dec.codes) // codes back to levels
	}
	return l
}

// emitVector decodes each group and multiplies it at once.
func emitVector(a *asm, f *panel.Format) {
	a.function("vector"+f.Name, vectorSignature, func() {
		dec, vectors, least := newDecoder(a, f, a.pointer("weights")), 1, f.BlockBytes*panel.Rows
		switch {
		case a.tier == avx512:
		case hasGrid(f): // look-ups leave no registers for a second vector
			least = max(least, prefetchDistance)
		default:
			// A block's fields are not read in order, so all of it must have been asked for when it starts.
			vectors, least = width, least+8*cacheLine
		}
		dec.loadDistances(least)
		l := newLone(dec)
		sums, x := a.integer("sums"), a.pointer("x")
		l.sums = a.takeN(vectors)
		dec.eachBlock(a.length("x"), vectors, func(prefetch func(int)) {
			var halves []map[int]reg.VecPhysical
			for v, sum := range l.sums {
				l.decoders = append(l.decoders, dec.vector(v))
				halves = append(halves, l.decoders[v].halves())
				a.VMOVUPS(indexed(sums, dec.row, 4, v*a.bytes()), sum)
			}
			for r := range f.Runs {
				prefetch(r)
				l.run(l.decoded, &f.Runs[r], at(x, r*blockSize), halves)
			}
			for v, sum := range l.sums {
				a.VMOVUPS(sum, indexed(sums, dec.row, 4, v*a.bytes()))
			}
		}, func() { a.advance(x, len(f.Runs)*blockSize) })
	})
}

// partFunc emits each vector's integer sums for one part of a run.
type partFunc func(run *panel.RunFormat, x memory, part int, dst []reg.VecPhysical)

// run adds a run's products to the sums.
func (l *lone) run(integers partFunc, run *panel.RunFormat, x memory, halves []map[int]reg.VecPhysical) {
	ts := l.takeN(len(l.sums))
	defer l.release(ts...)
	for part := range l.class.Parts {
		integers(run, x, part, ts)
		scratch := l.take()
		for v, dec := range l.decoders {
			scale := dec.factor(run.Scales[part], halves[v], scratch)
			l.scale(grid{{ts[v]}}, []reg.VecPhysical{scale}, func(int) memory { return x }, part)
		}
		factor := l.take()
		if l.class.HasMins() {
			l.VBROADCASTSS(l.sumAt(x, part), factor)
			for v, dec := range l.decoders {
				l.VFMADD231PS(dec.factor(run.Mins[part], halves[v], scratch), factor, ts[v])
			}
		}
		l.VBROADCASTSS(x.Offset(blockScale), factor)
		for v, sum := range l.sums {
			l.VFMADD231PS(factor, ts[v], sum)
		}
		l.release(scratch, factor)
	}
}

// decoded is the partFunc for a panel.
func (l *lone) decoded(run *panel.RunFormat, x memory, part int, dst []reg.VecPhysical) {
	code := l.take()
	defer l.release(code)
	if l.magnitudes {
		l.lookedUp(run, x, part, dst[0], code)
		return
	}
	if l.tier == avx2 {
		l.decodedAVX2(run, x, part, dst, code)
		return
	}
	l.start(x, part, dst...)
	for g := part * l.groups(); g < (part+1)*l.groups(); g++ {
		if l.tier == avx512 {
			l.decoders[0].code(run, g, code)
			l.VPDPBUSD_BCST(x.Offset(4*g), code, dst[0])
			continue
		}
		activations := l.take()
		l.VPBROADCASTD(x.Offset(4*g), activations)
		for v, dec := range l.decoders {
			dec.code(run, g, code)
			l.dot(activations, code, dst[v])
		}
		l.release(activations)
	}
}

func (l *lone) decodedAVX2(run *panel.RunFormat, x memory, part int, longs []reg.VecPhysical, code reg.VecPhysical) {
	shorts, activations := longs, l.take()
	defer l.release(activations)
	if l.needsShorts() {
		shorts = l.takeN(len(longs))
		defer l.release(shorts...)
	}
	for i := range l.groups() {
		g := part*l.groups() + i
		l.VPBROADCASTD(x.Offset(4*g), activations)
		for v, dec := range l.decoders {
			if l.saturates() {
				dec.level(run, g, code)
			} else {
				dec.code(run, g, code)
			}
			if sums := (sumsAVX2{longs[v], shorts[v], code}); l.saturates() {
				l.addBySign(i, sums, code, activations)
			} else {
				l.addGroup(i, sums, code, activations)
			}
		}
	}
}

// lookedUp multiplies a grid's magnitudes, and moves their signs to the activations. More of
// those products than of codes' fit a 16-bit sum.
func (l *lone) lookedUp(run *panel.RunFormat, x memory, part int, long, scratch reg.VecPhysical) {
	dec, short := l.decoders[0], long
	if l.needsShorts() {
		short = l.take()
		defer l.release(short)
	}
	for i := range l.groups() {
		g := part*l.groups() + i
		magnitudes := dec.lookUp(run, g, scratch)
		activations := l.take()
		l.VPBROADCASTD(x.Offset(4*g), activations)
		dec.withSigns(run, g, activations, activations)
		l.addGroup(i, sumsAVX2{long, short, magnitudes}, magnitudes, activations)
		l.release(activations)
	}
}

// addBySign multiplies the levels' magnitudes, and moves their signs to the activations. It overwrites the levels.
func (l *lone) addBySign(i int, sums sumsAVX2, levels, activations reg.VecPhysical) {
	magnitudes := l.take()
	defer l.release(magnitudes)
	l.VPABSB(levels, magnitudes)
	l.VPSIGNB(levels, activations, levels)
	l.addGroup(i, sums, magnitudes, levels)
}

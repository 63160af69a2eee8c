package main

import (
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// emitFloat takes up to 3 tokens past all of a panel's rows, or up to 6 past half of them.
func (a *neon) emitFloat(t dtype.Type) {
	a.function("float"+t.String(), floatSignature, func() {
		out, x, left := a.pointer("sums"), a.pointer("x"), a.integer("rows")
		sumStride, xStride := a.times(a.integer("sumStride"), 4), a.times(a.integer("xStride"), 4)
		heights := []int{6, 4, 3, 2, 1}
		if t == dtype.BF16 { // its mask needs a register
			heights = heights[1:]
		}
		for _, height := range heights {
			a.while(left, height, func() {
				width := rowVectors
				if height > 3 {
					width /= 2
				}
				p := floatPass{neon: a, typ: t, sums: a.grid(height, width), out: a.moved(out), sumStride: sumStride}
				first := a.pointer("weights")
				a.repeat(rowVectors/width, func() {
					p.run(a.moved(first), a.strided(x, xStride, height))
					a.advance(4*width*t.BlockBytes(), first)
					a.advance(p.homeOf(width), p.out)
				})
				for range height {
					a.advanceBy(sumStride, out)
					a.advanceBy(xStride, x)
				}
			})
		}
	})
}

// floatPass is the product of some tokens with some vectors of rows.
type floatPass struct {
	*neon
	typ            dtype.Type
	sums           []vectors
	out, sumStride gpr
}

// homeOf is where a vector of sums lies. In BF16, every other one is 16 rows on.
func (p floatPass) homeOf(v int) int {
	if p.typ == dtype.BF16 {
		return (v/2 + v%2*rowVectors/2) * vectorBytes
	}
	return v * vectorBytes
}

func (p floatPass) transferSums(transfer func(vectors, place)) {
	defer p.scope()()
	out := p.moved(p.out)
	for _, sums := range p.sums {
		for v := 0; p.typ == dtype.BF16 && v < len(sums); v++ {
			transfer(sums.one(v), out.at(p.homeOf(v)))
		}
		if p.typ != dtype.BF16 {
			transfer(sums, out.at(0))
		}
		p.advanceBy(p.sumStride, out)
	}
}

func (p floatPass) run(weights gpr, x []gpr) {
	cols, cleared := p.general(), p.label()
	p.do(movi0, slices.Concat(p.sums...))
	p.line("MOVBU %s, %s", p.argument("add"), cols)
	p.line("CBZ %s, %s", cols, cleared)
	p.transferSums(p.load)
	p.mark(cleared)

	p.line("MOVD %s, %s", p.argument("cols"), cols)
	inputs, columnBytes := p.take(len(x)), panel.Rows*p.typ.BlockBytes()
	for _, n := range []int{4, 1} {
		p.while(cols, n, func() {
			if len(p.sums[0]) == rowVectors { // few tokens wait for memory
				p.prefetch(weights.at(prefetchDistance), n*columnBytes)
			}
			for token, pointer := range x {
				p.loadLow(4*n, inputs.one(token), pointer.at(0))
			}
			for col := range n {
				p.column(weights.at(col*columnBytes), inputs, col)
			}
			p.advance(n*columnBytes, weights)
			p.advance(4*n, x...)
		})
	}
	p.transferSums(p.store)
}

// column multiplies one column, two vectors at a time, by a lane of each token's inputs.
func (p floatPass) column(weights place, inputs vectors, lane int) {
	defer p.scope()()
	w := p.take(2)
	for v := 0; v < len(p.sums[0]); v += 2 {
		from := weights.plus(4 * v * p.typ.BlockBytes())
		switch p.typ {
		case dtype.F16:
			p.load(w[1:], from)
			p.do(fcvtl, w[:1], w[1:])
			p.do(fcvtl2, w[1:], w[1:])
		case dtype.BF16:
			p.load(w[1:], from)
			p.do(shl(32, 16), w[:1], w[1:])
			p.do(and, w[1:], w[1:], p.splat(0xffff0000))
		default:
			p.load(w, from)
		}
		for token, sums := range p.sums {
			p.do(fmlaLane(lane), sums[v:v+2], w, inputs.one(token))
		}
	}
}

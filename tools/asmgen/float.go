package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// floatProduct emits the product with a panel of floats. The sums of a few rows
// stay in registers for all the columns.
type floatProduct struct {
	*asm
	typ dtype.Type
	// x and sums point at the next row. The strides are in bytes.
	x, sums, xStride, sumStride register
}

func emitFloat(a *asm, t dtype.Type) {
	a.function("float"+t.String(), floatSignature, func() {
		p := floatProduct{a, t, a.pointer("x"), a.pointer("sums"), a.integer("xStride"), a.integer("sumStride")}
		a.SHLQ(imm8(2), p.xStride)
		a.SHLQ(imm8(2), p.sumStride)
		heights := []int{12, 8, 4, 3, 2, 1}
		if a.tier == avx2 {
			heights = []int{6, 4, 3, 2, 1}
		}
		rows := a.integer("rows")
		for _, height := range heights {
			a.while(rows, height, func() {
				// A vector comes with the one 16 rows on, which BF16 keeps in the same words.
				switch {
				case a.tier == avx512:
					p.block(height, 0, 16)
				case height > 3:
					p.block(height, 0, 16)
					p.block(height, 8, 24)
				default:
					p.block(height, 0, 8, 16, 24)
				}
				p.skip(p.x, p.xStride, height)
				p.skip(p.sums, p.sumStride, height)
			})
		}
	})
}

func (p floatProduct) skip(pointer, stride register, rows int) {
	bytes := p.GP64()
	p.IMUL3Q(imm(rows), stride, bytes)
	p.ADDQ(bytes, pointer)
}

// block computes, for height rows of x, the vectors of sums that start at the given rows of the panel.
func (p floatProduct) block(height int, starts ...int) {
	sums := make([][]reg.VecPhysical, height)
	for row := range sums {
		sums[row] = p.takeN(len(starts))
		for _, sum := range sums[row] {
			p.zero(sum)
		}
		defer p.release(sums[row]...)
	}
	eachSum := func(do func(sum reg.VecPhysical, home memory)) {
		pointer := p.copyOf(p.sums)
		for _, row := range sums {
			for v, sum := range row {
				do(sum, at(pointer, 4*starts[v]))
			}
			p.ADDQ(p.sumStride, pointer)
		}
	}
	fresh := p.label()
	p.CMPB(address(p.Param("add")), imm8(0))
	p.JE(operand.LabelRef(fresh))
	eachSum(func(sum reg.VecPhysical, home memory) { p.VMOVUPS(home, sum) })
	p.Label(fresh)

	// Each base serves three rows of x.
	bases := []register{p.copyOf(p.x)}
	for len(bases)*3 < height {
		base := p.GP64()
		p.LEAQ(indexed(bases[len(bases)-1], p.xStride, 2, 0), base)
		p.ADDQ(p.xStride, base)
		bases = append(bases, base)
	}
	weights, cols, columnBytes := p.pointer("weights"), p.integer("cols"), panel.Rows*p.typ.BlockBytes()
	for _, unroll := range []int{4, 1} {
		p.while(cols, unroll, func() {
			for col := range unroll {
				for line := 0; starts[0] == 0 && line < columnBytes; line += cacheLine {
					p.PREFETCHT0(at(weights, prefetchDistance+col*columnBytes+line))
				}
				p.column(sums, starts, at(weights, col*columnBytes), func(row int) memory {
					if row%3 == 0 {
						return at(bases[row/3], 4*col)
					}
					return indexed(bases[row/3], p.xStride, row%3, 4*col)
				})
			}
			p.advance(weights, unroll*columnBytes)
			for _, base := range bases {
				p.advance(base, 4*unroll)
			}
		})
	}
	eachSum(func(sum reg.VecPhysical, home memory) { p.VMOVUPS(sum, home) })
}

// column adds one column's products. Whichever side is smaller is held in registers.
func (p floatProduct) column(sums [][]reg.VecPhysical, starts []int, weights memory, x func(row int) memory) {
	held, passing := p.takeN(min(len(sums), len(starts))), p.take()
	defer p.release(append(held, passing)...)
	if len(starts) <= len(sums) {
		for v, w := range held {
			p.load(weights, starts[v], w)
		}
		for row := range sums {
			p.VBROADCASTSS(x(row), passing)
			for v, w := range held {
				p.VFMADD231PS(w, passing, sums[row][v])
			}
		}
		return
	}
	for row, value := range held {
		p.VBROADCASTSS(x(row), value)
	}
	for v, start := range starts {
		p.load(weights, start, passing)
		for row, value := range held {
			p.VFMADD231PS(passing, value, sums[row][v])
		}
	}
}

// load widens one vector of a column.
func (p floatProduct) load(column memory, start int, dst reg.VecPhysical) {
	switch {
	case p.typ == dtype.F32:
		p.VMOVUPS(column.Offset(4*start), dst)
	case p.typ == dtype.F16:
		p.VCVTPH2PS(column.Offset(2*start), dst)
	case start < 16:
		p.VMOVUPS(column.Offset(4*start), dst)
		p.VPSLLD(imm8(16), dst, dst)
	default:
		p.VMOVUPS(column.Offset(4*(start-16)), dst)
		p.VANDPS(p.splat(0xffff0000), dst, dst)
	}
}

package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86Lanes is the machine of AVX2, where a slot is a register.
type x86Lanes struct{ a *asm }

func (s slot) ymm() reg.VecPhysical {
	return reg.Vector.Lookup(reg.Index(s), reg.S256).(reg.VecPhysical)
}
func (c cell) x86() memory { return at(c.base.(register), c.offset) }

func (m x86Lanes) operand(s source) op {
	switch s := s.(type) {
	case slot:
		return s.ymm()
	case cell:
		return s.x86()
	default:
		return m.a.splat(uint32(s.(splatted)))
	}
}

func (m x86Lanes) function(name, signature string, body func()) { m.a.function(name, signature, body) }
func (m x86Lanes) parameter(name string) cell                   { return cell{base: m.a.integer(name)} }
func (m x86Lanes) numbers(values ...float32) cell {
	return m.pointTo(m.a.floats(wholeVectors(values)...))
}

func (m x86Lanes) pointTo(address memory) cell {
	r := m.a.GP64()
	m.a.LEAQ(address, r)
	return cell{base: r}
}

func wholeVectors(values []float32) []float32 {
	return slices.Concat(values, make([]float32, -len(values)&3))
}

func (m x86Lanes) loop(n int, from []cell, steps []int, body func([]cell)) {
	var moving []cell
	for _, c := range from {
		moving = append(moving, m.pointTo(c.x86()))
	}
	count, top := m.a.GP64(), m.a.label()
	m.a.MOVQ(operand.U32(n), count)
	m.a.Label(top)
	body(moving)
	for i, c := range moving {
		m.a.advance(c.base.(register), steps[i])
	}
	m.a.DECQ(count)
	m.a.JNZ(operand.LabelRef(top))
}

func (m x86Lanes) do(o operation, dst, x slot, y source) {
	const atLeast, above = 0x1d, 0x1e
	a := m.a
	switch o {
	case opSqrt:
		a.VSQRTPS(x.ymm(), dst.ymm())
	case opTruncate:
		a.VCVTTPS2DQ(x.ymm(), dst.ymm())
	case opToFloat:
		a.VCVTDQ2PS(x.ymm(), dst.ymm())
	case opAbove:
		a.VCMPPS(imm8(above), m.operand(y), x.ymm(), dst.ymm())
	case opAtLeast:
		a.VCMPPS(imm8(atLeast), m.operand(y), x.ymm(), dst.ymm())
	default:
		map[operation]func(...op){
			opAdd: a.VADDPS, opSub: a.VSUBPS, opMul: a.VMULPS, opDiv: a.VDIVPS, opMin: a.VMINPS, opMax: a.VMAXPS,
			opAnd: a.VANDPS, opOr: a.VORPS, opAddInt: a.VPADDD, opSubInt: a.VPSUBD, opMaxUnsigned: a.VPMAXUD,
			opZipLow: a.VUNPCKLPS, opZipHigh: a.VUNPCKHPS, opZipPairsLow: a.VUNPCKLPD, opZipPairsHigh: a.VUNPCKHPD,
		}[o](m.operand(y), x.ymm(), dst.ymm())
	}
}

func (m x86Lanes) load(dst slot, from source)    { m.a.VMOVUPS(m.operand(from), dst.ymm()) }
func (m x86Lanes) store(to cell, v slot)         { m.a.VMOVUPS(v.ymm(), to.x86()) }
func (m x86Lanes) broadcast(dst slot, from cell) { m.a.VBROADCASTSS(from.x86(), dst.ymm()) }
func (m x86Lanes) replace(dst, v, mask slot) {
	m.a.VBLENDVPS(mask.ymm(), v.ymm(), dst.ymm(), dst.ymm())
}

func (m x86Lanes) loadApart(dst slot, low, high cell) {
	m.a.VMOVUPS(low.x86(), dst.ymm().AsX())
	m.a.VINSERTF128(imm8(1), high.x86(), dst.ymm(), dst.ymm())
}

func (m x86Lanes) shift(dst, v slot, by int) {
	if by < 0 {
		m.a.VPSRLD(imm8(-by), v.ymm(), dst.ymm())
	} else {
		m.a.VPSLLD(imm8(by), v.ymm(), dst.ymm())
	}
}

func (m x86Lanes) lookUp(dst slot, table []float32, index slot) {
	whole := m.a.floats(slices.Repeat(table, laneCount/len(table))...)
	if len(table) == laneCount {
		m.a.VPERMPS(whole, index.ymm(), dst.ymm())
		return
	}
	m.a.VMOVUPS(whole, dst.ymm())
	m.a.VPERMILPS(index.ymm(), dst.ymm(), dst.ymm()) // which is quicker, as it stays within each half
}

// neonLanes is the machine of NEON, where a slot is two registers. It needs no extension.
type neonLanes struct{ a *neon }

const spareSlot slot = slotCount

func (s slot) pair() vectors { return vectors{2 * int(s), 2*int(s) + 1} }
func (c cell) arm() place    { return c.base.(gpr).at(c.offset) }

func (m neonLanes) operand(s source) vectors {
	if v, ok := s.(slot); ok {
		return v.pair()
	}
	m.load(spareSlot, s)
	return spareSlot.pair()
}

func (m neonLanes) function(name, signature string, body func()) { m.a.function(name, signature, body) }
func (m neonLanes) parameter(name string) cell                   { return cell{base: m.a.integer(name)} }

func (m neonLanes) numbers(values ...float32) cell {
	table := m.a.table(floatBits(wholeVectors(values)...)...)
	return cell{table.base, table.offset}
}

func (m neonLanes) loop(n int, from []cell, steps []int, body func([]cell)) {
	defer m.a.scope()()
	var moving []cell
	for _, c := range from {
		moving = append(moving, cell{base: m.a.offset(c.base.(gpr), c.offset)})
	}
	m.a.repeat(n, func() {
		body(moving)
		for i, c := range moving {
			m.a.advance(steps[i], c.base.(gpr))
		}
	})
}

func (m neonLanes) do(o operation, dst, x slot, y source) {
	in := map[operation]instruction{
		opAdd: fadd, opSub: fsub, opMul: fmul, opDiv: fdiv, opMin: fmin, opMax: fmax,
		opAbove: fcmgt, opAtLeast: ternary("fcmge", 32, 0x6e20e400),
		opAnd: and, opOr: orr, opAddInt: add(32), opSubInt: sub(32), opMaxUnsigned: umax(32),
		opZipLow: zip1(32), opZipHigh: zip2(32), opZipPairsLow: zip1(64), opZipPairsHigh: zip2(64),
		opSqrt: fsqrt, opTruncate: unary("fcvtzs", 32, 0x4ea1b800), opToFloat: scvtf,
	}[o]
	if y == nil {
		m.a.do(in, dst.pair(), x.pair())
	} else {
		m.a.do(in, dst.pair(), x.pair(), m.operand(y))
	}
}

func (m neonLanes) load(dst slot, from source) {
	switch from := from.(type) {
	case slot:
		m.a.do(orr, dst.pair(), from.pair(), from.pair())
	case cell:
		m.a.load(dst.pair(), from.arm())
	default:
		m.a.fill(dst.pair(), uint32(from.(splatted)))
	}
}

func (m neonLanes) store(to cell, v slot)     { m.a.store(v.pair(), to.arm()) }
func (m neonLanes) replace(dst, v, mask slot) { m.a.do(bit, dst.pair(), v.pair(), mask.pair()) }

func (m neonLanes) broadcast(dst slot, from cell) {
	m.a.loadLow(4, dst.pair()[:1], from.arm())
	m.a.do(dupFirst, dst.pair(), dst.pair()[:1])
}

func (m neonLanes) loadApart(dst slot, low, high cell) {
	m.a.load(dst.pair()[:1], low.arm())
	m.a.load(dst.pair()[1:], high.arm())
}

func (m neonLanes) shift(dst, v slot, by int) {
	if by < 0 {
		m.a.do(ushr(32, -by), dst.pair(), v.pair())
	} else {
		m.a.do(shl(32, by), dst.pair(), v.pair())
	}
}

// lookUp spreads an index into the numbers of its four bytes.
func (m neonLanes) lookUp(dst slot, table []float32, index slot) {
	m.a.do(sized("mul", 0x4e209c00)(32), dst.pair(), index.pair(), m.operand(splatted(0x04040404)))
	m.do(opAddInt, dst, dst, splatted(0x03020100))
	m.load(spareSlot, m.numbers(slices.Repeat(table, laneCount/len(table))...))
	inPair := instruction{"tbl v%[1]d.16b, {v%[2]d.16b, v31.16b}, v%[3]d.16b", 0x4e002000}
	m.a.do(inPair, dst.pair(), spareSlot.pair()[:1], dst.pair())
}

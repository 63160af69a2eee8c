package main

import (
	"fmt"
	"math/bits"
)

// Go's assembler lacks most of NEON's arithmetic. So that a routine reads in one syntax and one
// order of operands, every vector instruction is encoded here, and has Arm's syntax beside it.

// instruction is a vector instruction but for its registers, which are the arguments of its syntax.
type instruction struct {
	syntax string
	code   uint32
}

// shape names a vector's elements by their width in bits.
func shape(width int) string { return map[int]string{8: "16b", 16: "8h", 32: "4s", 64: "2d"}[width] }

func unary(name string, width int, code uint32) instruction {
	return instruction{name + " v%[1]d." + shape(width) + ", v%[2]d." + shape(width), code}
}

func ternary(name string, width int, code uint32) instruction {
	return instruction{unary(name, width, code).syntax + ", v%[3]d." + shape(width), code}
}

// sized is an instruction that has the width of its elements in the usual field.
func sized(name string, code uint32) func(width int) instruction {
	return func(width int) instruction {
		return ternary(name, width, code|uint32(bits.TrailingZeros(uint(width/8)))<<22)
	}
}

// shift is a shift by a constant, which is encoded as its distance from a multiple of the width.
func shift(name string, code uint32, left bool) func(width, by int) instruction {
	return func(width, by int) instruction {
		field := 2*width - by
		if left {
			field = width + by
		}
		return instruction{fmt.Sprintf("%s, #%d", unary(name, width, 0).syntax, by), code | uint32(field)<<16}
	}
}

// byLane is an instruction whose last operand is one 32-bit lane.
func byLane(syntax string, code uint32) func(lane int) instruction {
	return func(lane int) instruction {
		return instruction{fmt.Sprintf("%s[%d]", syntax, lane), code | uint32(lane&1<<21|lane>>1<<11)}
	}
}

var (
	fadd  = ternary("fadd", 32, 0x4e20d400)
	fsub  = ternary("fsub", 32, 0x4ea0d400)
	fmul  = ternary("fmul", 32, 0x6e20dc00)
	fdiv  = ternary("fdiv", 32, 0x6e20fc00)
	fmla  = ternary("fmla", 32, 0x4e20cc00)
	fmls  = ternary("fmls", 32, 0x4ea0cc00)
	fmax  = ternary("fmax", 32, 0x4e20f400) // a NaN passes through it, as through Go's max
	fmin  = ternary("fmin", 32, 0x4ea0f400)
	fcmgt = ternary("fcmgt", 32, 0x6ea0e400)
	fabs  = unary("fabs", 32, 0x4ea0f800)
	fneg  = unary("fneg", 32, 0x6ea0f800)
	fsqrt = unary("fsqrt", 32, 0x6ea1f800)
	scvtf = unary("scvtf", 32, 0x4e21d800)

	fmlaLane = byLane("fmla v%[1]d.4s, v%[2]d.4s, v%[3]d.s", 0x4f801000)
	fmulLane = byLane("fmul v%[1]d.4s, v%[2]d.4s, v%[3]d.s", 0x4f809000)
	sdotLane = byLane("sdot v%[1]d.4s, v%[2]d.16b, v%[3]d.4b", 0x4f80e000)
	sdot     = instruction{"sdot v%[1]d.4s, v%[2]d.16b, v%[3]d.16b", 0x4e809400}
	smmla    = instruction{"smmla v%[1]d.4s, v%[2]d.16b, v%[3]d.16b", 0x4e80a400}

	and = ternary("and", 8, 0x4e201c00)
	bic = ternary("bic", 8, 0x4e601c00)
	orr = ternary("orr", 8, 0x4ea01c00)
	eor = ternary("eor", 8, 0x6e201c00)
	// bit copies the bits of its second operand that are set in its third.
	bit = ternary("bit", 8, 0x6ea01c00)
	cnt = unary("cnt", 8, 0x4e205800)

	negBytes = unary("neg", 8, 0x6e20b800)

	add   = sized("add", 0x4e208400)
	sub   = sized("sub", 0x6e208400)
	mul   = sized("mul", 0x4e209c00)
	cmeq  = sized("cmeq", 0x6e208c00)
	cmhi  = sized("cmhi", 0x6e203400)
	addp  = sized("addp", 0x4e20bc00)
	smax  = sized("smax", 0x4e206400)
	umax  = sized("umax", 0x6e206400)
	umin  = sized("umin", 0x6e206c00)
	cmtst = sized("cmtst", 0x4e208c00)
	zip1  = sized("zip1", 0x4e003800)
	zip2  = sized("zip2", 0x4e007800)
	uzp1  = sized("uzp1", 0x4e001800)
	uzp2  = sized("uzp2", 0x4e005800)

	shl  = shift("shl", 0x4f005400, true)
	ushr = shift("ushr", 0x6f000400, false)
	sshr = shift("sshr", 0x4f000400, false)
	// sli and sri keep the bits of the destination that the shift would have cleared.
	sli = shift("sli", 0x6f005400, true)
	sri = shift("sri", 0x6f004400, false)

	fcvtl   = instruction{"fcvtl v%[1]d.4s, v%[2]d.4h", 0x0e217800}
	fcvtl2  = instruction{"fcvtl2 v%[1]d.4s, v%[2]d.8h", 0x4e217800}
	fcvtn   = instruction{"fcvtn v%[1]d.4h, v%[2]d.4s", 0x0e216800}
	fcvtn2  = instruction{"fcvtn2 v%[1]d.8h, v%[2]d.4s", 0x4e216800}
	uxtl8   = instruction{"uxtl v%[1]d.8h, v%[2]d.8b", 0x2f08a400}
	uxtl16  = instruction{"uxtl v%[1]d.4s, v%[2]d.4h", 0x2f10a400}
	sxtl8   = instruction{"sxtl v%[1]d.8h, v%[2]d.8b", 0x0f08a400}
	sxtl28  = instruction{"sxtl2 v%[1]d.8h, v%[2]d.16b", 0x4f08a400}
	sxtl16  = instruction{"sxtl v%[1]d.4s, v%[2]d.4h", 0x0f10a400}
	sxtl216 = instruction{"sxtl2 v%[1]d.4s, v%[2]d.8h", 0x4f10a400}

	tbl   = instruction{"tbl v%[1]d.16b, {v%[2]d.16b}, v%[3]d.16b", 0x4e000000}
	rev64 = unary("rev64", 32, 0x4ea00800)
	// ext8, of one vector given twice, swaps its halves.
	ext8     = instruction{"ext v%[1]d.16b, v%[2]d.16b, v%[3]d.16b, #8", 0x6e004000}
	dupFirst = instruction{"dup v%[1]d.4s, v%[2]d.s[0]", 0x4e040400}
	insFirst = instruction{"mov v%[1]d.s[0], v%[2]d.s[0]", 0x6e040400}
	movi0    = instruction{"movi v%[1]d.2d, #0", 0x6f00e400}

	// The operands of these, after the first, are general registers.
	dupWord        = instruction{"dup v%[1]d.4s, w%[2]d", 0x4e040c00}
	ldrIndexed     = instruction{"ldr d%[1]d, [x%[2]d, x%[3]d, lsl #3]", 0xfc607800}
	ldrIndexedWord = instruction{"ldr s%[1]d, [x%[2]d, x%[3]d, lsl #2]", 0xbc607800}
)

// umovWord moves a lane to a general register.
func umovWord(lane int) instruction {
	return instruction{fmt.Sprintf("mov w%%[1]d, v%%[2]d.s[%d]", lane), 0x0e043c00 | uint32(lane)<<19}
}

func (a *neon) word(code uint32, syntax string) { a.line("WORD $0x%08x // %s", code, syntax) }

// encode emits one instruction. Its registers go to the fields Rd, Rn and Rm.
func (a *neon) encode(in instruction, registers ...int) {
	numbers := make([]any, len(registers))
	for i, r := range registers {
		in.code |= uint32(r) << []int{0, 5, 16}[i]
		numbers[i] = r
	}
	a.word(in.code, fmt.Sprintf(in.syntax, numbers...))
}

// do emits an instruction for each register of dst. A source has as many registers, or one for them all.
func (a *neon) do(in instruction, dst vectors, sources ...vectors) {
	for i, d := range dst {
		registers := []int{d}
		for _, source := range sources {
			if len(source) != 1 && len(source) != len(dst) {
				panic(fmt.Sprintf("%s: %d registers for %d", in.syntax, len(source), len(dst)))
			}
			registers = append(registers, source[i%len(source)])
		}
		a.encode(in, registers...)
	}
}

// access loads or stores the first 2, 4, 8 or 16 bytes of a register.
func (a *neon) access(load bool, size, v int, m place) {
	scale := bits.TrailingZeros(uint(size))
	name, code := "st", 0x3c000000|uint32(scale&3<<30|scale>>2<<23|int(m.base)<<5|v)
	if load {
		name, code = "ld", code|1<<22
	}
	switch {
	case m.offset >= 0 && m.offset%size == 0 && m.offset/size < 1<<12:
		name, code = name+"r", code|1<<24|uint32(m.offset/size)<<10
	case m.offset >= -256 && m.offset < 256:
		name, code = name+"ur", code|uint32(m.offset&0x1ff)<<12
	default:
		panic(fmt.Sprintf("no access of %d bytes reaches offset %d", size, m.offset))
	}
	a.word(code, fmt.Sprintf("%s %c%d, [x%d, #%d]", name, "bhsdq"[scale], v, m.base, m.offset))
}

// transfer loads or stores vectors that lie in a row, in pairs where the offset allows.
func (a *neon) transfer(load bool, v vectors, m place) {
	for len(v) > 0 {
		if len(v) == 1 || m.offset%vectorBytes != 0 || m.offset < -1024 || m.offset >= 1024 {
			a.access(load, vectorBytes, v[0], m)
			v, m = v[1:], m.plus(vectorBytes)
			continue
		}
		name, code := "stp", 0xad000000|uint32(m.offset/vectorBytes&0x7f<<15|v[1]<<10|int(m.base)<<5|v[0])
		if load {
			name, code = "ldp", code|1<<22
		}
		a.word(code, fmt.Sprintf("%s q%d, q%d, [x%d, #%d]", name, v[0], v[1], m.base, m.offset))
		v, m = v[2:], m.plus(2*vectorBytes)
	}
}

func (a *neon) load(v vectors, m place)  { a.transfer(true, v, m) }
func (a *neon) store(v vectors, m place) { a.transfer(false, v, m) }

// loadLow loads size bytes into each register, and clears the rest of it.
func (a *neon) loadLow(size int, v vectors, m place) {
	for i, r := range v {
		a.access(true, size, r, m.plus(i*size))
	}
}

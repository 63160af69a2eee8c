package main

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

type (
	op       = operand.Op
	memory   = operand.Mem
	register = reg.Register
)

// tier is an instruction set.
type tier struct {
	name string
	// lanes is the number of floats in a vector, and registers the number of vectors.
	lanes, registers int
	size             reg.Spec
	// vnni says that one instruction multiplies bytes and adds them to 32-bit sums.
	vnni bool
}

var (
	avx2    = tier{"AVX2", 8, 16, reg.S256, false}
	avxVNNI = tier{"AVXVNNI", 8, 16, reg.S256, true}
	avx512  = tier{"AVX512", 16, 32, reg.S512, true}
)

// bytes is the size of a vector.
func (t tier) bytes() int { return 4 * t.lanes }

// routine is a generated function, as Go must declare it.
type routine struct{ name, tier, symbol, signature string }

// asm writes one tier's file. It hands out physical vector registers itself: avo
// would give AVX2 code registers above 15, which only AVX-512 can encode.
type asm struct {
	*build.Context
	tier
	routines  []routine
	constants map[string]memory

	// Of the current function:
	free   []reg.VecPhysical
	pinned map[uint32]reg.VecPhysical
	labels int
}

var (
	panelNames = regexp.MustCompile(`panel\.\w+`)
	sizes      = strings.NewReplacer("panel.Rows", fmt.Sprint(panel.Rows), "panel.Streams", fmt.Sprint(panel.Streams))
)

// frameOf lays out a signature's parameters and results, which lie alike on amd64 and arm64. go vet checks the outcome.
func frameOf(signature string) *gotypes.Signature {
	// Only pointers and slices name the panel package, so any element type will do here.
	frame, err := gotypes.ParseSignature("func" + panelNames.ReplaceAllString(sizes.Replace(signature), "byte"))
	if err != nil {
		panic(err)
	}
	return frame
}

// function emits a routine. Its name is the one that the kernel package asks for.
func (a *asm) function(name, signature string, body func()) {
	symbol := strings.ReplaceAll(name, "_", "") + a.name
	a.routines = append(a.routines, routine{name, a.name, symbol, signature})
	a.Function(symbol)
	a.Attributes(attr.NOSPLIT)
	a.Signature(frameOf(signature))
	a.free, a.pinned, a.labels = nil, map[uint32]reg.VecPhysical{}, 0
	for i := range a.registers {
		a.free = append(a.free, reg.Vector.Lookup(reg.Index(i), a.size).(reg.VecPhysical))
	}
	body()
	a.VZEROUPPER()
	a.RET()
}

// take allocates a vector register, lowest first, so that early ones suit VEX-only instructions.
func (a *asm) take() reg.VecPhysical {
	if len(a.free) == 0 {
		panic("out of vector registers in " + a.routines[len(a.routines)-1].symbol)
	}
	r := a.free[0]
	a.free = a.free[1:]
	return r
}

func (a *asm) takeN(n int) []reg.VecPhysical {
	regs := make([]reg.VecPhysical, n)
	for i := range regs {
		regs[i] = a.take()
	}
	return regs
}

func (a *asm) release(regs ...reg.VecPhysical) {
	a.free = append(a.free, regs...)
	slices.SortFunc(a.free, func(x, y reg.VecPhysical) int { return int(x.PhysicalIndex()) - int(y.PhysicalIndex()) })
}

// table is read-only words in memory.
func (a *asm) table(words ...uint32) memory {
	key := fmt.Sprint(words)
	if _, ok := a.constants[key]; !ok {
		a.constants[key] = a.StaticGlobal(fmt.Sprintf("constant%d", len(a.constants)))
		a.DataAttributes(attr.RODATA | attr.NOPTR)
		for i := 0; i < len(words); i += 2 {
			a.AddDatum(4*i, operand.U64(uint64(words[i])|uint64(words[i+1])<<32))
		}
	}
	return a.constants[key]
}

// floats is read-only numbers in memory.
func (a *asm) floats(values ...float32) memory { return a.table(floatBits(values...)...) }

// splat is a word in every lane: a register if it was pinned, else memory.
func (a *asm) splat(word uint32) op {
	if r, ok := a.pinned[word]; ok {
		return r
	}
	return a.table(slices.Repeat([]uint32{word}, a.lanes)...)
}

func (a *asm) splatFloat(x float32) op { return a.splat(math.Float32bits(x)) }

// pin keeps a splat in a register for the rest of the function, or until unpin.
func (a *asm) pin(word uint32) reg.VecPhysical {
	if _, ok := a.pinned[word]; !ok {
		r := a.take()
		a.VMOVUPS(a.splat(word), r)
		a.pinned[word] = r
	}
	return a.pinned[word]
}

func (a *asm) unpin(word uint32) {
	a.release(a.pinned[word])
	delete(a.pinned, word)
}

func (a *asm) pinFloat(x float32) reg.VecPhysical { return a.pin(math.Float32bits(x)) }

// The float forms of the bitwise instructions have one name in both tiers, and
// today's processors charge nothing for mixing them with integer ones.
func (a *asm) zero(r reg.VecPhysical) { a.VXORPS(r, r, r) }

// pointer loads a slice's base, and length its length.
func (a *asm) pointer(param string) register { return a.Load(a.Param(param).Base(), a.GP64()) }
func (a *asm) length(param string) register  { return a.Load(a.Param(param).Len(), a.GP64()) }

// integer loads an int or a pointer.
func (a *asm) integer(param string) register { return a.Load(a.Param(param), a.GP64()) }

// address is where a scalar parameter or result lies.
func address(c gotypes.Component) memory {
	p, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return p.Addr
}

// broadcast loads a float parameter into every lane.
func (a *asm) broadcast(param string) reg.VecPhysical {
	r := a.take()
	a.VBROADCASTSS(address(a.Param(param)), r)
	return r
}

func (a *asm) copyOf(r register) register {
	c := a.GP64()
	a.MOVQ(r, c)
	return c
}

func (a *asm) advance(r register, bytes int) { a.ADDQ(imm(bytes), r) }

func (a *asm) label() string {
	a.labels++
	return fmt.Sprintf("l%d", a.labels)
}

// while repeats body as long as count is step or more, and takes step off each time.
func (a *asm) while(count register, step int, body func()) {
	top, end := a.label(), a.label()
	a.CMPQ(count, imm(step))
	a.JL(operand.LabelRef(end))
	a.Label(top)
	body()
	a.SUBQ(imm(step), count)
	a.CMPQ(count, imm(step))
	a.JGE(operand.LabelRef(top))
	a.Label(end)
}

// upTo runs body for index = 0, step, ... below limit, which is above 0.
func (a *asm) upTo(limit op, step int, body func(index register)) {
	index, top := a.GP64(), a.label()
	a.XORQ(index, index)
	a.Label(top)
	body(index)
	a.advance(index, step)
	a.CMPQ(index, limit)
	a.JL(operand.LabelRef(top))
}

// eachStride runs body for every stride floats of count, which is above 0, and moves the pointers along.
func (a *asm) eachStride(count, stride register, body func(), pointers ...register) {
	top := a.label()
	a.Label(top)
	body()
	for _, pointer := range pointers {
		a.LEAQ(indexed(pointer, stride, 4, 0), pointer)
	}
	a.SUBQ(stride, count)
	a.JG(operand.LabelRef(top))
}

func imm(n int) op {
	if n >= 0 && n < 128 {
		return operand.U8(n)
	}
	return operand.I32(n)
}

func imm8(n int) op { return operand.U8(n) }

func at(base register, offset int) memory { return memory{Base: base, Disp: offset} }

func indexed(base, index register, scale, offset int) memory {
	return memory{Base: base, Index: index, Scale: uint8(scale), Disp: offset}
}

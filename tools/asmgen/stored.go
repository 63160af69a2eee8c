package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// stored emits the product of one token with rows as the file has them. It takes eight
// rows from end to end, and transposes each block while it multiplies the one before, so
// that the wait for memory is spread over all the arithmetic. The two blocks take turns
// in the scratch panel's first eight slots and its second eight.
type stored struct {
	*asm
	packer  *packer
	decoder *decoder
	lone    *lone
	// ahead is the next byte to prefetch.
	ahead register
	// fields are those that integers needs transposed, and then their end.
	fields   []int
	integers partFunc
}

func emitStored(a *asm, f *panel.Format) {
	a.function("stored"+f.Name, storedSignature, func() {
		s := stored{asm: a, decoder: newDecoder(a, f, a.pointer("scratch")), ahead: a.length("rows")}
		s.lone = newLone(s.decoder)
		p := &packer{asm: a, dst: s.decoder.block, stride: a.length("rows"), triple: a.GP64(), upper: a.pointer("rows"), lower: a.GP64(), first: a.GP64()}
		s.packer, s.decoder.row = p, p.first
		s.choose(f)
		a.SHRQ(imm8(5), p.stride)
		a.LEAQ(indexed(p.stride, p.stride, 2, 0), p.triple)
		a.XORQ(p.first, p.first)
		// Prefetches run half a panel ahead, so midway they leave for the next.
		a.SHRQ(imm8(1), s.ahead)
		a.ADDQ(p.upper, s.ahead)
		sum := a.take()
		s.lone.decoders, s.lone.sums = []*decoder{s.decoder}, []reg.VecPhysical{sum}
		a.upTo(imm(wordRun), a.bytes(), func(offset register) {
			onward := a.label()
			a.CMPQ(offset, imm(wordRun/2))
			a.JNE(operand.LabelRef(onward))
			a.Load(a.Param("ahead").Base(), s.ahead)
			a.Label(onward)
			a.LEAQ(indexed(p.upper, p.stride, 4, 0), p.lower)
			s.eightRows(sum)
			a.VMOVUPS(sum, indexed(a.integer("sums"), offset, 1, 0))
			a.LEAQ(indexed(p.lower, p.triple, 1, -f.BlockBytes), p.upper)
		})
	})
}

// choose sets how the integer sums are made, and loads what that needs.
func (s *stored) choose(f *panel.Format) {
	s.fields, s.integers = f.Layout().Fields(), s.lone.decoded
	integer := f.Runs[0].Scales[0].Integer
	if integer != nil && !hasGrid(f) { // loads are what it waits for
		s.pin(integer[0].Mask())
	}
	if offset, ok := nibblesOf(s.lone.dots, f); ok {
		s.fields, s.integers = s.fields[:slices.Index(s.fields, offset)+1], s.nibbleSums
	}
}

// eightRows loops once more than there are blocks: the first pass only transposes, and the last only multiplies.
func (s stored) eightRows(sum reg.VecPhysical) {
	f, p := s.decoder.format, s.packer
	x, left := s.pointer("x"), s.length("x")
	transpose, multiply, next := s.label(), s.label(), s.label()
	s.zero(sum)
	s.Label(transpose)
	p.fields(s.fields, f.BlockBytes)
	p.rearrange(movesOf(f.Layout()))

	s.Label(multiply)
	s.XORQ(imm(s.lanes), p.first)
	s.CMPQ(left, address(s.Param("x").Len()))
	s.JE(operand.LabelRef(next))
	halves, lines := s.decoder.halves(), (s.lanes*f.BlockBytes+cacheLine-1)/cacheLine
	for r := range f.Runs {
		s.prefetch(r*lines/len(f.Runs), (r+1)*lines/len(f.Runs))
		s.lone.run(s.integers, &f.Runs[r], at(x, r*blockSize), []map[int]reg.VecPhysical{halves})
	}
	s.advance(s.ahead, s.lanes*f.BlockBytes)
	s.advance(x, len(f.Runs)*blockSize)

	s.Label(next)
	s.advance(p.upper, f.BlockBytes)
	s.advance(p.lower, f.BlockBytes)
	s.SUBQ(imm(len(f.Runs)), left)
	s.JG(operand.LabelRef(transpose))
	s.JE(operand.LabelRef(multiply))
}

// prefetch brings some lines to the first-level cache, or with the parameter far only to the second.
func (s stored) prefetch(first, end int) {
	far, done := s.label(), s.label()
	s.CMPB(address(s.Param("far")), imm8(0))
	s.JNE(operand.LabelRef(far))
	for line := first; line < end; line++ {
		s.PREFETCHT0(at(s.ahead, line*cacheLine))
	}
	s.JMP(operand.LabelRef(done))
	s.Label(far)
	for line := first; line < end; line++ {
		s.PREFETCHT1(at(s.ahead, line*cacheLine))
	}
	s.Label(done)
}

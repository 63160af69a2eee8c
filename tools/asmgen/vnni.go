package main

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// emitAVXVNNI emits the routines that multiply bytes. The tier takes all others from AVX2.
func emitAVXVNNI(a *asm) {
	for _, t := range dtype.All() {
		if t.Quantized() && !hasGrid(panel.Of(t)) {
			emitVector(a, panel.Of(t))
		}
	}
	for _, t := range directTypes {
		emitDirect(a, panel.Of(t))
	}
	for _, name := range panel.CacheNames()[1:] {
		if f := panel.CacheOf(name).Format; f.Centroids != nil {
			emitVector(a, f)
		}
	}
	for _, class := range classes() {
		emitMultiply(a, class)
	}
}

// dot adds to each word of sum the products of its four unsigned codes and signed activations.
func (a *asm) dot(activations, codes, sum reg.VecPhysical) {
	if a.tier == avx512 {
		a.VPDPBUSD(activations, codes, sum)
		return
	}
	operands := []op{activations, codes, sum}
	a.Instruction(&ir.Instruction{Opcode: "VEXDPBUSD", Operands: operands, Inputs: operands, Outputs: []op{sum}, ISA: []string{"AVXVNNI"}})
}

var vexDot = regexp.MustCompile(`VEXDPBUSD +Y(\d+), Y(\d+), Y(\d+)`)

// encodeVEX writes each dot as bytes, with LLVM's syntax beside them. Go's assembler knows only the EVEX form, which needs AVX-512.
func encodeVEX(text []byte) []byte {
	return vexDot.ReplaceAllFunc(text, func(line []byte) []byte {
		var r [3]int
		for i, number := range vexDot.FindSubmatch(line)[1:] {
			r[i], _ = strconv.Atoi(string(number)) // they are digits
		}
		// The prefix has the registers' high bits and all of the second source, inverted. The rest says 256 bits, 66 0F38.
		const escape, opcode = 0xc4, 0x50
		high, second := ^r[2]&8<<4|0x40|^r[0]&8<<2|0x02, ^r[1]&15<<3|0x05
		return fmt.Appendf(nil, "LONG $0x%02x%02x%02x%02x; BYTE $0x%02x // {vex} vpdpbusd %%ymm%d, %%ymm%d, %%ymm%d",
			opcode, second, high, escape, 0xc0|r[2]&7<<3|r[0]&7, r[0], r[1], r[2])
	})
}

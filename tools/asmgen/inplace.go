package main

import (
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// Some codes are faster to multiply where they lie, two rows to a vector, with the products
// transposed as they are added up. These partFuncs read the block before the packer's.

// nibblesOf reports whether each run is one scale over small codes, and each half of it
// the low or the high nibbles of a window. It gives the offset of the first, which only codes follow.
func nibblesOf(d dots, f *panel.Format) (offset int, ok bool) {
	if d.class.Parts > 1 || d.chain() < 4 || hasGrid(f) {
		return 0, false
	}
	for _, run := range f.Runs {
		for g, parts := range run.Codes {
			first := run.Codes[g/4*4]
			if len(first) != 1 || !slices.Equal(parts, []panel.Bits{{Field: first[0].Field + g%4*4, Size: 4, Shift: first[0].Shift, Width: 4}}) {
				return 0, false
			}
		}
	}
	offset = f.Runs[0].Codes[0][0].Field
	return offset, offset+len(f.Runs)*window == f.BlockBytes
}

// nibbleSums is for the formats that nibblesOf accepts.
func (s stored) nibbleSums(run *panel.RunFormat, x memory, _ int, sums []reg.VecPhysical) {
	dst, low, high, back := sums[0], run.Codes[0][0], run.Codes[panel.Groups/2][0], s.decoder.format.BlockBytes
	activations, rows, t := s.halvesOf(x), s.takeN(4), s.take()
	defer s.release(slices.Concat(activations, rows, []reg.VecPhysical{t})...)
	for row, r := range rows {
		s.packer.pair(row, low.Field-back, r)
		from := r
		if high.Field != low.Field {
			s.packer.pair(row, high.Field-back, t)
			from = t
		}
		if high.Shift > 0 {
			s.VPSRLD(imm8(high.Shift), from, t)
		}
		if low.Shift > 0 {
			s.VPSRLD(imm8(low.Shift), r, r)
		}
		for half, codes := range []reg.VecPhysical{r, t} {
			s.VANDPS(s.splat(0x0f*everyByte), codes, codes)
			if s.decoder.codes != nil {
				s.VPSHUFB(codes, s.decoder.codes, codes)
			}
			s.VPMADDUBSW(activations[half], codes, codes)
		}
		s.VPADDW(t, r, r)
	}
	s.fold(rows[0], rows[1], t, s.VPADDW)
	s.fold(rows[2], rows[3], t, s.VPADDW)
	s.VPUNPCKHQDQ(rows[2], rows[0], t)
	s.VPUNPCKLQDQ(rows[2], rows[0], dst)
	if s.lone.chain() == panel.Groups {
		s.VPADDW(t, dst, dst)
		s.VPMADDWD(s.splat(ones), dst, dst)
		return
	}
	s.VPMADDWD(s.splat(ones), t, t)
	s.VPMADDWD(s.splat(ones), dst, dst)
	s.VPADDD(t, dst, dst)
}

// halvesOf loads each half of a block's codes into both halves of a vector.
func (s stored) halvesOf(x memory) []reg.VecPhysical {
	halves := s.takeN(2)
	for i, r := range halves {
		s.VBROADCASTI128(x.Offset(i*panel.Run/2), r)
	}
	return halves
}

// fold halves the partial sums of the rows in a and in b, and leaves them in a, taking turns.
func (s stored) fold(a, b, scratch reg.VecPhysical, add func(...op)) {
	s.VPUNPCKHDQ(b, a, scratch)
	s.VPUNPCKLDQ(b, a, a)
	add(scratch, a, a)
}

package panel

import (
	"encoding/binary"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// describers set a format's traits and describe its run r. The numbers are byte
// offsets in ggml's blocks.
var describers = map[dtype.Type]func(f *Format, r int) RunFormat{
	dtype.Q40: func(f *Format, _ int) RunFormat {
		f.shorts, f.Zero = []int{0}, 8
		return RunFormat{Codes: f.nibbles(2), Scales: halves(1, 0)}
	},
	dtype.Q41: func(f *Format, _ int) RunFormat {
		f.shorts = []int{0, 2}
		return RunFormat{Codes: f.nibbles(4), Scales: halves(1, 0), Mins: halves(1, 2)}
	},
	dtype.Q50: func(f *Format, _ int) RunFormat {
		f.shorts, f.Zero = []int{0}, 16
		return RunFormat{Codes: f.fifthBits(2), Scales: halves(1, 0)}
	},
	dtype.Q51: func(f *Format, _ int) RunFormat {
		f.shorts = []int{0, 2}
		return RunFormat{Codes: f.fifthBits(4), Scales: halves(1, 0), Mins: halves(1, 2)}
	},
	dtype.Q80: func(f *Format, _ int) RunFormat {
		f.shorts, f.Zero, f.Signed = []int{0}, 128, true
		return RunFormat{Codes: f.planes(plane{2, 0, 8}), Scales: halves(1, 0)}
	},
	dtype.IQ4NL: func(f *Format, _ int) RunFormat {
		f.shorts, f.Zero, f.Levels = []int{0}, 128, listed(quant.IQ4Levels())
		return RunFormat{Codes: f.nibbles(2), Scales: halves(1, 0)}
	},
	dtype.IQ4XS: func(f *Format, r int) RunFormat {
		f.shorts, f.Zero, f.Levels = []int{0, 2}, 128, listed(quant.IQ4Levels())
		scale := []Bits{f.bits(4+r/2, r%2*4, 4, 0), f.bits(2+r/4, r%4*2, 2, 4)}
		return RunFormat{Codes: f.nibbles(8 + 16*r), Scales: []Factor{{Times: 1, Integer: scale, Bias: 32}}}
	},
	dtype.MXFP4: func(f *Format, _ int) RunFormat {
		f.bytes, f.Zero, f.Levels = []int{0}, 16, listed(quant.MXFP4Levels())
		return RunFormat{Codes: f.nibbles(1), Scales: []Factor{{Exponent: true, Times: 1}}}
	},
	dtype.NVFP4: func(f *Format, r int) (run RunFormat) {
		f.Zero, f.Levels = 16, listed(quant.MXFP4Levels())
		for g := range run.Codes {
			run.Codes[g] = []Bits{f.bits(4+16*r+g/4*8+g%2*4, g%4/2*4, 4, 0)}
		}
		for _, at := range []int{2 * r, 2*r + 1} {
			run.Scales = append(run.Scales, Factor{Pieces: []Bits{f.bits(at, 0, 8, 0)}, E4M3: true, Times: 1})
		}
		return run
	},
	dtype.IQ1S:   describeIQ1S,
	dtype.IQ1M:   describeIQ1M,
	dtype.IQ2XXS: describeIQ2XXS,
	dtype.IQ2XS:  describeIQ2XS,
	dtype.IQ2S:   describeIQ2S,
	dtype.IQ3XXS: describeIQ3XXS,
	dtype.IQ3S:   describeIQ3S,
	dtype.TQ10:   describeTQ10,
	dtype.TQ20: func(f *Format, r int) RunFormat {
		f.shorts, f.Zero = []int{64}, 1
		return RunFormat{Codes: f.planes(plane{r / 4 * 32, r % 4 * 2, 2}), Scales: halves(1, 64)}
	},
	dtype.Q2K: func(f *Format, r int) RunFormat {
		f.shorts = []int{80, 82}
		run := RunFormat{Codes: f.planes(plane{16 + r/4*32, r % 4 * 2, 2})}
		for _, j := range []int{2 * r, 2*r + 1} {
			run.Scales = append(run.Scales, Factor{Half: 80, Times: 1, Integer: []Bits{f.bits(j, 0, 4, 0)}})
			run.Mins = append(run.Mins, Factor{Half: 82, Times: -1, Integer: []Bits{f.bits(j, 4, 4, 0)}})
		}
		return run
	},
	dtype.Q3K: func(f *Format, r int) RunFormat {
		f.shorts, f.Zero = []int{108}, 4
		run := RunFormat{Codes: f.planes(plane{32 + r/4*32, r % 4 * 2, 2}, plane{0, r, 1})}
		for _, j := range []int{2 * r, 2*r + 1} {
			scale := []Bits{f.bits(96+j%8, j/8*4, 4, 0), f.bits(104+j%4, j/4*2, 2, 4)}
			run.Scales = append(run.Scales, Factor{Half: 108, Times: 1, Integer: scale, Bias: 32})
		}
		return run
	},
	dtype.Q4K: func(f *Format, r int) RunFormat {
		return f.sixBitScales(r, plane{16 + r/2*32, r % 2 * 4, 4})
	},
	dtype.Q5K: func(f *Format, r int) RunFormat {
		return f.sixBitScales(r, plane{48 + r/2*32, r % 2 * 4, 4}, plane{16, r, 1})
	},
	dtype.Q6K: func(f *Format, r int) RunFormat {
		f.shorts, f.Zero = []int{208}, 32
		run := RunFormat{Codes: f.planes(plane{r/4*64 + r%2*32, r % 4 / 2 * 4, 4}, plane{128 + r/4*32, r % 4 * 2, 2})}
		for _, j := range []int{2 * r, 2*r + 1} {
			run.Scales = append(run.Scales, Factor{Half: 208, Times: 1, Integer: []Bits{f.bits(192+j, 0, 8, 0)}, Signed: true})
		}
		return run
	},
	dtype.TQ41S: func(f *Format, _ int) RunFormat {
		centroids := quant.TQ4Centroids()
		run := f.tq(centroids[:], 1715.0/65536)
		for g := range run.Codes {
			run.Codes[g] = []Bits{f.bits(4+g/2*4, g%2*4, 4, 0)}
		}
		return run
	},
	dtype.TQ31S: func(f *Format, _ int) RunFormat {
		centroids := quant.TQ3Centroids()
		run := f.tq(centroids[:], 1160.0/65536)
		f.rearrange = splitTriples
		for g := range run.Codes {
			run.Codes[g] = []Bits{f.bits(4+g/4*4, g%4*2, 2, 0), f.bits(12, g, 1, 2)}
		}
		return run
	},
}

// halves are factors that are a binary16 field times a constant.
func halves(times float32, offsets ...int) []Factor {
	factors := make([]Factor, len(offsets))
	for i, offset := range offsets {
		factors[i] = Factor{Half: offset, Times: times}
	}
	return factors
}

// plane is some bits of 32 bytes in a row, one byte for each weight of a run.
type plane struct{ at, shift, width int }

// planes stacks the bits of planes, lowest first.
func (f *Format) planes(planes ...plane) (codes [Groups][]Bits) {
	for g := range codes {
		to := 0
		for _, p := range planes {
			codes[g] = append(codes[g], f.bits(p.at+4*g, p.shift, p.width, to))
			to += p.width
		}
	}
	return codes
}

// nibbles are 16 bytes with weight j in byte j's low half, and j+16 in its high half.
func (f *Format) nibbles(at int) (codes [Groups][]Bits) {
	for g := range codes {
		codes[g] = []Bits{f.bits(at+g%4*4, g/4*4, 4, 0)}
	}
	return codes
}

// fifthBits are a word with one bit for each weight, followed by nibbles.
func (f *Format) fifthBits(at int) [Groups][]Bits {
	// Weight 4g+i has bit 4g+i of the word, and needs bit g of byte i.
	f.rearrange = func(stored []byte) (block [maxRearranged]byte) {
		copy(block[:], stored)
		word := binary.LittleEndian.Uint32(stored[at:])
		for i := range 4 {
			x := word >> i & 0x11111111
			x = (x | x>>3) & 0x03030303
			x = (x | x>>6) & 0x000f000f
			block[at+i] = byte(x | x>>12)
		}
		return block
	}
	codes := f.nibbles(at + 4)
	for g := range codes {
		codes[g] = append(codes[g], f.bits(at, g, 1, 4))
	}
	return codes
}

// sixBitScales is a run of Q4_K or Q5_K, whose eight scales and minimums share twelve bytes.
func (f *Format) sixBitScales(r int, planes ...plane) RunFormat {
	f.shorts = []int{0, 2}
	scale, minimum := []Bits{f.bits(4+r, 0, 6, 0)}, []Bits{f.bits(8+r, 0, 6, 0)}
	if r >= 4 {
		scale = []Bits{f.bits(8+r, 0, 4, 0), f.bits(r, 6, 2, 4)}
		minimum = []Bits{f.bits(8+r, 4, 4, 0), f.bits(4+r, 6, 2, 4)}
	}
	return RunFormat{
		Codes:  f.planes(planes...),
		Scales: []Factor{{Half: 0, Times: 1, Integer: scale}},
		Mins:   []Factor{{Half: 2, Times: -1, Integer: minimum}},
	}
}

// tq sets up a TQ type, whose integer form rounds its centroids to multiples
// of step. Each type's step is the half that errs least on Gaussian weights: 0.32%
// for TQ4_1S, where stretching the centroids to ±127 errs by 0.57%.
func (f *Format) tq(centroids []float32, step float32) RunFormat {
	f.shorts, f.Zero, f.Centroids, f.Levels = []int{0, 2}, 128, centroids, levelsOf(centroids, step)
	f.rotated = true
	return RunFormat{Scales: halves(step, 0, 2)}
}

// splitTriples turns TQ3_1S's 32 three-bit fields into two words of low bit
// pairs and one of high bits, in the order of Element.
func splitTriples(stored []byte) (block [maxRearranged]byte) {
	var low [2]uint32
	var high uint32
	for g := range Groups {
		triple := stored[4+g/2*3:]
		x := (uint32(triple[0]) | uint32(triple[1])<<8 | uint32(triple[2])<<16) >> (g % 2 * 3)
		x = x&7 | x&(7<<6)<<2 | x&(7<<12)<<4 | x&(7<<18)<<6
		low[g/4] |= x & 0x03030303 << (g % 4 * 2)
		high |= x >> 2 & 0x01010101 << g
	}
	copy(block[:4], stored)
	binary.LittleEndian.PutUint32(block[4:], low[0])
	binary.LittleEndian.PutUint32(block[8:], low[1])
	binary.LittleEndian.PutUint32(block[12:], high)
	return block
}

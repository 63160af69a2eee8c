package lowbit

import (
	"encoding/binary"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// iqTypes are all that points.h decodes. The numbers are byte offsets in ggml's blocks, which package quant describes.
var iqTypes = map[dtype.Type]points{
	dtype.IQ1S: {scales: 1, scaleBits: 3, divisor: 8, shifts: 1, read: func(b []byte, r int) run {
		x := uint32(binary.LittleEndian.Uint16(b[34+2*r:]))
		return run{indices: indicesOf(b[2+4*r:][:4], x, 3), scales: [2]uint32{x >> 12}, down: x >> 15}
	}},
	dtype.IQ1M: {scales: 2, scaleBits: 3, divisor: 8, shifts: 4, half: quant.IQ1MHalf, read: func(b []byte, r int) (out run) {
		for k, low := range b[4*r:][:4] {
			nibble := nibbles(b[32+2*r+k/2])[k%2]
			out.indices[k], out.down = uint32(low)|nibble&7<<8, out.down|nibble>>3<<k
		}
		scales := uint32(binary.LittleEndian.Uint16(b[48+r/2*2:])) >> (r % 2 * 6)
		out.scales = [2]uint32{scales, scales >> 3}
		return out
	}},
	dtype.IQ2XXS: {scales: 1, scaleBits: 4, divisor: 8, evenSigns: true, read: func(b []byte, r int) run {
		return underScale(indicesOf(b[2+8*r:][:4], 0, 0), b[6+8*r:])
	}},
	dtype.IQ2XS: {scales: 2, scaleBits: 4, divisor: 8, evenSigns: true, read: func(b []byte, r int) run {
		out := run{scales: nibbles(b[66+r])}
		for k := range 4 {
			x := uint32(binary.LittleEndian.Uint16(b[2+8*r+2*k:]))
			out.indices[k], out.signs = x&511, out.signs|uint32(quant.EvenSigns(x>>9))<<(8*k)
		}
		return out
	}},
	dtype.IQ2S: {scales: 2, scaleBits: 4, divisor: 8, read: func(b []byte, r int) run {
		return run{indices: indicesOf(b[2+4*r:][:4], uint32(b[66+r]), 2), signs: binary.LittleEndian.Uint32(b[34+4*r:]), scales: nibbles(b[74+r])}
	}},
	dtype.IQ3XXS: {scales: 1, scaleBits: 4, divisor: 4, evenSigns: true, read: func(b []byte, r int) run {
		return underScale(indicesOf(b[2+8*r:][:8], 0, 0), b[66+4*r:])
	}},
	dtype.IQ3S: {scales: 1, scaleBits: 4, divisor: 1, read: func(b []byte, r int) run {
		return run{
			indices: indicesOf(b[2+8*r:][:8], uint32(b[66+r]), 1), signs: binary.LittleEndian.Uint32(b[74+4*r:]),
			scales: [2]uint32{nibbles(b[106+r/2])[r%2]},
		}
	}},
}

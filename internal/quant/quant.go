// Package quant converts between float32 values and the encodings of dtype.
//
// The results are the same bits on every processor. Go may fuse a product with a
// sum, which rounds once instead of twice, so each such product is wrapped in a
// float32 conversion that forbids it.
package quant

import (
	"fmt"

	"github.com/jacquard/jacquard/core/dtype"
)

// Decode fills dst from the start of src. The length of dst is a multiple of
// t.BlockValues().
func Decode(t dtype.Type, dst []float32, src []byte) {
	src = src[:encodedSize(t, len(dst), len(src))]
	switch t {
	case dtype.F32:
		decodeF32(dst, src)
	case dtype.F16:
		decodeF16(dst, src)
	case dtype.BF16:
		decodeBF16(dst, src)
	case dtype.I32, dtype.I64:
		decodeIntegers(dst, src, t.BlockBytes())
	default:
		values, bytes := t.BlockValues(), t.BlockBytes()
		for ; len(dst) > 0; dst, src = dst[values:], src[bytes:] {
			decodeBlock(t, dst, src)
		}
	}
}

// decodeBlock uses a switch rather than a table of functions, through which the
// caller's buffers would escape to the heap.
func decodeBlock(t dtype.Type, dst []float32, src []byte) {
	switch t {
	case dtype.Q40:
		decodeQ40((*[32]float32)(dst), (*[18]byte)(src))
	case dtype.Q41:
		decodeQ41((*[32]float32)(dst), (*[20]byte)(src))
	case dtype.Q50:
		decodeQ50((*[32]float32)(dst), (*[22]byte)(src))
	case dtype.Q51:
		decodeQ51((*[32]float32)(dst), (*[24]byte)(src))
	case dtype.Q80:
		decodeQ80((*[32]float32)(dst), (*[34]byte)(src))
	case dtype.Q2K:
		decodeQ2K((*[256]float32)(dst), (*[84]byte)(src))
	case dtype.Q3K:
		decodeQ3K((*[256]float32)(dst), (*[110]byte)(src))
	case dtype.Q4K:
		decodeQ4K((*[256]float32)(dst), (*[144]byte)(src))
	case dtype.Q5K:
		decodeQ5K((*[256]float32)(dst), (*[176]byte)(src))
	case dtype.Q6K:
		decodeQ6K((*[256]float32)(dst), (*[210]byte)(src))
	case dtype.IQ2XXS:
		decodeIQ2XXS((*[256]float32)(dst), (*[66]byte)(src))
	case dtype.IQ2XS:
		decodeIQ2XS((*[256]float32)(dst), (*[74]byte)(src))
	case dtype.IQ2S:
		decodeIQ2S((*[256]float32)(dst), (*[82]byte)(src))
	case dtype.IQ3XXS:
		decodeIQ3XXS((*[256]float32)(dst), (*[98]byte)(src))
	case dtype.IQ3S:
		decodeIQ3S((*[256]float32)(dst), (*[110]byte)(src))
	case dtype.IQ1S:
		decodeIQ1S((*[256]float32)(dst), (*[50]byte)(src))
	case dtype.IQ1M:
		decodeIQ1M((*[256]float32)(dst), (*[56]byte)(src))
	case dtype.TQ10:
		decodeTQ10((*[256]float32)(dst), (*[54]byte)(src))
	case dtype.TQ20:
		decodeTQ20((*[256]float32)(dst), (*[66]byte)(src))
	case dtype.NVFP4:
		decodeNVFP4((*[64]float32)(dst), (*[36]byte)(src))
	case dtype.MXFP4:
		decodeMXFP4((*[32]float32)(dst), (*[17]byte)(src))
	case dtype.IQ4NL:
		decodeIQ4((*[32]float32)(dst), halfAt(src), (*[16]byte)(src[2:]))
	case dtype.IQ4XS:
		decodeIQ4XS((*[256]float32)(dst), (*[136]byte)(src))
	case dtype.TQ31S:
		tq3.decode((*[32]float32)(dst), src)
	case dtype.TQ41S:
		tq4.decode((*[32]float32)(dst), src)
	default:
		panic("quant: no decoder for " + t.String())
	}
}

// encodedSize returns the bytes that the values take, and checks the caller's sizes.
func encodedSize(t dtype.Type, values, room int) int {
	size := t.Bytes(values)
	if values%t.BlockValues() != 0 || size > room {
		panic(fmt.Sprintf("quant: %d values of %s are not whole blocks within %d bytes", values, t, room))
	}
	return size
}

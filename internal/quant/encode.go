package quant

import (
	"encoding/binary"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/lanes"
)

// CanEncode reports whether Encode writes t.
func CanEncode(t dtype.Type) bool {
	switch t {
	case dtype.F32, dtype.F16, dtype.BF16, dtype.Q40, dtype.Q50, dtype.Q51, dtype.Q80,
		dtype.Q4K, dtype.Q5K, dtype.Q6K, dtype.TQ31S, dtype.TQ41S:
		return true
	default:
		return false
	}
}

// Encode writes src to the start of dst. The length of src is a multiple of
// t.BlockValues(), and for a quantised type its values are finite.
//
// The bytes are those of each format's reference quantiser, except for the K types,
// where the search for scales is this package's own.
func Encode(t dtype.Type, dst []byte, src []float32) { encode(t, dst, src, lanes.Supported()) }

// EncodePortably gives Encode's bytes without assembly.
func EncodePortably(t dtype.Type, dst []byte, src []float32) { encode(t, dst, src, false) }

func encode(t dtype.Type, dst []byte, src []float32, inLanes bool) {
	dst = dst[:encodedSize(t, len(src), len(dst))]
	switch t {
	case dtype.F32:
		encodeF32(dst, src)
	case dtype.F16:
		encodeF16(dst, src)
	case dtype.BF16:
		encodeBF16(dst, src)
	case dtype.Q4K, dtype.Q5K, dtype.Q6K:
		encodeK(t, dst, src, inLanes)
	default:
		if inLanes && (t == dtype.Q80 || t.Rotated()) {
			dst, src = encodeEights(t, dst, src)
		}
		values, bytes := t.BlockValues(), t.BlockBytes()
		for ; len(src) > 0; dst, src = dst[bytes:], src[values:] {
			encodeBlock(t, dst, src)
		}
	}
}

func encodeBlock(t dtype.Type, dst []byte, src []float32) {
	switch t {
	case dtype.Q40:
		encodeQ40((*[18]byte)(dst), (*[32]float32)(src))
	case dtype.Q50:
		encodeQ50((*[22]byte)(dst), (*[32]float32)(src))
	case dtype.Q51:
		encodeQ51((*[24]byte)(dst), (*[32]float32)(src))
	case dtype.Q80:
		encodeQ80((*[34]byte)(dst), (*[32]float32)(src))
	case dtype.TQ31S:
		tq3.encode(dst, (*[32]float32)(src))
	case dtype.TQ41S:
		tq4.encode(dst, (*[32]float32)(src))
	default:
		panic("quant: no encoder for " + t.String())
	}
}

// encodeEights encodes Q8_0 or a TQ type eight blocks at a time, and returns what is left over.
func encodeEights(t dtype.Type, dst []byte, src []float32) ([]byte, []float32) {
	const values = 32 * lanes.Count
	var (
		scales [2]lane
		words  [8][lanes.Count]uint32
		work   [32]lane
	)
	for size := t.BlockBytes(); len(src) >= values; src = src[values:] {
		blocks, halves, wordBytes := (*[values]float32)(src), 2, 4
		switch t {
		case dtype.TQ41S:
			lanes.TQ4(&scales, &words, blocks, &work)
		case dtype.TQ31S:
			lanes.TQ3(&scales, &words, blocks, &work)
			wordBytes = 3
		default:
			lanes.Q80(&scales, &words, blocks, &work)
			halves = 1
		}
		for l := range lanes.Count {
			// Each word is stored with the byte before it, so that one of three bytes stays within the block.
			for at, i := size, (size-2*halves)/wordBytes-1; i >= 0; at, i = at-wordBytes, i-1 {
				binary.LittleEndian.PutUint32(dst[at-4:], words[i][l]<<(32-8*wordBytes))
			}
			for i := range halves {
				putHalf(dst[2*i:], scales[i][l])
			}
			dst = dst[size:]
		}
	}
	return dst, src
}

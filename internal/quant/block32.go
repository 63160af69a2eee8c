package quant

import (
	"encoding/binary"
	"math"
)

// These types hold 32 values: a half scale, for Q4_1 and Q5_1 a half offset, for
// the 5-bit types a word of fifth bits, and the codes. Byte j of 4-bit codes has
// value j in its low nibble and value j+16 in its high one.

func decodeQ80(dst *[32]float32, src *[34]byte) {
	d := halfAt(src[:])
	for j, q := range src[2:] {
		dst[j] = float32(int8(q)) * d
	}
}

func decodeQ40(dst *[32]float32, src *[18]byte) {
	d := halfAt(src[:])
	for j, q := range src[2:] {
		dst[j] = float32(int(q&15)-8) * d
		dst[j+16] = float32(int(q>>4)-8) * d
	}
}

func decodeQ41(dst *[32]float32, src *[20]byte) {
	d, offset := halfAt(src[:]), halfAt(src[2:])
	for j, q := range src[4:] {
		dst[j] = float32(float32(q&15)*d) + offset
		dst[j+16] = float32(float32(q>>4)*d) + offset
	}
}

func decodeQ50(dst *[32]float32, src *[22]byte) {
	d := halfAt(src[:])
	for j, q := range fiveBitCodes((*[20]byte)(src[2:])) {
		dst[j] = float32(int(q)-16) * d
	}
}

func decodeQ51(dst *[32]float32, src *[24]byte) {
	d, offset := halfAt(src[:]), halfAt(src[2:])
	for j, q := range fiveBitCodes((*[20]byte)(src[4:])) {
		dst[j] = float32(float32(q)*d) + offset
	}
}

func fiveBitCodes(src *[20]byte) (codes [32]byte) {
	fifth := binary.LittleEndian.Uint32(src[:])
	for j, q := range src[4:] {
		codes[j] = q&15 | byte(fifth>>j&1)<<4
		codes[j+16] = q>>4 | byte(fifth>>(j+16)&1)<<4
	}
	return codes
}

func encodeQ80(dst *[34]byte, src *[32]float32) {
	d := LargestMagnitude(src[:]) / 127
	putHalf(dst[:], d)
	inverse, _ := invert(d)
	for j, v := range src {
		dst[2+j] = byte(round(float32(v * inverse)))
	}
}

func encodeQ40(dst *[18]byte, src *[32]float32) {
	d := peak(src[:]) / -8
	putHalf(dst[:], d)
	inverse, overflowed := invert(d)
	if overflowed {
		clear(dst[2:]) // as the reference gives on x86; the stored scale is zero anyway
		return
	}
	for j := range 16 {
		low := min(15, int32(float32(src[j]*inverse)+8.5))
		high := min(15, int32(float32(src[j+16]*inverse)+8.5))
		dst[2+j] = byte(low | high<<4)
	}
}

func encodeQ50(dst *[22]byte, src *[32]float32) {
	d := peak(src[:]) / -16
	putHalf(dst[:], d)
	putFiveBitCodes((*[20]byte)(dst[2:]), src, d, 0, 16.5)
}

func encodeQ51(dst *[24]byte, src *[32]float32) {
	lowest, highest := src[0], src[0]
	for _, v := range src {
		if v < lowest {
			lowest = v
		} else if v > highest {
			highest = v
		}
	}
	d := (highest - lowest) / 31
	putHalf(dst[:], d)
	putHalf(dst[2:], lowest)
	putFiveBitCodes((*[20]byte)(dst[4:]), src, d, lowest, 0.5)
}

func putFiveBitCodes(dst *[20]byte, src *[32]float32, d, offset, bias float32) {
	inverse, overflowed := invert(d)
	if overflowed {
		clear(dst[:]) // as for Q4_0
		return
	}
	var fifth uint32
	for j := range 16 {
		low := uint32(min(31, int32(float32((src[j]-offset)*inverse)+bias)))
		high := uint32(min(31, int32(float32((src[j+16]-offset)*inverse)+bias)))
		dst[4+j] = byte(low&15 | high<<4)
		fifth |= (low>>4 | high>>4<<16) << j
	}
	binary.LittleEndian.PutUint32(dst[:], fifth)
}

// invert returns 1/d, or 0 where that is not finite: what an infinity converts to
// as an integer differs between processors.
func invert(d float32) (inverse float32, overflowed bool) {
	inverse = 1 / d
	if math.IsInf(float64(inverse), 0) {
		return 0, d != 0
	}
	return inverse, false
}

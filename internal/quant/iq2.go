package quant

import "encoding/binary"

// iq2Scale is the scale that the low four bits of n stand for.
func iq2Scale(d float32, n uint8) float32 { return d * (0.5 + float32(n&15)) * 0.25 }

// An IQ2_XXS block is a half scale and eight runs. A run is the indices of four
// points, and a word with their signs under a four-bit scale.
func decodeIQ2XXS(dst *[256]float32, src *[66]byte) {
	d := halfAt(src[:])
	for p := range 32 {
		run := src[2+p/4*8:]
		signs := EvenSigns(binary.LittleEndian.Uint32(run[4:]) >> (p % 4 * 7))
		gridIQ2XXS.decode(dst[8*p:], iq2Scale(d, run[7]>>4), int(run[p%4]), signs)
	}
}

// An IQ2_XS block is a half scale, 16 bits for each point with its signs above a
// nine-bit index, and a four-bit scale for each two points.
func decodeIQ2XS(dst *[256]float32, src *[74]byte) {
	d := halfAt(src[:])
	for p := range 32 {
		x := binary.LittleEndian.Uint16(src[2+2*p:])
		gridIQ2XS.decode(dst[8*p:], iq2Scale(d, src[66+p/4]>>(p&2*2)), int(x&511), EvenSigns(uint32(x>>9)))
	}
}

// An IQ2_S block is a half scale, then for each point the low byte of its index, then
// its signs, then two more bits of its index, and a four-bit scale for each two points.
func decodeIQ2S(dst *[256]float32, src *[82]byte) {
	d := halfAt(src[:])
	for p := range 32 {
		point := int(src[2+p]) | int(src[66+p/4]>>(p%4*2)&3)<<8
		gridIQ2S.decode(dst[8*p:], iq2Scale(d, src[74+p/4]>>(p&2*2)), point, src[34+p])
	}
}

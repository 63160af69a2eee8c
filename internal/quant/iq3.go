package quant

import "encoding/binary"

// An IQ3_XXS block is a half scale, the indices of 64 points, and for each run a word
// with signs under a four-bit scale, as in IQ2_XXS.
func decodeIQ3XXS(dst *[256]float32, src *[98]byte) {
	d := halfAt(src[:])
	for p := range 64 {
		word := binary.LittleEndian.Uint32(src[66+p/8*4:])
		signs := EvenSigns(word>>(p%8/2*7)) >> (p % 2 * 4)
		gridIQ3XXS.decode(dst[4*p:], d*(0.5+float32(word>>28))*0.5, int(src[2+p]), signs)
	}
}

// An IQ3_S block is a half scale, the low bytes of 64 indices, their ninth bits,
// a sign for each weight, and a four-bit scale for each run.
func decodeIQ3S(dst *[256]float32, src *[110]byte) {
	d := halfAt(src[:])
	for p := range 64 {
		point := int(src[2+p]) | int(src[66+p/8]>>(p%8)&1)<<8
		scale := src[106+p/16] >> (p / 8 % 2 * 4) & 15
		gridIQ3S.decode(dst[4*p:], d*float32(2*scale+1), point, src[74+p/2]>>(p%2*4))
	}
}

package quant

import "encoding/binary"

// decodeIQ1 writes a point, moved up by an eighth, or down, under the three-bit scale in n.
func decodeIQ1(dst []float32, d float32, n uint16, point int, down bool) {
	scale, shift := d*float32(n&7*2+1), float32(0.125)
	if down {
		shift = -shift
	}
	for j := range 8 {
		dst[j] = scale * (float32(gridIQ1S.Level(point, j)) + shift)
	}
}

// An IQ1_S block is a half scale, the low bytes of 32 indices, and 16 bits for each run:
// three more bits of each index, a three-bit scale, and the direction of the shift.
func decodeIQ1S(dst *[256]float32, src *[50]byte) {
	d := halfAt(src[:])
	for p := range 32 {
		x := binary.LittleEndian.Uint16(src[34+p/4*2:])
		decodeIQ1(dst[8*p:], d, x>>12, int(src[2+p])|int(x>>(p%4*3)&7)<<8, x>>15 != 0)
	}
}

// IQ1MHalf gathers an IQ1_M block's half scale from the tops of its last four 16-bit words.
func IQ1MHalf(block []byte) uint16 {
	x := binary.LittleEndian.Uint64(block[48:])
	return uint16(x>>12&0xf | x>>24&0xf0 | x>>36&0xf00 | x>>48&0xf000)
}

// An IQ1_M block is the low bytes of 32 indices; a nibble for each with three more bits and the
// direction of its shift; and four 16-bit words, each with four three-bit scales, one for two points.
func decodeIQ1M(dst *[256]float32, src *[56]byte) {
	d := FromHalf(IQ1MHalf(src[:]))
	for p := range 32 {
		nibble := src[32+p/2] >> (p % 2 * 4)
		scales := binary.LittleEndian.Uint16(src[48+p/8*2:])
		decodeIQ1(dst[8*p:], d, scales>>(p%8/2*3), int(src[p])|int(nibble&7)<<8, nibble&8 != 0)
	}
}

package quant

// The K types hold 256 values in groups of 16 or 32. Each group has a small
// integer scale, and in some types an offset, under halves for the whole block.

// field locates one group's codes: a field of the same bits in consecutive bytes.
type field struct{ start, shift int }

// twoBits locates group g of 16 in a plane of 2-bit fields. Each 32 bytes hold
// four runs of 32 values, the first in their lowest bits.
func twoBits(g int) field { return field{g/8*32 + g%2*16, g % 8 / 2 * 2} }

// q6Nibbles locates group g of 16 in Q6_K's low bits. Each 64 bytes hold two runs of 64.
func q6Nibbles(g int) field { return field{g/8*64 + g%4*16, g % 8 / 4 * 4} }

// Q2_K: 16 bytes of a scale and an offset each, 64 of codes, two halves.
func decodeQ2K(dst *[256]float32, src *[84]byte) {
	d, dOffset := halfAt(src[80:]), halfAt(src[82:])
	for g, packed := range src[:16] {
		scale, offset := d*float32(packed&15), float32(dOffset*float32(packed>>4))
		at := twoBits(g)
		for j, q := range src[16+at.start:][:16] {
			dst[16*g+j] = float32(scale*float32(q>>at.shift&3)) - offset
		}
	}
}

// Q3_K: 32 bytes of third bits, 64 of low bits, 12 of 6-bit scales, a half.
func decodeQ3K(dst *[256]float32, src *[110]byte) {
	d := halfAt(src[108:])
	for g := range 16 {
		packed := src[96+g%8]>>(g/8*4)&15 | src[104+g%4]>>(g/4*2)&3<<4
		scale := d * float32(int(packed)-32)
		at, third := twoBits(g), src[g%2*16:][:16]
		for j, low := range src[32+at.start:][:16] {
			q := low>>at.shift&3 | third[j]>>(g/2)&1<<2
			dst[16*g+j] = scale * float32(int(q)-4)
		}
	}
}

// Q4_K: two halves, 12 bytes of 6-bit scales and offsets, 128 of codes.
func decodeQ4K(dst *[256]float32, src *[144]byte) {
	var noFifthBits [32]byte
	decodeWithOffsets(dst, (*[16]byte)(src[:]), &noFifthBits, (*[128]byte)(src[16:]))
}

// Q5_K: as Q4_K, with 32 bytes of fifth bits before the codes.
func decodeQ5K(dst *[256]float32, src *[176]byte) {
	decodeWithOffsets(dst, (*[16]byte)(src[:]), (*[32]byte)(src[16:]), (*[128]byte)(src[48:]))
}

func decodeWithOffsets(dst *[256]float32, head *[16]byte, fifth *[32]byte, nibbles *[128]byte) {
	d, dOffset, packed := halfAt(head[:]), halfAt(head[2:]), head[4:]
	for g := range 8 {
		s, o := packed[g]&63, packed[g+4]&63
		if g >= 4 {
			s = packed[g+4]&15 | packed[g-4]>>6<<4
			o = packed[g+4]>>4 | packed[g]>>6<<4
		}
		scale, offset := d*float32(s), float32(dOffset*float32(o))
		for j, low := range nibbles[g/2*32:][:32] {
			q := low>>(g%2*4)&15 | fifth[j]>>g&1<<4
			dst[32*g+j] = float32(scale*float32(q)) - offset
		}
	}
}

// Q6_K: 128 bytes of low bits, 64 of high bits, 16 signed scales, a half.
func decodeQ6K(dst *[256]float32, src *[210]byte) {
	d := halfAt(src[208:])
	for g, s := range src[192:208] {
		scale := d * float32(int8(s))
		lowAt, highAt := q6Nibbles(g), twoBits(g)
		high := src[128+highAt.start:][:16]
		for j, low := range src[lowAt.start:][:16] {
			q := low>>lowAt.shift&15 | high[j]>>highAt.shift&3<<4
			dst[16*g+j] = scale * float32(int(q)-32)
		}
	}
}

package quant

// Trit is digit k of a byte that is read as a fraction in base three.
func Trit(b uint8, k int) uint8 { return uint8(uint16(b*[...]uint8{1, 3, 9, 27, 81}[k]) * 3 >> 8) }

// A TQ1_0 block is stretches of 32, 16 and 4 bytes, and a half scale. A stretch gives its
// bytes' first digits, then their second, and so on: five of them, or four in the last.
func decodeTQ10(dst *[256]float32, src *[54]byte) {
	d, at := halfAt(src[52:]), 0
	for _, stretch := range [...][]byte{src[:32], src[32:48], src[48:52]} {
		for k := 0; k < 5 && at < len(dst); k++ {
			for _, b := range stretch {
				dst[at] = d * float32(int(Trit(b, k))-1)
				at++
			}
		}
	}
}

// A TQ2_0 block is two-bit codes, laid out as in Q2_K, and a half scale.
func decodeTQ20(dst *[256]float32, src *[66]byte) {
	d := halfAt(src[64:])
	for j := range dst {
		dst[j] = d * float32(int(src[j/128*32+j%32]>>(j/32%4*2)&3)-1)
	}
}

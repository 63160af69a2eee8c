package quant

// NVFP4Scale is what NVFP4's levels, which are MXFP4's, are multiplied by: half of an E4M3 float.
// As in ggml, the sign is ignored, and 0x7f, a NaN, is zero.
func NVFP4Scale(b uint8) float32 {
	if b == 0x7f {
		return 0
	}
	// The fields fit a half's, where the exponent's bias is greater by 8.
	return FromHalf(uint16(b&0x7f)<<7) * 128
}

// An NVFP4 block is four scales, and for each, eight bytes with weight j in byte j's low half and j+8 in its high half.
func decodeNVFP4(dst *[64]float32, src *[36]byte) {
	for part, b := range src[:4] {
		d := NVFP4Scale(b)
		for j, q := range src[4+8*part:][:8] {
			dst[16*part+j] = d * float32(mxfp4Levels[q&15])
			dst[16*part+j+8] = d * float32(mxfp4Levels[q>>4])
		}
	}
}

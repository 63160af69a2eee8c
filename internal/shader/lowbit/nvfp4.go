package lowbit

import (
	"encoding/binary"
	"fmt"

	"github.com/jacquard/jacquard/internal/quant"
)

// nvfp4 puts the codes before the scales. It spares nvfp4.h the odd cases: a negative zero among the codes, and a scale's sign or NaN.
func nvfp4() Format {
	macros, levels := map[string]int{}, quant.MXFP4Levels()
	for i, level := range levels[:8] {
		macros[fmt.Sprint("MAGNITUDES", i/4)] |= (int(level) | 0x80) << (i % 4 * 8)
	}
	return Format{Quads: 2, Macros: macros, Arrange: func(dst, stored []byte) {
		for at := 0; at < 32; at += 8 {
			const magnitudes = 0x7777777777777777
			codes := binary.LittleEndian.Uint64(stored[4+at:])
			// Adding seven carries into a sign's place from any magnitude but zero.
			binary.LittleEndian.PutUint64(dst[at:], codes&(codes&magnitudes+magnitudes|magnitudes))
		}
		for i, scale := range stored[:4] {
			if dst[32+i] = scale & 0x7f; quant.NVFP4Scale(scale) == 0 {
				dst[32+i] = 0
			}
		}
	}}
}

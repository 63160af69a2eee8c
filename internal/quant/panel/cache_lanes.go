package panel

import (
	"encoding/binary"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/lanes"
)

// EncodeInLanes gives Encode's bytes, and is quickest with eight blocks at a time. It needs lanes.Supported.
func (c *Cache) EncodeInLanes(dst []byte, x []float32) {
	if c.turbo == 0 {
		quant.Encode(c.weights, dst[:c.Bytes(len(x))], x)
		return
	}
	const values = lanes.Count * quant.TurboValues
	for ; len(x) >= values; dst, x = dst[c.Bytes(values):], x[values:] {
		c.encodeTurbo(dst, (*[values]float32)(x), lanes.Count)
	}
	if len(x) > 0 {
		var padded [values]float32
		c.encodeTurbo(dst, &padded, copy(padded[:], x)/quant.TurboValues)
	}
}

// encodeTurbo writes the first blocks of eight.
func (c *Cache) encodeTurbo(dst []byte, x *[lanes.Count * quant.TurboValues]float32, blocks int) {
	var (
		scales [2][lanes.Count]float32
		words  [16][lanes.Count]uint32
		work   [quant.TurboValues][lanes.Count]float32
	)
	switch c.turbo {
	case quant.Turbo2:
		lanes.Turbo2(&scales, &words, x, &work)
	case quant.Turbo3:
		lanes.Turbo3(&scales, &words, x, &work)
	default:
		lanes.Turbo4(&scales, &words, x, &work)
	}
	size := c.turbo.Bytes()
	for l := range blocks {
		block := dst[l*size:][:size]
		binary.LittleEndian.PutUint16(block, quant.Half(scales[0][l]))
		for i := range words[:size/4] {
			binary.LittleEndian.PutUint32(block[2+4*i:], words[i][l])
		}
	}
}

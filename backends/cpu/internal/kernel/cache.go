package kernel

import (
	"github.com/jacquard/jacquard/internal/quant/lanes"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// EncodeBatch is a number of heads that fills an encoder's lanes.
const EncodeBatch = lanes.Count

// EncodeFunc writes padded heads as the blocks of a quantised cache.
type EncodeFunc = func(dst []byte, x []float32)

// Encode is the routine of a cache type. Its assembly is with the weights' encoders.
func Encode(c *panel.Cache) Routine[EncodeFunc] {
	return Routine[EncodeFunc]{
		Name:     "encode_" + c.Format.Name,
		Portable: c.Encode,
		Fast:     map[Tier]EncodeFunc{AVX2: c.EncodeInLanes, NEON: c.EncodeInLanes},
		Try: func(encode EncodeFunc, t *Trial) {
			x, dst := t.Floats(t.Size*c.BlockValues(), 5), buffer[byte](t, t.Size*c.Format.BlockBytes)
			if t.Extreme {
				clear(x[:c.BlockValues()])
			}
			encode(dst, x)
			for _, b := range dst {
				t.Record(float32(b))
			}
		},
	}
}

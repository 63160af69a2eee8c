package panel

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// Random returns n weights as a file would hold them, with random codes and
// finite scales of either sign. Kernels are checked on them. With extreme, each
// block's codes are all at one end of their range.
func (l *Layout) Random(random *rand.Rand, n int, extreme bool) []byte {
	data := make([]byte, l.Bytes(n))
	if l.Format == nil {
		for at := 0; at < len(data); at += l.Bytes(1) {
			switch x := random.Float32()*2 - 1; l.float {
			case dtype.F16:
				binary.LittleEndian.PutUint16(data[at:], quant.Half(x))
			case dtype.BF16:
				binary.LittleEndian.PutUint16(data[at:], uint16(math.Float32bits(x)>>16))
			default:
				binary.LittleEndian.PutUint32(data[at:], math.Float32bits(x))
			}
		}
		return data
	}
	for i := range data {
		data[i] = byte(random.Uint32())
		if extreme {
			data[i] = []byte{0xff, 0x00, 0x80, 0x7f}[i/l.Format.BlockBytes%4]
		}
	}
	for at := 0; at < len(data); at += l.Format.BlockBytes {
		for _, factors := range [][]Factor{l.Format.Runs[0].Scales, l.Format.Runs[0].Mins} {
			for _, f := range factors {
				switch {
				case !f.Exponent:
					binary.LittleEndian.PutUint16(data[at+f.Half:], quant.Half((random.Float32()-0.5)/16))
				case extreme && random.IntN(2) == 0: // where scales turn subnormal
					data[at+f.Half] = byte(random.IntN(4))
				default:
					data[at+f.Half] = byte(118 + random.IntN(6))
				}
			}
		}
	}
	return data
}

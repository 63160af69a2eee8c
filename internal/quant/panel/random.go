package panel

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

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
	factors := l.Format.storedFactors()
	for block := range slices.Chunk(data, l.Format.BlockBytes) {
		for _, f := range factors {
			switch {
			case f.E4M3 && extreme: // any byte is finite, and one is a NaN that counts as zero
				f.put(block, []uint16{uint16(random.IntN(256)), 0x7f}[random.IntN(4)/3])
			case f.E4M3: // half are subnormal
				f.put(block, uint16(random.IntN(16)))
			case !f.Exponent:
				f.put(block, quant.Half((random.Float32()-0.5)/16))
			case extreme && random.IntN(2) == 0: // where scales turn subnormal
				f.put(block, uint16(random.IntN(4)))
			default:
				f.put(block, uint16(118+random.IntN(6)))
			}
		}
	}
	return data
}

// Double doubles weights, as a file would hold them, some number of times. Scales that then do not fit are rounded.
func (f *Format) Double(data []byte, times int) {
	factors, ratio := f.storedFactors(), float32(math.Ldexp(1, times))
	for block := range slices.Chunk(data, f.BlockBytes) {
		for _, factor := range factors {
			switch x := factor.get(block); {
			case factor.Exponent:
				factor.put(block, x+uint16(times))
			case factor.E4M3:
				want := ratio * quant.NVFP4Scale(uint8(x))
				factor.put(block, uint16(sort.Search(0x7e, func(b int) bool { return quant.NVFP4Scale(uint8(b)) >= want })))
			default:
				factor.put(block, quant.Half(ratio*quant.FromHalf(x)))
			}
		}
	}
}

// storedFactors has a factor for each floating-point number in a block, with Pieces that say where it is.
func (f *Format) storedFactors() (factors []Factor) {
	for _, run := range f.Runs {
		for _, factor := range slices.Concat(run.Scales, run.Mins) {
			if size := f.fieldSize(factor.Half); factor.Pieces == nil {
				factor.Pieces = []Bits{{Field: factor.Half, Size: size, Width: 8 * size}}
			}
			if !slices.ContainsFunc(factors, func(other Factor) bool { return other.Pieces[0] == factor.Pieces[0] }) {
				factors = append(factors, factor)
			}
		}
	}
	return factors
}

// get reads the pieces from a block as a file holds it, a byte at a time.
func (f *Factor) get(block []byte) (x uint16) {
	for _, b := range f.Pieces {
		for bit := 0; bit < b.Width; bit += 8 {
			x |= uint16(block[b.Field+(b.Shift+bit)/8]>>(b.Shift%8)) << (b.To + bit) & uint16(b.Mask())
		}
	}
	return x
}

// put is the reverse of get.
func (f *Factor) put(block []byte, x uint16) {
	for _, b := range f.Pieces {
		for bit := 0; bit < b.Width; bit += 8 {
			at, mask := &block[b.Field+(b.Shift+bit)/8], byte(b.Mask()>>b.To)<<(b.Shift%8)
			*at = *at&^mask | byte(x>>(b.To+bit))<<(b.Shift%8)&mask
		}
	}
}

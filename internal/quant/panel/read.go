package panel

import (
	"encoding/binary"
	"math/bits"

	"github.com/jacquard/jacquard/internal/quant"
)

// Block is one block of activations: a run of values, as Scale times Codes.
type Block struct {
	// Codes lie in -127..127.
	Codes [Run]int8
	Scale float32
	// Sum is that of all the codes, and Sums of each half. They turn a weight's
	// zero point or minimum into one correction for the run.
	Sum  float32
	Sums [2]float32
}

// Tile is one run of a panel, unpacked. Every type unpacks to it without loss.
type Tile struct {
	Codes [Groups][Rows][4]uint8
	// A scale has at most 22 significant bits, which the AVX-512 products rely on.
	Scales, Mins [2][Rows]float32
	// Spare is room for a kernel that wants the codes in a second form, and Wide
	// for one that wants a few tokens' activations as 16-bit integers.
	Spare [Groups][Rows][4]uint8
	Wide  [6][Run]int16
}

// The methods below read one row of a block of a panel.

func (b Bits) field(block []byte, row int) uint32 {
	at := b.Field*Rows + row*b.Size
	if b.Size == 2 {
		return uint32(binary.LittleEndian.Uint16(block[at:]))
	}
	return binary.LittleEndian.Uint32(block[at:])
}

// gather joins the parts of an integer, or with spread 0x01010101, of four.
func gather(parts []Bits, spread uint32, block []byte, row int) (x uint32) {
	for _, b := range parts {
		x |= b.field(block, row) >> b.Shift << b.To & (b.Mask() * spread)
	}
	return x
}

// Stored returns a group's four stored values, before any table.
func (f *Format) Stored(run *RunFormat, block []byte, row, group int) (stored [4]uint8) {
	if run.Octets != nil {
		return run.Octets[group/2].levels(&f.Grid, block, row, group%2*4)
	}
	binary.LittleEndian.PutUint32(stored[:], gather(run.Codes[group], 0x01010101, block, row))
	for i := 0; f.Ternary && i < len(stored); i++ {
		stored[i] = quant.Trit(stored[i], run.Trits[group])
	}
	return stored
}

// levels returns four of the eight, from first on.
func (o *Octet) levels(grid *quant.Grid, block []byte, row, first int) (levels [4]uint8) {
	point, signs, shift := int(gather(o.Indices[first/grid.Width], 1, block, row)), uint8(0), int8(0)
	switch {
	case o.Down.Width > 0:
		shift = 1 - 2*int8(o.Down.field(block, row)>>o.Down.Shift&1)
	case o.Signs.Width == 7:
		signs = quant.EvenSigns(o.Signs.field(block, row) >> o.Signs.Shift)
	default:
		signs = uint8(o.Signs.field(block, row) >> o.Signs.Shift)
	}
	for i := range levels {
		levels[i] = uint8(grid.Level(point, first%grid.Width+i)*(1-2*int8(signs>>(first+i)&1)) + shift)
	}
	return levels
}

// Code turns a stored value into a code.
func (f *Format) Code(stored uint8) uint8 {
	switch {
	case f.Levels != nil:
		return uint8(int(f.Levels[stored]) + f.Zero)
	case f.Signed:
		return stored + uint8(f.Zero)
	}
	return stored
}

// Codes unpacks one group for all the rows, through a codebook if the format has levels.
func (f *Format) Codes(dst *[Rows][4]uint8, run *RunFormat, block []byte, group int, book *Codebook) {
	if run.Octets != nil || f.Ternary {
		for row := range dst {
			for i, stored := range f.Stored(run, block, row, group) {
				dst[row][i] = f.Code(stored)
			}
		}
		return
	}
	var words [Rows]uint32
	for _, b := range run.Codes[group] {
		field, mask := (*[4 * Rows]byte)(block[b.Field*Rows:]), b.Mask()*0x01010101
		for row := range words {
			words[row] |= bits.RotateLeft32(binary.LittleEndian.Uint32(field[4*row:]), b.To-b.Shift) & mask
		}
	}
	for row, w := range &words {
		if f.Levels != nil {
			dst[row] = [4]uint8{book.Codes[w&15], book.Codes[w>>8&15], book.Codes[w>>16&15], book.Codes[w>>24&15]}
			continue
		}
		if f.Signed {
			w ^= 0x80808080
		}
		binary.LittleEndian.PutUint32(dst[row][:], w)
	}
}

// Stored returns the factor's field as a number.
func (f *Factor) Stored(block []byte, row int) float32 {
	switch {
	case f.Exponent:
		return quant.MXFP4Scale(block[f.Half*Rows+row])
	case f.E4M3:
		return quant.NVFP4Scale(uint8(gather(f.Pieces, 1, block, row)))
	case f.Pieces != nil:
		return quant.FromHalf(uint16(gather(f.Pieces, 1, block, row)))
	}
	return quant.FromHalf(binary.LittleEndian.Uint16(block[f.Half*Rows+2*row:]))
}

// Value computes the factor.
func (f *Factor) Value(block []byte, row int) float32 {
	value := f.Stored(block, row) * f.Times
	if f.Integer == nil {
		return value
	}
	n := int(gather(f.Integer, 1, block, row))
	if f.Signed {
		n = int(int8(n))
	}
	return float32(value * float32(n-f.Bias))
}

// Part is the index of the scale that a group falls under.
func (r *RunFormat) Part(group int) int { return group * len(r.Scales) / Groups }

// decodeRun writes one row's weights.
func (f *Format) decodeRun(dst *[Run]float32, run *RunFormat, block []byte, row int) {
	for g := range Groups {
		factor := &run.Scales[run.Part(g)]
		scale := factor.Value(block, row)
		if f.Centroids != nil {
			scale = factor.Stored(block, row)
		}
		for i, stored := range f.Stored(run, block, row, g) {
			at := 4*g + i
			if f.rotated {
				at = Element(at)
			}
			dst[at] = float32(scale * f.Level(stored))
		}
		if run.Mins != nil {
			minimum := run.Mins[run.Part(g)].Value(block, row)
			for i := range 4 {
				dst[4*g+i] += minimum
			}
		}
	}
	if f.rotated {
		quant.Unrotate(dst)
	}
}

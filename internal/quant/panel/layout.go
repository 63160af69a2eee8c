package panel

import (
	"encoding/binary"
	"math"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
)

// Layout packs and reads the panels of one type. A float is a block of one field.
type Layout struct {
	// Format is nil for floats, and float is their type.
	Format *Format
	float  dtype.Type
	// fields lists the offsets of a block's fields, and then its end.
	fields []int
}

// LayoutOf returns the layout of any supported type.
func LayoutOf(t dtype.Type) *Layout {
	if !t.Quantized() {
		return &Layout{float: t}
	}
	return Of(t).Layout()
}

// Layout returns the layout of the format's panels.
func (f *Format) Layout() *Layout {
	l := &Layout{Format: f}
	for at := 0; at <= f.BlockBytes; at += f.fieldSize(at) {
		l.fields = append(l.fields, at)
	}
	return l
}

// BlockValues is the number of weights in a block.
func (l *Layout) BlockValues() int {
	if l.Format == nil {
		return 1
	}
	return Run * len(l.Format.Runs)
}

// Bytes is the size of n weights that make whole blocks.
func (l *Layout) Bytes(n int) int {
	if l.Format == nil {
		return l.float.Bytes(n)
	}
	return l.Format.Bytes(n)
}

// slot is where a row's float lies among the 32 of a column. BF16 pairs row j
// with j+16 in a word, so that a shift and a mask widen them both.
func slot(t dtype.Type, row int) int {
	if t == dtype.BF16 {
		return row%16*2 + row/16
	}
	return row
}

// PackWindow is how many bytes of each row the assembly transposes at once.
const PackWindow = 16

// Fields lists the offsets of the fields of a quantised type's block, and then its end.
func (l *Layout) Fields() []int { return l.fields }

// Pack writes up to 32 rows of cols weights into a zeroed panel.
func (l *Layout) Pack(dst, rows []byte, cols int) {
	rowBytes, blockBytes := l.Bytes(cols), l.Bytes(l.BlockValues())
	// A stretch of the panel at a time, so that its 32 passes stay in the first-level cache.
	stretch := max(1, 256/blockBytes) * blockBytes
	for start := 0; start < rowBytes; start += stretch {
		l.PackStretch(dst[start*Rows:min(start+stretch, rowBytes)*Rows], rows[start:], rowBytes, len(rows)/rowBytes)
	}
}

// PackStretch writes count rows, which lie stride bytes apart, into some columns of a panel.
func (l *Layout) PackStretch(dst, rows []byte, stride, count int) {
	for row := range count {
		from := rows[row*stride:][:len(dst)/Rows]
		if l.Format != nil {
			l.PackRow(dst, from, row)
		} else {
			scatter(dst, from, l.float.BlockBytes(), slot(l.float, row))
		}
	}
}

// scatter writes fields of one size to a row's slot in each run of 32.
func scatter(dst, src []byte, size, slot int) {
	if size == 2 {
		for at := 0; at+2 <= len(src); at += 2 {
			*(*[2]byte)(dst[at*Rows+2*slot:]) = [2]byte(src[at:])
		}
		return
	}
	for at := 0; at+4 <= len(src); at += 4 {
		*(*[4]byte)(dst[at*Rows+4*slot:]) = [4]byte(src[at:])
	}
}

// PackRow writes one row of a quantised type into a panel.
func (l *Layout) PackRow(dst, src []byte, row int) {
	size := l.Format.BlockBytes
	for ; len(src) > 0; dst, src = dst[size*Rows:], src[size:] {
		from := src[:size]
		var moved [maxRearranged]byte
		if l.Format.rearrange != nil {
			moved = l.Format.rearrange(src[:size])
			from = moved[:size]
		}
		at := 0
		for _, next := range l.fields[1:] {
			switch next - at {
			case 4:
				*(*[4]byte)(dst[at*Rows+4*row:]) = [4]byte(from[at:])
			case 2:
				*(*[2]byte)(dst[at*Rows+2*row:]) = [2]byte(from[at:])
			default:
				dst[at*Rows+row] = from[at]
			}
			at = next
		}
	}
}

// Column reads one column of a panel of floats.
func Column(t dtype.Type, dst *[Rows]float32, panel []byte, col int) {
	for row := range dst {
		dst[row] = float(t, panel, col, row)
	}
}

func float(t dtype.Type, panel []byte, col, row int) float32 {
	at := col*Rows + slot(t, row)
	switch t {
	case dtype.F16:
		return quant.FromHalf(binary.LittleEndian.Uint16(panel[2*at:]))
	case dtype.BF16:
		return math.Float32frombits(uint32(binary.LittleEndian.Uint16(panel[2*at:])) << 16)
	default:
		return math.Float32frombits(binary.LittleEndian.Uint32(panel[4*at:]))
	}
}

// Decode writes one row of a panel as floats, just as quant.Decode does from the file.
func (l *Layout) Decode(dst []float32, panel []byte, row int) {
	if l.Format == nil {
		for col := range dst {
			dst[col] = float(l.float, panel, col, row)
		}
		return
	}
	runs := l.Format.Runs
	for r := range len(dst) / Run {
		block := panel[r/len(runs)*l.Format.BlockBytes*Rows:]
		l.Format.decodeRun((*[Run]float32)(dst[r*Run:]), &runs[r%len(runs)], block, row)
	}
}

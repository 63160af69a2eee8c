package shader

import (
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/shader/lowbit"
)

// quadBytes is the most that a thread loads at once.
const quadBytes = 16

// Layout is how a type's weights lie on a device: in panels of 32 rows, of the size of the CPU's. As much of a block
// as makes whole quads is interleaved quad by quad, so that threads with neighbouring rows load neighbouring quads.
// The fields that are left over lie as on the CPU. A float type's row is padded to whole runs, and is all quads.
type Layout struct {
	typ dtype.Type
	// A type has the CPU's fields, or else a format of its own.
	cpu *panel.Layout
	own lowbit.Format
	// A block's quads are its bytes from first up to end.
	first, end int
}

// LayoutOf starts a block's quads where they cut no run of codes in two.
func LayoutOf(t dtype.Type) Layout {
	if own, ok := lowbit.Of(t); ok {
		return Layout{typ: t, own: own, end: own.Quads * quadBytes}
	}
	l := Layout{typ: t, cpu: panel.LayoutOf(t)}
	if !t.Quantized() {
		return l
	}
	l.first = min(l.cpu.Format.Runs[0].Codes[0][0].Field%quadBytes, t.BlockBytes()%quadBytes)
	l.end = l.first + t.BlockBytes()/quadBytes*quadBytes
	return l
}

// PanelBytes is the size of a panel with cols weights in a row. One of MXFP4 ends with each row's greatest exponent.
func (l Layout) PanelBytes(cols int) int {
	bytes := l.typ.Bytes((cols + panel.Run - 1) / panel.Run * panel.Run)
	if l.typ == dtype.MXFP4 {
		bytes++
	}
	return panel.Rows * bytes
}

// Levels returns the format of a type whose kernels take their levels as parameters, or else nil.
func (l Layout) Levels() *panel.Format {
	if l.cpu == nil || l.cpu.Format == nil || l.cpu.Format.Levels == nil {
		return nil
	}
	return l.cpu.Format
}

func (l Layout) inQuad(field int) bool { return field >= l.first && field < l.end }

// within is a field's offset in its quad.
func (l Layout) within(field int) int { return (field - l.first) % quadBytes }

// Pack fills a panel with up to 32 rows of cols weights, and with zeros past them.
func (l Layout) Pack(dst, rows []byte, cols int) {
	rowBytes := l.typ.Bytes(cols)
	count := len(rows) / rowBytes
	if l.cpu == nil {
		l.packOwn(dst, rows, rowBytes)
		return
	}
	if l.typ == dtype.MXFP4 {
		greatestExponents(dst[rowBytes*panel.Rows:], rows, rowBytes)
	}
	if l.typ.Quantized() {
		block := make([]byte, l.typ.BlockBytes()*panel.Rows)
		for at := 0; at < rowBytes; at += l.typ.BlockBytes() {
			l.cpu.PackStretch(block, rows[at:], rowBytes, count)
			l.gatherQuads(dst[at*panel.Rows:], block)
		}
		return
	}
	clear(dst)
	for lane := range count {
		row := rows[lane*rowBytes:][:rowBytes]
		for at := 0; at < rowBytes; at += quadBytes {
			copy(dst[at*panel.Rows+quadBytes*lane:][:quadBytes], row[at:])
		}
	}
}

func (l Layout) packOwn(dst, rows []byte, rowBytes int) {
	clear(dst)
	size := l.typ.BlockBytes()
	arranged := make([]byte, size)
	for start := 0; start < rowBytes; start += size {
		to := dst[start*panel.Rows:]
		for lane := range len(rows) / rowBytes {
			block, at := rows[lane*rowBytes+start:][:size], 0
			if l.own.Arrange != nil {
				l.own.Arrange(arranged, block)
				block = arranged
			}
			for ; at < l.end; at += quadBytes {
				*(*[quadBytes]byte)(to[at*panel.Rows+quadBytes*lane:]) = [quadBytes]byte(block[at:])
			}
			for ; at+4 <= size; at += 4 {
				*(*[4]byte)(to[at*panel.Rows+4*lane:]) = [4]byte(block[at:])
			}
			copy(to[at*panel.Rows+(size-at)*lane:], block[at:])
		}
	}
}

func greatestExponents(dst, rows []byte, rowBytes int) {
	clear(dst)
	for lane := range len(rows) / rowBytes {
		for at := 0; at < rowBytes; at += dtype.MXFP4.BlockBytes() {
			dst[lane] = max(dst[lane], rows[lane*rowBytes+at])
		}
	}
}

// gatherQuads writes one block of a panel, from the CPU's form of it. A quad's fields are words and halves.
func (l Layout) gatherQuads(dst, block []byte) {
	fields := l.cpu.Fields()
	for i, field := range fields[:len(fields)-1] {
		from := block[field*panel.Rows : fields[i+1]*panel.Rows]
		if !l.inQuad(field) {
			copy(dst[field*panel.Rows:], from)
			continue
		}
		to := dst[(field-l.within(field))*panel.Rows+l.within(field):]
		for lane := range panel.Rows {
			if len(from) == 4*panel.Rows {
				*(*[4]byte)(to[quadBytes*lane:]) = [4]byte(from[4*lane:])
			} else {
				*(*[2]byte)(to[quadBytes*lane:]) = [2]byte(from[2*lane:])
			}
		}
	}
}

package cpu

import (
	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// A latent cache holds its rows once, laid out as values. Scoring turns them into panels of keys
// as it goes, which costs little beside the many heads that share each row.

// latentCols is how much of a panel of F16 is made at once. It stays in the first-level cache with as much of the queries.
const latentCols = 4 * panel.Rows

func (c *Compiler) keyPacker() kernel.PackFunc {
	keys := c.caches.keys
	if t, ok := keys.WeightType(); ok {
		return Pick(c, kernel.Pack(t))
	}
	return func(dst, rows []byte, stride int, _ []byte) { keys.PackStretch(dst, rows, stride, panel.Rows) }
}

func (a *segmentMath) packedBytes() int {
	if a.keys.Format == nil {
		return panel.Rows * a.keys.Bytes(latentCols)
	}
	return panel.Rows * a.keys.Bytes(a.cache.keyWidth)
}

// scoreValues is scorePanels for count of a frame's values, from a row on. It gives the bits that keys of their own would.
func (a *segmentMath) scoreValues(t *attentionTask, scores []float32, values []byte, row, count int) {
	rowBytes := a.cache.valueBytes / segment
	for at := 0; at < count; at += panel.Rows {
		if a.keys.Format == nil {
			a.scoreHalves(t, scores[at:], values, row+at)
			continue
		}
		rows := values[(row+at)*rowBytes:]
		a.pack(t.packed, rows, rowBytes, rows[panel.Rows*rowBytes:])
		a.scorePanels(t, scores[at:], t.packed, panel.Rows)
	}
}

// scoreHalves takes one panel's positions. Values of F16 lie in strips of 32 elements, so each square of a strip is transposed.
func (a *segmentMath) scoreHalves(t *attentionTask, scores []float32, values []byte, row int) {
	const stripRow, square = 2 * panel.Rows, 2 * panel.Rows * panel.Rows
	for first := 0; first < a.cache.keyWidth; first += latentCols {
		cols := min(latentCols, a.cache.keyWidth-first)
		for col := 0; col < cols; col += panel.Rows {
			strip := values[2*(first+col)*segment+row*stripRow:]
			a.pack(t.packed[col*stripRow:][:square], strip, stripRow, strip[square:])
		}
		a.halves(scores, scoreStride, t.q[first:], a.stride, t.packed, cols, t.count, first > 0)
	}
}

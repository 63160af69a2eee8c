package kernel

import (
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

type (
	// FloatFunc multiplies rows of x by a panel of floats with cols columns. Each
	// row's 32 sums start from zero, or with add from what they hold, and take
	// one fused multiply-add for each column in ascending order. The strides
	// count floats. Attention uses it too: its cache is panels of F16.
	FloatFunc = func(sums []float32, sumStride int, x []float32, xStride int, weights []byte, cols, rows int, add bool)
	// ExpandFunc turns runs of a rotated panel into an F32 panel, still rotated.
	ExpandFunc = func(dst []float32, weights []byte)
)

// Float is the product for F32, F16 or BF16 weights.
func Float(t dtype.Type) Routine[FloatFunc] {
	portable := func(sums []float32, sumStride int, x []float32, xStride int, weights []byte, cols, rows int, add bool) {
		for row := 0; !add && row < rows; row++ {
			clear(sums[row*sumStride:][:panel.Rows])
		}
		var column [panel.Rows]float32
		for col := range cols {
			panel.Column(t, &column, weights, col)
			for row := range rows {
				v, out := x[row*xStride+col], (*[panel.Rows]float32)(sums[row*sumStride:])
				for i, w := range &column {
					out[i] = fma(w, v, out[i])
				}
			}
		}
	}
	return builtin("float"+t.String(), portable, func(product FloatFunc, trial *Trial) {
		rows, cols := trial.Size, 1+trial.Size*3%11
		sumStride, xStride := panel.Rows+trial.Size%3, cols+trial.Size%2
		sums, x := trial.Floats((rows-1)*sumStride+panel.Rows, 9), trial.Floats((rows-1)*xStride+cols, 9)
		weights := trialPanel(panel.LayoutOf(t), trial, cols)
		for _, add := range []bool{true, false} {
			product(sums, sumStride, x, xStride, weights, cols, rows, add)
			trial.Record(sums...)
		}
	})
}

// Expand is a rotated format's step towards the F32 product.
func Expand(f *panel.Format) Routine[ExpandFunc] {
	return builtin("expand"+f.Name, func(dst []float32, weights []byte) {
		run := &f.Runs[0]
		for ; len(dst) > 0; dst, weights = dst[panel.Run*panel.Rows:], weights[f.BlockBytes*panel.Rows:] {
			for g := range panel.Groups {
				for row := range panel.Rows {
					scale := run.Scales[run.Part(g)].Stored(weights, row)
					for i, stored := range f.Stored(run, weights, row, g) {
						dst[(4*g+i)*panel.Rows+row] = f.Centroids[stored] * scale
					}
				}
			}
		}
	}, func(expand ExpandFunc, t *Trial) {
		cols := (1 + t.Size%3) * panel.Run
		dst := t.Floats(cols*panel.Rows, 1)
		expand(dst, trialPanel(f.Layout(), t, cols))
		t.Record(dst...)
	})
}

package kernel

import (
	"math"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// LayerNormFunc normalises one row, which is as long as dst.
type LayerNormFunc = func(dst, x, scale, shift []float32, epsilon float32)

// LayerNorm is Norm of a row less its mean, and then a shift.
func LayerNorm() Routine[LayerNormFunc] {
	return builtin("layerNorm", func(dst, x, scale, shift []float32, epsilon float32) {
		var lanes [Lanes]float32
		for i := range dst {
			lanes[i%Lanes] += x[i]
		}
		mean := fold(&lanes) / float32(len(dst))
		for i := range dst {
			dst[i] = x[i] - mean
		}
		factor := normFactor(dst, epsilon)
		for i := range dst {
			dst[i] = fma(float32(dst[i]*factor), scale[i], shift[i])
		}
	}, func(f LayerNormFunc, t *Trial) {
		n := t.Size * Lanes
		dst := t.Floats(n, 1)
		f(dst, t.Floats(n, 9), t.Floats(n, 2), t.Floats(n, 2), 1e-5)
		t.Record(dst...)
	})
}

// ExactGELU is the form of that activation that has the error function.
func ExactGELU() Routine[Unary] {
	return builtin("exactGELU", func(dst, x []float32) {
		coefficients := panel.GELUPolynomial()
		for i := range dst {
			v := x[i]
			square, p := float32(v*v), coefficients[0]
			for _, c := range coefficients[1:] {
				p = fma(p, square, c)
			}
			dst[i] = v / onePlusExp(float32(v*p))
		}
	}, func(f Unary, t *Trial) {
		tryActivation(f, t)
		x := t.Floats(Lanes, math.MaxFloat32)
		f(x, x)
		t.Record(x...)
	})
}

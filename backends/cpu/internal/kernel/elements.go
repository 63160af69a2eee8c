package kernel

import (
	"math"

	"github.com/jacquard/jacquard/internal/quant/panel"
)

// ClampFunc limits x to a range. A NaN passes.
type ClampFunc = func(dst, x []float32, least, most float32)

// Clamp limits to a range.
func Clamp() Routine[ClampFunc] {
	return builtin("clamp", func(dst, x []float32, least, most float32) {
		for i := range dst {
			dst[i] = x[i]
			if most < dst[i] {
				dst[i] = most
			}
			if least > dst[i] {
				dst[i] = least
			}
		}
	}, func(f ClampFunc, t *Trial) {
		for _, least := range []float32{-3, float32(math.Inf(-1))} {
			tryActivation(func(dst, x []float32) { f(dst, x, least, 5) }, t)
		}
	})
}

// Sigmoid is 1 / (1 + exp(-x)).
func Sigmoid() Routine[Unary] {
	return builtin("sigmoid", func(dst, x []float32) {
		for i := range dst {
			dst[i] = 1 / onePlusExp(-x[i])
		}
	}, tryActivation)
}

// Sqrt is the square root.
func Sqrt() Routine[Unary] {
	return builtin("sqrt", func(dst, x []float32) {
		for i := range dst {
			dst[i] = float32(math.Sqrt(float64(x[i])))
		}
	}, tryActivation)
}

// Softplus is max(x, 0) + log(1 + e), where e = exp(-|x|). The logarithm is
// 2 atanh(e / (2 + e)), whose series keeps its precision as e vanishes.
func Softplus() Routine[Unary] {
	return builtin("softplus", func(dst, x []float32) {
		series := panel.AtanhSeries()
		for i := range dst {
			e := exp(max(-panel.ExpLimit, -float32(math.Abs(float64(x[i])))))
			z := e / (2 + e)
			square, p := float32(z*z), series[0]
			for _, c := range series[1:] {
				p = fma(p, square, c)
			}
			dst[i] = fma(p, z, max(x[i], 0))
		}
	}, tryActivation)
}

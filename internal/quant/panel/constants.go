package panel

// The constants of the kernels' exp, which the portable code and the generated
// assembly share. With n the nearest integer to x / ln 2 and r = x - n ln 2,
// exp(x) is 2^n times a polynomial in r.
const (
	Log2E = 1.44269504088896340736
	// Ln2High has few enough bits that n times it is exact; Ln2Low is the rest.
	Ln2High = 0.693145751953125
	Ln2Low  = 0.693147180559945309417 - Ln2High
	// ExpRounder, added to x / ln 2, leaves n's biased exponent in the low bits.
	ExpRounder = 3<<22 + 127
	// ExpLimit bounds the argument, so that 2^n is a normal number.
	ExpLimit = 86
	// SoftmaxFloor is the score, below the peak, from which a weight is zero.
	// Smaller weights would make subnormal products, which are a hundred times slower.
	SoftmaxFloor = -64
	// QuantizeFloor is the least magnitude that a block is scaled by, so that the reciprocal is finite.
	QuantizeFloor = 1e-30
	// GELU's tanh form is x / (1 + exp(x * (GELULinear + GELUCubic * x * x))).
	GELULinear = -2 * 0.79788456080286535588
	GELUCubic  = GELULinear * 0.044715
	// MaxHalf is the largest finite binary16.
	MaxHalf = 65504
)

// ExpPolynomial is a minimax fit on ±ln(2)/2, highest power first. Its relative
// error is under 1e-7.
func ExpPolynomial() [6]float32 {
	return [6]float32{0.008290313, 0.041897938, 0.16667636, 0.4999915, 0.9999997, 1}
}

// AtanhSeries has the coefficients of 2 atanh(z) / z in z², highest first. They
// reach float32's precision for z up to a third.
func AtanhSeries() [7]float32 {
	return [...]float32{2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2}
}

// GELUPolynomial is p, highest power first, for which x / (1 + exp(x * p(x * x))) is within 1e-7 of GELU's exact form.
// It is a minimax fit to the logarithm of the normal distribution's odds.
func GELUPolynomial() [7]float32 {
	return [...]float32{-3.61878458e-09, 2.67296287e-07, -7.94626665e-06, 0.000110556164, 6.59086714e-05, -0.0726678218, -1.59576899}
}

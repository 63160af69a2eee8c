package kernel

import "math"

// softFMA is a*b + c with one rounding. The product is exact in float64. Rounding
// the sum twice, to float64 and then to float32, can go wrong only if the first
// lands on a tie of the second, so the usual case needs no more.
func softFMA(a, b, c float32) float32 {
	product := float64(float64(a) * float64(b))
	sum := product + float64(c)
	bits := math.Float64bits(sum)
	if bits<<36 != 0 {
		return float32(sum)
	}
	// The exact error of the sum says on which side of the tie the true value lies.
	part := sum - product
	lost := (product - (sum - part)) + (float64(c) - part)
	switch {
	case lost == 0 || math.IsNaN(lost):
	case lost > 0 == (sum > 0):
		bits++
	default:
		bits--
	}
	return float32(math.Float64frombits(bits))
}

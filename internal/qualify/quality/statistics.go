package quality

import (
	"math"
	"slices"

	"github.com/samber/lo"
	"gonum.org/v1/gonum/mathext"
)

// Summary describes a sample that has a long upper tail.
type Summary struct {
	Mean   float64 `json:"mean"`
	Median float64 `json:"median"`
	P99    float64 `json:"p99"`
	Max    float64 `json:"max"`
}

// summarize takes a sample that is not empty. Quantiles are linear between neighbours.
func summarize(sample []float64) Summary {
	sorted := slices.Sorted(slices.Values(sample))
	last := len(sorted) - 1
	quantile := func(q float64) float64 {
		below, part := math.Modf(q * float64(last))
		i := int(below)
		return sorted[i] + part*(sorted[min(i+1, last)]-sorted[i])
	}
	return Summary{lo.Mean(sorted), quantile(0.5), quantile(0.99), sorted[last]}
}

// Interval is an estimate with its 95% confidence interval.
type Interval struct {
	Estimate float64 `json:"estimate"`
	Low      float64 `json:"low"`
	High     float64 `json:"high"`
}

// MeanInterval is Student's interval for the mean of two or more independent values.
func MeanInterval(sample []float64) Interval {
	mean, standardError := meanAndError(sample)
	freedom := float64(len(sample) - 1)
	// Both tails beyond t together hold the incomplete beta function at freedom / (freedom + t²).
	t := math.Sqrt(freedom/mathext.InvRegIncBeta(freedom/2, 0.5, 0.05) - freedom)
	return Interval{mean, mean - t*standardError, mean + t*standardError}
}

func meanAndError(sample []float64) (mean, standardError float64) {
	mean, n := lo.Mean(sample), float64(len(sample))
	squares := lo.SumBy(sample, func(v float64) float64 { return (v - mean) * (v - mean) })
	return mean, math.Sqrt(squares / n / max(1, n-1))
}

func finite(values ...float64) bool {
	return !slices.ContainsFunc(values, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
}

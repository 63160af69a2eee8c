package quality

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/check/logit"
)

// near allows for float64 rounding and for the iteration that inverts the beta function.
const near = 1e-9

func TestMeanIntervalUsesStudentsQuantile(t *testing.T) {
	// scipy.stats.t.ppf(0.975, n-1)
	for n, quantile := range map[int]float64{
		2: 12.706204736174694, 3: 4.302652729749462, 10: 2.262157162798205, 128: 1.9788195347028539, 100001: 1.9599877075346095,
	} {
		// One value of n among zeros has a mean of 1 and a standard error of 1.
		sample := make([]float64, n)
		sample[0] = float64(n)
		got := MeanInterval(sample)
		assert.InDeltaSlice(t, []float64{1, 1 - quantile, 1 + quantile}, []float64{got.Estimate, got.Low, got.High}, near, "n = %d", n)
	}
}

func TestComparisonAgreesWithScipy(t *testing.T) {
	baseline := [][]float32{{2, 1, 0, -1}, {0.5, 0.25, 3, -2}, {1, 1.5, -4, 0}, {0, 0, 1, 2.5}, {-1, 4, 2, 0}}
	plan := [][]float32{{1.5, 1.25, 0, -1}, {0.5, 0.25, 3, -2}, {1.75, 1.5, -3, 0}, {0, 0.5, 1, 2}, {-1, 3, 2.5, 1}}
	var c comparison
	for i, next := range []int32{0, 2, 1, 0, 1} {
		c.add(plan[i], baseline[i], next)
	}
	d, err := c.result()
	require.NoError(t, err)
	// From stats.entropy of the softmaxes, numpy.percentile, and stats.ttest_rel of the surprises.
	assert.InDeltaSlice(t, []float64{0.07551417541710537, 0.05684350035928371, 0.1988458385134333, 0.2043431861101024},
		[]float64{d.KL.Mean, d.KL.Median, d.KL.P99, d.KL.Max}, near)
	assert.InDeltaSlice(t, []float64{2.670560156161727, 2.3001249482936768}, []float64{d.Plan.Perplexity, d.Baseline.Perplexity}, near)
	assert.InDeltaSlice(t, []float64{2.670560156161727 - 2.3001249482936768, -0.4290472781515829, 1.511524167874192},
		[]float64{d.PerplexityChange.Estimate, d.PerplexityChange.Low, d.PerplexityChange.High}, near)
	assert.Equal(t, 0.8, d.TopAgreement)
	assert.False(t, d.Identical)
}

func TestMedianOfAnEvenSample(t *testing.T) {
	assert.Equal(t, 3.0, summarize([]float64{9, 1, 4, 2}).Median)
}

func TestDivergenceAtTheEdges(t *testing.T) {
	never := float32(math.Inf(-1))
	kl := func(p, q []float32) float64 { return logit.Predict(p).Divergence(logit.Predict(q)) }
	assert.InDelta(t, math.Ln2, kl([]float32{5000, never}, []float32{-5000, -5000}), near, "a certainty against a coin")
	assert.InDelta(t, 0, kl([]float32{1, 2, 3}, []float32{101, 102, 103}), 1e-13, "a shift changes no probability")
	assert.Zero(t, kl([]float32{1, never, 3}, []float32{1, never, 3}))
}

func TestComparisonBlamesTheArmThatIsNotFinite(t *testing.T) {
	sound, broken := []float32{1, 2}, []float32{1, float32(math.NaN())}
	for blame, arms := range map[string][2][]float32{"a feature or a cache type": {broken, sound}, "weights": {sound, broken}} {
		var c comparison
		c.add(sound, sound, 0)
		c.add(arms[0], arms[1], 0)
		_, err := c.result()
		assert.ErrorIs(t, err, ErrNotFinite)
		assert.ErrorContains(t, err, blame)
	}
}

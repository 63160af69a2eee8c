// Package logit compares the predictions that rows of logits stand for.
package logit

import (
	"math"
	"slices"
)

// Prediction is the softmax of some logits, in float64 so that the rounding of a
// divergence (near 1e-15) is far below any that float32 logits can cause.
type Prediction struct {
	logits []float32
	// logSum is what to take from a x to get the logarithm of a probability.
	logSum float64
}

// Predict takes the logits of one position.
func Predict(logits []float32) Prediction {
	peak := float64(slices.Max(logits))
	var sum float64
	for _, x := range logits {
		sum += math.Exp(float64(x) - peak)
	}
	return Prediction{logits, peak + math.Log(sum)}
}

// Surprise is minus the logarithm of a token's probability.
func (p Prediction) Surprise(token int) float64 { return p.logSum - float64(p.logits[token]) }

// Divergence is KL(p ‖ q) in nats: the surprise that q adds where p is the truth.
func (p Prediction) Divergence(q Prediction) float64 {
	var sum float64
	for token := range p.logits {
		surprise := p.Surprise(token)
		if probability := math.Exp(-surprise); probability != 0 {
			sum += probability * (q.Surprise(token) - surprise)
		}
	}
	return max(0, sum)
}

// Likeliest is the first token with the highest x.
func Likeliest(logits []float32) int32 {
	best := 0
	for token, x := range logits {
		if x > logits[best] {
			best = token
		}
	}
	return int32(best)
}

package sample

import "math"

// Odds keeps one position's logits as the model gave them, since choosing a token changes them.
type Odds struct {
	logits []float32
	total  float64 // the logarithm of the sum of their exponentials
	top    []int32
	ranker Sampler
}

// Read takes a position's logits, and returns so many of the likeliest tokens, the likeliest first.
// The result is valid until the next call.
func (o *Odds) Read(logits []float32, top int) ([]int32, error) {
	best := o.ranker.likeliest(logits, max(top, 1))
	if len(best) == 0 || math.IsInf(float64(best[0].logit), 0) {
		return nil, errNotFinite
	}
	peak, sum := float64(best[0].logit), 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit) - peak)
	}
	o.logits, o.total, o.top = append(o.logits[:0], logits...), peak+math.Log(sum), o.top[:0]
	for _, c := range best[:min(top, len(best))] {
		o.top = append(o.top, c.id)
	}
	return o.top, nil
}

// Of returns the natural logarithm of a token's probability.
func (o *Odds) Of(token int32) float64 { return float64(o.logits[token]) - o.total }

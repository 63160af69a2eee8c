package sample

import (
	"math"
	"slices"
)

// mirostat keeps the tokens that would not surprise too much. The bound on that, in bits, follows what was drawn before
// (Basu et al., 2020). Version 1 turns it into a number of tokens, by fitting Zipf's law to the likeliest.
func (s *Sampler) mirostat(logits []float32) []candidate {
	temperature := s.settings.Temperature
	if temperature == 0 {
		return s.likeliest(logits, 1)
	}
	if s.settings.Mirostat == 2 {
		all := s.all(logits)
		floor := min((logTotal(all, temperature)-s.surpriseBound*math.Ln2)*temperature, peakOf(all))
		return slices.DeleteFunc(all, func(c candidate) bool { return float64(c.logit) < floor })
	}
	const fitted = 100
	var products, squares float64
	top := s.likeliest(logits, fitted)
	for rank := 1; rank < len(top); rank++ {
		step := math.Log1p(1 / float64(rank))
		products, squares = products+step*float64(top[rank-1].logit-top[rank].logit)/temperature, squares+step*step
	}
	slope, size := products/squares, float64(len(logits))
	keep := math.Pow((slope-1)*math.Exp2(s.surpriseBound)/(1-math.Pow(size, 1-slope)), 1/slope)
	if !(keep < size) {
		keep = size
	}
	return s.likeliest(logits, max(int(keep), 1))
}

// adapt moves Mirostat's bound, once a token with some logit has been drawn from a list.
func (s *Sampler) adapt(list []candidate, logit float32) {
	if set := &s.settings; set.Mirostat > 0 && set.Temperature > 0 {
		surprise := (logTotal(list, set.Temperature) - float64(logit)/set.Temperature) / math.Ln2
		s.surpriseBound -= set.MirostatEta * (surprise - set.MirostatTau)
	}
}

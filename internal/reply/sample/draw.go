package sample

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// few is as many tokens as are quick to sort, or to try one by one.
const few = 100

type candidate struct {
	id    int32
	logit float32
}

// likelierFirst orders candidates by falling logit, and ties by id.
func likelierFirst(a, b candidate) int {
	return cmp.Or(cmp.Compare(b.logit, a.logit), cmp.Compare(a.id, b.id))
}

// draw chooses the token at an index of the reply.
func (s *Sampler) draw(logits []float32, index int) (token int32, lead float64, err error) {
	// Without top-k, a few are sorted first, since top-p nearly always ends among them.
	keep, p := cmp.Or(s.settings.TopK, few), s.settings.TopP
	if s.settings.Temperature == 0 {
		keep = 1
	}
	kept := s.likeliest(logits, min(max(keep, 2), len(logits)))
	if len(kept) == 0 || math.IsInf(float64(kept[0].logit), 0) {
		return 0, 0, errNotFinite
	}
	r := newRace(s.settings, index, kept[0].logit)
	unopposed := float64(kept[0].logit - kept[min(1, len(kept)-1)].logit)
	kept = kept[:min(keep, len(kept))]
	all, cut := s.settings.TopK == 0 && s.settings.Temperature > 0, p > 0 && p < 1
	switch {
	case s.settings.elaborate():
		kept, r.temperature = s.shortlist(logits, index)
		s.shortlisted, r.floor, r.temperature = kept, math.Inf(-1), min(r.temperature, math.MaxFloat32)
	case all && cut:
		kept = s.reachAmongAll(logits, kept, p)
	case cut:
		kept = kept[:reach(kept, p)+1]
	case all:
		kept = nil
		for id, logit := range logits {
			r.enter(int32(id), logit)
		}
	}
	for _, c := range kept {
		r.enter(c.id, c.logit)
	}
	if math.IsInf(r.second, -1) {
		return r.winner, unopposed, nil
	}
	return r.winner, r.first - r.second, nil
}

// race draws a token by adding Gumbel noise, times the temperature, to each logit, and taking the largest. That has the
// softmax's odds. The noise is a hash of the seed, the index and the token, so two models can be given the same.
type race struct {
	luck        uint64
	temperature float64
	// peak is the largest logit, and floor the least that min-p lets in.
	peak, floor   float64
	winner        int32
	first, second float64
}

func newRace(settings Settings, index int, peak float32) race {
	return race{
		luck: luckAt(settings.Seed, index), temperature: min(settings.Temperature, math.MaxFloat32),
		peak: float64(peak), floor: float64(peak) + math.Log(settings.MinP), first: math.Inf(-1), second: math.Inf(-1),
	}
}

func (r *race) enter(id int32, logit float32) {
	hash, score := mix(r.luck+uint64(id)*goldenRatio), float64(logit)-r.peak
	// The hash's leading zeros bound the noise, which spares nearly every token its logarithms.
	if float64(logit) < r.floor || score+r.temperature*math.Ln2*float64(bits.LeadingZeros64(hash)+1) <= r.second {
		return
	}
	uniform := (float64(hash>>12) + 0.5) / (1 << 52)
	score -= float64(r.temperature * math.Log(-math.Log1p(-uniform)))
	if score > r.first {
		r.winner, r.first, r.second = id, score, r.first
	} else {
		r.second = max(r.second, score)
	}
}

func luckAt(seed uint64, index int) uint64 { return mix(mix(seed) + uint64(index)) }

const goldenRatio = 0x9e3779b97f4a7c15

// mix is the hash of SplitMix64.
func mix(x uint64) uint64 {
	x += goldenRatio
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// likeliest returns the k best candidates in order, or none if a logit is NaN.
// It sorts only when its buffer fills, and each sort raises the bar for entry,
// so most of a large vocabulary costs one comparison.
func (s *Sampler) likeliest(logits []float32, k int) []candidate {
	kept, bar := s.candidates[:0], float32(math.Inf(-1))
	for id, logit := range logits {
		if logit <= bar {
			continue
		}
		if math.IsNaN(float64(logit)) {
			return nil
		}
		kept = append(kept, candidate{int32(id), logit})
		if len(kept) == 2*k {
			slices.SortFunc(kept, likelierFirst)
			kept, bar = kept[:k], kept[k-1].logit
		}
	}
	slices.SortFunc(kept, likelierFirst)
	s.candidates = kept
	return kept[:min(k, len(kept))]
}

// reach finds the first candidate at which the running probability reaches a share of the total.
func reach(sorted []candidate, share float64) int {
	weight := func(c candidate) float64 { return math.Exp(float64(c.logit) - float64(sorted[0].logit)) }
	var total, sum float64
	for _, c := range sorted {
		total += weight(c)
	}
	for i, c := range sorted {
		sum += weight(c)
		if sum >= share*total {
			return i
		}
	}
	return len(sorted) - 1
}

// reachAmongAll is reach for the whole vocabulary, of which sorted has the likeliest.
// It sorts only as many more as it needs, and returns them up to the one reached.
func (s *Sampler) reachAmongAll(logits []float32, sorted []candidate, share float64) []candidate {
	peak, total := float64(sorted[0].logit), 0.0
	for _, logit := range logits {
		total += math.Exp(float64(logit) - peak)
	}
	for asked := few; ; sorted = s.likeliest(logits, asked) {
		sum := 0.0
		for i, c := range sorted {
			sum += math.Exp(float64(c.logit) - peak)
			if sum >= share*total {
				return sorted[:i+1]
			}
		}
		asked *= 32
		if len(sorted) < asked/32 {
			return sorted // rounding has left the sum short
		}
	}
}

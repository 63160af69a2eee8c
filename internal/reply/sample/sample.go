// Package sample chooses the next token from logits.
package sample

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
)

// Settings is the library's Sampling, field for field, and is documented there.
type Settings struct {
	Temperature                       float64
	TopK                              int
	TopP                              float64
	MinP                              float64
	RepeatPenalty                     float64
	RepeatLastN                       int
	PresencePenalty, FrequencyPenalty float64
	LogitBias                         map[int32]float32
	Seed                              uint64
}

// Check returns an error for a setting that is out of range.
func (s Settings) Check() error {
	s = s.plain()
	for _, c := range []struct {
		name             string
		value, low, high float64
		want             string
	}{
		{"temperature", s.Temperature, 0, math.MaxFloat64, "0 or more"},
		{"top-k", float64(s.TopK), 0, math.MaxFloat64, "0 or more"},
		{"top-p", s.TopP, 0, 1, "from 0 to 1"},
		{"min-p", s.MinP, 0, 1, "from 0 to 1"},
		{"repeat penalty", s.RepeatPenalty, 0, math.MaxFloat32, "0 or more"},
		{"repeat-last-n", float64(s.RepeatLastN), 0, math.MaxFloat64, "0 or more"},
		{"presence penalty", s.PresencePenalty, -2, 2, "from -2 to 2"},
		{"frequency penalty", s.FrequencyPenalty, -2, 2, "from -2 to 2"},
	} {
		if math.IsNaN(c.value) || c.value < c.low || c.value > c.high {
			return fmt.Errorf("%s is %v, but must be %s", c.name, c.value, c.want)
		}
	}
	for id, bias := range s.LogitBias {
		if math.IsNaN(float64(bias)) || bias < -100 || bias > 100 {
			return fmt.Errorf("the logit bias of token %d is %v, but must be from -100 to 100", id, bias)
		}
	}
	return nil
}

// errNotFinite is what a model with damaged weights ends in.
var errNotFinite = errors.New("the model's logits are not finite numbers; its weights may be damaged, so fetch or convert it again")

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

// Sampler chooses tokens. It reuses its buffers, so it serves one sequence.
type Sampler struct {
	settings   Settings
	random     *rand.Rand
	candidates []candidate
	recent     []int32
	counts     map[int32]int // of the reply's tokens, if a penalty needs them
	// suppressedNext is for one token only.
	suppressed, suppressedNext []int32
	badWords                   [][]int32
}

// New checks the settings, for a vocabulary of so many tokens.
func New(settings Settings, vocabulary int) (*Sampler, error) {
	if err := settings.Check(); err != nil {
		return nil, err
	}
	for id := range settings.LogitBias {
		if id < 0 || int(id) >= vocabulary {
			return nil, fmt.Errorf("the logit bias names token %d, but the model's are 0 to %d", id, vocabulary-1)
		}
	}
	settings = settings.plain()
	settings.LogitBias = maps.Clone(settings.LogitBias)
	s := &Sampler{settings: settings, random: rand.New(rand.NewPCG(settings.Seed, 0))}
	if settings.PresencePenalty != 0 || settings.FrequencyPenalty != 0 {
		s.counts = map[int32]int{}
	}
	return s, nil
}

// Constraint rules tokens out.
type Constraint interface {
	Allows(token int32) bool
	// Mask sets the logits of the tokens that are ruled out to minus infinity.
	Mask(logits []float32)
}

// Next chooses the token that follows history, and counts it as the reply's. It may change logits.
// The constraint, if there is one, comes first: top-k and the rest choose among what it allows.
func (s *Sampler) Next(logits []float32, history []int32, constraint Constraint) (token int32, err error) {
	s.suppress(logits, s.suppressed)
	s.suppress(logits, s.suppressedNext)
	s.suppressedNext = nil
	for _, word := range s.badWords {
		last := len(word) - 1
		if last <= len(history) && slices.Equal(history[len(history)-last:], word[:last]) {
			s.suppress(logits, word[last:])
		}
	}
	for id, bias := range s.settings.LogitBias {
		logits[id] += bias
	}
	s.penalise(logits, history)
	for id, count := range s.counts {
		logits[id] -= float32(s.settings.PresencePenalty + s.settings.FrequencyPenalty*float64(count))
	}
	if constraint != nil && !s.allAllowed(logits, constraint) {
		constraint.Mask(logits)
	}
	if token, err = s.draw(logits); err == nil && s.counts != nil {
		s.counts[token]++
	}
	return token, err
}

// suppress spares a token that the caller has given a bias of 0 or more.
func (s *Sampler) suppress(logits []float32, tokens []int32) {
	for _, id := range tokens {
		if bias, named := s.settings.LogitBias[id]; !named || bias < 0 {
			logits[id] = float32(math.Inf(-1))
		}
	}
}

// allAllowed reports whether a mask would change nothing, since all that can be drawn is allowed.
func (s *Sampler) allAllowed(logits []float32, constraint Constraint) bool {
	keep := s.settings.TopK
	if s.settings.Temperature == 0 {
		keep = 1
	}
	return keep > 0 && keep <= few && !slices.ContainsFunc(s.likeliest(logits, keep), func(c candidate) bool { return !constraint.Allows(c.id) })
}

func (s *Sampler) draw(logits []float32) (int32, error) {
	// Without top-k, a few are sorted first, since the draw nearly always falls among them.
	keep, p := min(cmp.Or(s.settings.TopK, few), len(logits)), s.settings.TopP
	if s.settings.Temperature == 0 {
		keep = 1
	}
	kept := s.likeliest(logits, keep)
	if len(kept) == 0 || math.IsInf(float64(kept[0].logit), 0) {
		return 0, errNotFinite
	}
	all, cut := s.settings.TopK == 0 && s.settings.Temperature > 0, p > 0 && p < 1
	switch {
	case all && cut:
		kept = s.reachAmongAll(logits, kept, 1, p)
	case cut:
		kept = kept[:reach(kept, 1, p)+1]
	case all && s.settings.MinP > 0:
		kept = s.likeliest(logits, len(logits))
	case all:
		kept = s.reachAmongAll(logits, kept, s.settings.Temperature, s.random.Float64())
		return kept[len(kept)-1].id, nil
	}
	floor := float64(kept[0].logit) + math.Log(s.settings.MinP)
	for float64(kept[len(kept)-1].logit) < floor {
		kept = kept[:len(kept)-1]
	}
	if len(kept) == 1 {
		return kept[0].id, nil
	}
	return kept[reach(kept, s.settings.Temperature, s.random.Float64())].id, nil
}

// penalise weakens each recent token once, however often it occurs.
func (s *Sampler) penalise(logits []float32, history []int32) {
	penalty := float32(s.settings.RepeatPenalty)
	if penalty == 0 || penalty == 1 {
		return
	}
	if n := s.settings.RepeatLastN; n > 0 && n < len(history) {
		history = history[len(history)-n:]
	}
	s.recent = append(s.recent[:0], history...)
	slices.Sort(s.recent)
	for _, id := range slices.Compact(s.recent) {
		if logits[id] > 0 {
			logits[id] /= penalty
		} else {
			logits[id] *= penalty
		}
	}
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

// reach finds the first candidate at which the running probability, at a
// temperature, reaches a share of the total.
func reach(sorted []candidate, temperature, share float64) int {
	weight := func(c candidate) float64 {
		return math.Exp((float64(c.logit) - float64(sorted[0].logit)) / temperature)
	}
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
func (s *Sampler) reachAmongAll(logits []float32, sorted []candidate, temperature, share float64) []candidate {
	peak, total := float64(sorted[0].logit), 0.0
	for _, logit := range logits {
		total += math.Exp((float64(logit) - peak) / temperature)
	}
	for asked := few; ; sorted = s.likeliest(logits, asked) {
		sum := 0.0
		for i, c := range sorted {
			sum += math.Exp((float64(c.logit) - peak) / temperature)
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

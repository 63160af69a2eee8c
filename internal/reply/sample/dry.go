package sample

import (
	"bytes"
	"math"
	"slices"
)

// dontRepeat is DRY: a token that would lengthen a repetition of the history's end loses more, the longer that is.
func (s *Sampler) dontRepeat(logits []float32, history []int32) {
	set := &s.settings
	if set.DRYMultiplier == 0 || set.DRYBase < 1 {
		return
	}
	if n := set.DRYLastN; n > 0 && n < len(history) {
		history = history[len(history)-n:]
	}
	unbroken := s.unbroken(history)
	if unbroken < set.DRYAllowedLength {
		return
	}
	s.recent = append(s.recent[:0], history...)
	slices.Reverse(s.recent)
	longest := map[int32]int{}
	for back, length := range echoes(s.recent) {
		if length = min(length, unbroken); back > 0 && length >= set.DRYAllowedLength {
			next := s.recent[back-1]
			longest[next] = max(longest[next], length)
		}
	}
	for id, length := range longest {
		if piece := s.piece(id); !s.breaks(piece, len(piece)) {
			// Short of infinity, so that a schema can still have the token where nothing else will do.
			logits[id] -= float32(min(set.DRYMultiplier*math.Pow(set.DRYBase, float64(length-set.DRYAllowedLength)), math.MaxFloat32/4))
		}
	}
}

// unbroken counts the tokens since the last one in which a breaker ends.
func (s *Sampler) unbroken(history []int32) int {
	if len(s.settings.DRYBreakers) == 0 {
		return len(history)
	}
	var text []byte
	for end := len(history); end > 0; end-- {
		start, own := end-1, len(s.piece(history[end-1]))
		for before := 0; start > 0 && before < longestBreaker && end-start <= longestBreaker; before += len(s.piece(history[start])) {
			start--
		}
		text = text[:0]
		for _, id := range history[start:end] {
			text = append(text, s.piece(id)...)
		}
		if s.breaks(text, own) {
			return len(history) - end
		}
	}
	return len(history)
}

// breaks reports whether a breaker ends within so many of a text's last bytes.
func (s *Sampler) breaks(text []byte, last int) bool {
	return slices.ContainsFunc(s.settings.DRYBreakers, func(breaker string) bool {
		return bytes.Contains(text[max(len(text)-last-len(breaker)+1, 0):], []byte(breaker))
	})
}

// echoes has, for each place in a list but the first, how many tokens from there on equal the list's start. It takes linear time.
func echoes(tokens []int32) []int {
	lengths := make([]int, len(tokens))
	for at, furthest := 1, 0; at < len(tokens); at++ {
		n := max(min(lengths[at-furthest], furthest+lengths[furthest]-at), 0)
		for at+n < len(tokens) && tokens[n] == tokens[at+n] {
			n++
		}
		if lengths[at] = n; at+n > furthest+lengths[furthest] {
			furthest = at
		}
	}
	return lengths
}

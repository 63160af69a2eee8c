package cpu

import (
	"math"
	"math/bits"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
)

// Selector chooses which of a segment's value rows attention reads. It should not allocate.
type Selector func(w *Worker, weights Weights) RowSet

// RowSet has a bit for each position of a segment, lowest first.
type RowSet [segment / 64]uint64

// Range is the set of the positions from lo to hi-1, as far as they lie in the segment.
func Range(lo, hi int) (s RowSet) {
	below := func(n int) uint64 { return 1<<max(0, min(n, 64)) - 1 }
	for i := range s {
		s[i] = below(hi-64*i) &^ below(lo-64*i)
	}
	return s
}

// Or is the union of two sets.
func (s RowSet) Or(other RowSet) RowSet {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// And is their intersection.
func (s RowSet) And(other RowSet) RowSet {
	for i := range s {
		s[i] &= other[i]
	}
	return s
}

// Len is the number of positions in the set.
func (s RowSet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// Weights is one token's attention to a segment, for the query heads that share its value rows.
type Weights struct {
	// First is the segment's first position, and Position the token's own.
	First, Position int
	// Visible is the positions that the token attends to at all.
	Visible RowSet

	scores, peaks []float32
	atLeast       kernel.AtLeastFunc
}

// AtLeast is the visible positions to which some head gives that share, or more,
// of the largest weight that it gives any position in any segment.
func (w Weights) AtLeast(share float32) (s RowSet) {
	for head, peak := range w.peaks {
		row := w.scores[head*scoreStride:]
		// A row's weights are shares of its own segment's peak, so none is above 1.
		toPeak := kernel.Decay(row[peakAt] - peak)
		if toPeak < share {
			continue
		}
		for i := range s {
			s[i] |= w.atLeast((*[64]float32)(row[64*i:]), share/toPeak)
		}
	}
	return s.And(w.Visible)
}

// findPeaks notes each query's highest score in all its segments.
func (a *segmentMath) findPeaks(t *attentionTask, scores []float32) {
	for i := range t.peaks {
		peak := float32(math.Inf(-1))
		for at := i*scoreStride + peakAt; at < len(scores); at += t.count * scoreStride {
			if scores[at] > peak {
				peak = scores[at]
			}
		}
		t.peaks[i] = peak
	}
}

// list numbers the chosen rows from start to end, counted from start. After those
// count rows the list goes on with what is worth prefetching.
func (a *segmentMath) list(t *attentionTask, chosen RowSet, start, end int) (picked []uint16, count int) {
	all := Range(start, end)
	chosen = chosen.And(all)
	if chosen == all {
		return a.everyRow[:], end - start
	}
	for i, word := range chosen {
		for ; word != 0; word &= word - 1 {
			t.picked[count] = uint16(64*i + bits.TrailingZeros64(word) - start)
			count++
		}
	}
	clear(t.picked[count:][:kernel.ValueRows])
	return t.picked, count
}

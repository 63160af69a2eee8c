package zeros

import (
	"bytes"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// Gap is a run of zeros in a tensor, from byte Start up to End.
type Gap struct{ Start, End int }

// FindGap reads all of a weight from its mapped file, and returns the first run of zeros that a trained
// model would not have, if there is one. A download in parallel pieces can leave one anywhere.
func FindGap(w *graph.Weight) (gap *Gap, err error) {
	err = mmap.Guard(func() error {
		t, err := view(w)
		if err == nil {
			gap = t.findGap()
		}
		return err
	})
	return gap, err
}

func (t tensor) findGap() *Gap {
	if blank(t.data) {
		if t.isMatrix() || t.isVital() || isNorm(t.Weight) && strings.HasPrefix(t.Name, "blk.") {
			return &Gap{0, len(t.data)}
		}
		return nil
	}
	if !t.isMatrix() && !isNorm(t.Weight) {
		return nil
	}
	// Any run of minRun bytes holds one of the steps, whole.
	const step = minRun / 2
	for at := 0; at+step <= len(t.data); at += step {
		if !bytes.Equal(t.data[at:at+step], page[:step]) {
			continue
		}
		lo, hi := at-trailing(t.data[:at]), at+step
		for hi < len(t.data) && t.data[hi] == 0 {
			hi++
		}
		if hi-lo >= minRun && (t.unexplained(lo, hi) || t.endsInRow(lo, hi)) && (dense(t.data[:lo]) || dense(t.data[hi:])) {
			return &Gap{lo, hi}
		}
		at = hi / step * step
	}
	return nil
}

// endsInRow is cutsRow for the run's other end, and the row after.
func (t tensor) endsInRow(lo, hi int) bool {
	size := t.RowBytes()
	start, end := max(lo, hi/size*size), hi-slack
	return t.isMatrix() && start < end && !t.repeats(start, end, size)
}

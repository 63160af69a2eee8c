package zeros

import (
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// CheckTail returns an error if a file's last bytes were never written. The weights are those of one mapped
// file, in the order of their data. Of a file that does not end in zeros, it reads only that end.
func CheckTail(weights []*graph.Weight) error {
	return mmap.Guard(func() error {
		var e ending
		for i, w := range slices.Backward(weights) {
			t, err := view(w)
			if err != nil {
				return err
			}
			run := trailing(t.data)
			e.bytes += run
			var lost bool
			if run == len(t.data) {
				lost = e.takesIn(t, weights[:i])
			} else {
				lost = e.startsIn(t, len(t.data)-run)
			}
			w.Source.Release((len(t.data)-max(run, 1))/w.RowBytes(), w.Rows())
			if lost {
				return incomplete(fmt.Sprintf("which cover some or all of tensor %.80q", w.Name))
			}
			if run < len(t.data) {
				return nil
			}
		}
		if e.matrix {
			return incomplete("which cover all its tensors")
		}
		return nil
	})
}

// Explain returns the fault of a file whose header cannot be read: that it is incomplete, if it ends in zeros, or else err.
func Explain(file []byte, err error) error {
	return mmap.Guard(func() error {
		if len(file) < len(page) || !blank(file[len(file)-len(page):]) {
			return err
		}
		return incomplete(fmt.Sprintf("and its header cannot be read (%v)", err))
	})
}

func incomplete(detail string) error {
	return fmt.Errorf("%w: it ends in zeros, as an interrupted download does, %s; download or copy it again", ErrIncomplete, detail)
}

// ending is the zeros at the end of a file, as far back as they have been followed.
type ending struct {
	bytes int
	// norm and matrix say that they take in a whole tensor of that kind.
	norm, matrix bool
}

// takesIn adds a tensor of zeros, and reports whether that is more than a sound model has. A layer
// may be emptied by zeroing its matrices, but then its norms are like the other layers'.
func (e *ending) takesIn(t tensor, earlier []*graph.Weight) bool {
	both := e.norm && e.matrix
	e.norm, e.matrix = e.norm || isNorm(t.Weight), e.matrix || t.isMatrix()
	return t.isVital() || !both && e.norm && e.matrix && haveNorms(earlier)
}

// startsIn reports whether zeros that start at a tensor's byte lo have cut it off.
func (e *ending) startsIn(t tensor, lo int) bool {
	if e.bytes < minRun || len(t.data)-lo <= slack {
		return false
	}
	return (e.matrix || t.unexplained(lo, len(t.data))) && dense(t.data[:lo])
}

// haveNorms reports whether two norms hold something. One alone may be the output's.
func haveNorms(weights []*graph.Weight) bool {
	found := 0
	for _, w := range weights {
		if t, err := view(w); err == nil && isNorm(w) && !blank(t.data) {
			found++
		}
		if found == 2 {
			return true
		}
	}
	return false
}

package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/jacquard/jacquard/core/graph"
)

// queue holds the sequences that wait for a step, the earliest first.
//
// Replies that were decoded together each go off to sample, and come back one by one. Were the first
// to start a step at once, they would fall into two groups that take turns, and read the weights
// twice as often. So for half a step's time the queue expects them back.
type queue struct {
	mu      sync.Mutex
	waiting []*Sequence
	// expected have yet to come back, and are waited for until deadline.
	expected []*Sequence
	deadline time.Time
	// changed is signalled when expected empties.
	changed chan struct{}
	timer   *time.Timer
}

func newQueue() *queue { return &queue{changed: make(chan struct{}, 1), timer: time.NewTimer(0)} }

func (q *queue) add(s *Sequence) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, s)
	// One whose reader is slow is not waited for again until it has been on time.
	s.tardy = !s.due.IsZero() && time.Now().After(s.due)
	s.due = time.Time{}
	if without(&q.expected, s) && len(q.expected) == 0 {
		select {
		case q.changed <- struct{}{}:
		default:
		}
	}
}

// withdraw reports whether the sequence was still waiting.
func (q *queue) withdraw(s *Sequence) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return without(&q.waiting, s)
}

func without[T comparable](list *[]T, s T) (found bool) {
	i := slices.Index(*list, s)
	if i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
	return i >= 0
}

// expect notes a decode step that began at start. A sequence that had the engine to itself is
// not expected, so one goroutine that drives several in turn never waits for itself.
func (q *queue) expect(decoded []*Sequence, start time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.expected, q.deadline = q.expected[:0], time.Time{}
	if len(decoded)+len(q.waiting) < 2 {
		return
	}
	q.deadline = time.Now().Add(time.Since(start) / 2)
	for _, s := range decoded {
		s.due = q.deadline
		if !s.tardy {
			q.expected = append(q.expected, s)
		}
	}
}

// gather waits for the expected sequences.
func (q *queue) gather() {
	for {
		q.mu.Lock()
		missing, left := len(q.expected), time.Until(q.deadline)
		q.mu.Unlock()
		if missing == 0 || left <= 0 {
			return
		}
		q.timer.Reset(left)
		select {
		case <-q.changed:
		case <-q.timer.C:
		}
	}
}

// survey reports whether s is waiting, which sequence is the first that waits to decode,
// and whether replies are being decoded, even if none has come back for its next step yet.
func (q *queue) survey(s *Sequence) (waiting bool, decoder *Sequence, flowing bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.waiting, func(w *Sequence) bool { return w.job.phase == graph.Decode })
	if i >= 0 {
		decoder = q.waiting[i]
	}
	return slices.Contains(q.waiting, s), decoder, decoder != nil || time.Until(q.deadline) > 0
}

// take moves to step the first sequence, if it still waits in that phase, and then every other whose whole job can share
// its graph and fits beside it. The first's job is cut down to the tokens that there is room for.
func (q *queue) take(step []*Sequence, first *Sequence, phase graph.Phase, tokens, outputs int) []*Sequence {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Contains(q.waiting, first) || first.job.phase != phase {
		return step
	}
	without(&q.waiting, first)
	first.job.shorten(first.job.start + tokens)
	step, tokens, outputs = append(step, first), tokens-first.job.tokens(), outputs-first.job.outputs()
	q.waiting = slices.DeleteFunc(q.waiting, func(s *Sequence) bool {
		sameGraph := s.wired == first.wired && s.job.phase == phase && s.job.signature == first.job.signature
		fits := sameGraph && len(step) < maxSpans && s.job.tokens() <= tokens && s.job.outputs() <= outputs
		if fits {
			step, tokens, outputs = append(step, s), tokens-s.job.tokens(), outputs-s.job.outputs()
		}
		return fits
	})
	return step
}

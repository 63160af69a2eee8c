package pool

import (
	"sync"
	"sync/atomic"
	"time"
)

// pace is how a thread waits: it looks so many times in a round, gives way after each round, and sleeps after so long.
type pace struct {
	looks int
	spin  time.Duration
}

var (
	// On a core of its own, a round is some microseconds, and the spin covers the gap between two tokens.
	alone = pace{16384, time.Millisecond}
	// On one that others want, it covers most gaps between two jobs. A scheduler may
	// ignore giveWay for a process of another terminal or container, but never a sleep.
	sharing = pace{1024, 20 * time.Microsecond}
)

// A round that takes longer than lostCore was interrupted. The core counts as shared from then until remembered has passed.
const lostCore, remembered = 500 * time.Microsecond, 30 * time.Millisecond

// waiter is what one thread has seen of its core. Times count from any fixed moment.
type waiter struct {
	shared      bool
	sharedUntil time.Duration
}

func (w *waiter) pace() pace {
	if w.shared {
		return sharing
	}
	return alone
}

// note takes the times at which a round began and ended.
func (w *waiter) note(began, ended time.Duration) {
	if ended-began > lostCore {
		w.sharedUntil = ended + remembered
	}
	w.shared = ended < w.sharedUntil
}

// bell lets threads wait for a count to reach a number: by spinning at first, and then asleep.
type bell struct {
	count    padded
	made     time.Time
	sleepers atomic.Int32
	cond     *sync.Cond
}

func newBell() *bell { return &bell{made: time.Now(), cond: sync.NewCond(new(sync.Mutex))} }

// ring adds one to the count.
func (b *bell) ring() {
	b.count.Add(1)
	if b.sleepers.Load() > 0 {
		b.cond.L.Lock()
		b.cond.Broadcast()
		b.cond.L.Unlock()
	}
}

// await returns once the count has moved on from seen.
func (b *bell) await(w *waiter, seen uint64) {
	if b.spin(w, seen) {
		return
	}
	began := time.Since(b.made)
	for round := began; round-began < w.pace().spin; {
		giveWay()
		moved, now := b.spin(w, seen), time.Since(b.made)
		w.note(round, now)
		if moved {
			return
		}
		round = now
	}
	b.cond.L.Lock()
	defer b.cond.L.Unlock()
	b.sleepers.Add(1)
	for b.count.Load() == seen {
		b.cond.Wait()
	}
	b.sleepers.Add(-1)
}

func (b *bell) spin(w *waiter, seen uint64) bool {
	for range w.pace().looks {
		if b.count.Load() != seen {
			return true
		}
	}
	return false
}

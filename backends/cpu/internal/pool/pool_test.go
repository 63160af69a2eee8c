package pool

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryTaskRunsOnceOnAWorkerOfItsOwn(t *testing.T) {
	for _, workers := range []int{1, 2, 5} {
		p := New(workers)
		busy := make([]atomic.Bool, workers)
		for job := range 2000 {
			runs := make([]int, job%23) // plain writes, for the race detector to judge
			require.NoError(t, p.Run(len(runs), func(worker, task int) {
				assert.True(t, busy[worker].CompareAndSwap(false, true))
				runs[task]++
				busy[worker].Store(false)
			}))
			for _, n := range runs {
				require.Equal(t, 1, n)
			}
		}
		p.Close()
	}
}

// Each task waits for the other, so the job ends only if both workers take part.
func TestASleepingWorkerWakesAndItsPanicIsAnError(t *testing.T) {
	p := New(2)
	defer p.Close()
	for p.begun.sleepers.Load() == 0 {
		runtime.Gosched()
	}
	var started atomic.Int32
	err := p.Run(2, func(worker, _ int) {
		for started.Add(1); started.Load() < 2; {
			runtime.Gosched()
		}
		if worker == 1 {
			panic("planted")
		}
	})
	assert.ErrorContains(t, err, "a kernel panicked: planted")

	refusal := errors.New("refused")
	assert.Equal(t, refusal, p.Run(9, func(int, int) { panic(Abort{refusal}) }))
	assert.NoError(t, p.Run(9, func(int, int) {}))
}

func TestTheCallerSleepsWhileATaskIsHeldUp(t *testing.T) {
	p := New(2)
	defer p.Close()
	var started atomic.Int32
	assert.NoError(t, p.Run(2, func(worker, _ int) {
		for started.Add(1); started.Load() < 2 || worker == 1 && p.done.sleepers.Load() == 0; {
			runtime.Gosched()
		}
	}))
}

func TestACoreCountsAsSharedForAWhileAfterItWasTaken(t *testing.T) {
	var w waiter
	paceAfter := func(began, length time.Duration) pace {
		w.note(began, began+length)
		return w.pace()
	}
	assert.Equal(t, alone, paceAfter(0, 5*time.Microsecond))
	assert.Equal(t, sharing, paceAfter(time.Second, 3*time.Millisecond), "another thread had a time slice")
	assert.Equal(t, sharing, paceAfter(time.Second+10*time.Millisecond, time.Microsecond))
	assert.Equal(t, alone, paceAfter(2*time.Second, time.Microsecond))
}

// Package pool runs short jobs on long-lived workers, with no allocation.
// Workers that wait give way to whatever else wants their core.
package pool

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// padded keeps a word that one worker writes out of the others' cache lines,
// and out of the neighbouring lines that processors fetch with them.
type padded struct {
	atomic.Uint64
	_ [120]byte
}

// Pool is a set of workers. The goroutine that calls Run is worker 0.
//
// Each worker starts on its own contiguous share of a job's tasks, which keeps
// its reads sequential, and then takes tasks from the far end of the others'.
// A job is over when its tasks are, whether or not every worker woke for it.
type Pool struct {
	// shares hold the next task in the low half and the end in the high half.
	shares []padded
	// pending counts the tasks of this job that are not done.
	pending padded
	// job is written before the shares, and read only after claiming a task.
	job     func(worker, task int)
	failure atomic.Pointer[error]

	// begun rings when a job has tasks to share, and done when its last task ends.
	begun, done *bell
	caller      waiter
	closed      atomic.Bool
	workers     sync.WaitGroup
}

// New starts workers-1 goroutines.
func New(workers int) *Pool {
	p := &Pool{shares: make([]padded, workers), begun: newBell(), done: newBell()}
	for worker := 1; worker < workers; worker++ {
		p.workers.Go(func() { p.work(worker) })
	}
	return p
}

// Close ends the workers.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.begun.ring()
	p.workers.Wait()
}

// Run calls job once for each task below tasks. If one panics, or reads a mapped
// file that was cut short, the rest are skipped and that is the error.
func (p *Pool) Run(tasks int, job func(worker, task int)) error {
	if tasks <= 0 {
		return nil
	}
	finished := p.done.count.Load()
	p.job = job
	p.pending.Store(uint64(tasks))
	sharers := min(tasks, len(p.shares))
	for i := range sharers {
		p.shares[i].Store(uint64(tasks*i/sharers) | uint64(tasks*(i+1)/sharers)<<32)
	}
	if sharers > 1 {
		p.begun.ring()
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	p.drain(0)
	p.done.await(&p.caller, finished)
	if failure := p.failure.Swap(nil); failure != nil {
		return *failure
	}
	return nil
}

func (p *Pool) work(worker int) {
	debug.SetPanicOnFault(true)
	var own waiter
	for {
		seen := p.begun.count.Load()
		if p.closed.Load() {
			return
		}
		p.drain(worker)
		p.begun.await(&own, seen)
	}
}

// drain runs tasks until none is left to claim.
func (p *Pool) drain(worker int) {
	done := uint64(0)
	for i := range p.shares {
		share := &p.shares[(worker+i)%len(p.shares)]
		for task, ok := claim(share, i == 0); ok; task, ok = claim(share, i == 0) {
			p.runTask(worker, task)
			done++
		}
	}
	if done > 0 && p.pending.Add(-done) == 0 {
		p.done.ring()
	}
}

// claim takes a share's first task for its owner, and its last for anyone else.
func claim(share *padded, owner bool) (task int, ok bool) {
	for {
		old := share.Load()
		next, end := uint32(old), uint32(old>>32)
		switch {
		case next >= end:
			return 0, false
		case owner && share.CompareAndSwap(old, old+1):
			return int(next), true
		case !owner && share.CompareAndSwap(old, old-1<<32):
			return int(end - 1), true
		}
	}
}

func (p *Pool) runTask(worker, task int) {
	defer func() {
		if cause := recover(); cause != nil {
			err := Failure(cause)
			p.failure.CompareAndSwap(nil, &err)
		}
	}()
	if p.failure.Load() == nil {
		p.job(worker, task)
	}
}

// Abort is a panic value that ends a job with an error as it stands.
type Abort struct{ Err error }

// Failure turns what a kernel panicked with into an error.
func Failure(cause any) error {
	switch cause := cause.(type) {
	case Abort:
		return cause.Err
	case interface{ Addr() uintptr }:
		return mmap.ErrFault
	}
	return fmt.Errorf("a kernel panicked: %v\n%s", cause, debug.Stack())
}

// Package roofline measures what a CPU can read and multiply, and sets work against that.
package roofline

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/jacquard/jacquard/internal/sys/host"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// Limits is the most that some threads can do in a second.
type Limits struct {
	// Bytes are read from memory, past the caches.
	Bytes float64 `json:"bytes_per_second"`
	// Integers and Floats are multiply-adds of int8 and float32, from registers.
	Integers float64 `json:"integer_multiply_adds_per_second"`
	Floats   float64 `json:"float_multiply_adds_per_second"`
}

// Max has the higher of each limit.
func (l Limits) Max(m Limits) Limits {
	return Limits{max(l.Bytes, m.Bytes), max(l.Integers, m.Integers), max(l.Floats, m.Floats)}
}

const (
	// bufferBytes is several times the last cache of all but the largest processors.
	bufferBytes = 1 << 30
	trials      = 5
	// peakTime is how long a trial multiplies, and peakRounds makes a call short, since assembly cannot be preempted.
	peakTime, peakRounds = 20 * time.Millisecond, 1 << 13
)

// Measure takes about a second. Each limit is the best of several trials. The tier must be one that this processor has.
func Measure(ctx context.Context, tier Tier, threads int) (_ Limits, err error) {
	region, err := mmap.Anonymous(int(min(bufferBytes, host.Memory()/8)))
	if err != nil {
		return Limits{}, fmt.Errorf("cannot allocate memory to measure its speed; close other programs: %w", err)
	}
	defer func() { err = errors.Join(err, region.Close()) }()
	region.AdviseHuge() // as for the weights
	lines := unsafe.Slice((*line)(unsafe.Pointer(unsafe.SliceData(region.Bytes()))), len(region.Bytes())/lineBytes)
	share := func(thread int) []line { return lines[len(lines)/threads*thread:][:len(lines)/threads] }
	// Pages that were never written are all one page of zeros.
	rate(threads, func(thread int) uint64 { return mark(share(thread)) })

	var best Limits
	for range trials {
		for _, read := range readers {
			best.Bytes = max(best.Bytes, rate(threads, func(thread int) uint64 { return read(share(thread)) }))
		}
		best = best.Max(Limits{
			Integers: rate(threads, peakOf("integer", tier).sustain),
			Floats:   rate(threads, peakOf("float", tier).sustain),
		})
		if err := ctx.Err(); err != nil {
			return Limits{}, err
		}
	}
	return best, nil
}

// rate is how much the threads together get done in a second. The clock starts once they are all running.
func rate(threads int, work func(thread int) (done uint64)) float64 {
	var group sync.WaitGroup
	var waiting, total atomic.Uint64
	start := sync.OnceValue(time.Now)
	for thread := range threads {
		group.Go(func() {
			for waiting.Add(1); waiting.Load() < uint64(threads); {
				runtime.Gosched()
			}
			start()
			total.Add(work(thread))
		})
	}
	group.Wait()
	return float64(total.Load()) / max(time.Since(start()), time.Nanosecond).Seconds()
}

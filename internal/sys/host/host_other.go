//go:build !linux

package host

import (
	"math"
	"runtime"

	"github.com/klauspost/cpuid/v2"
	sysmem "github.com/pbnjay/memory"
)

// Threads is the number of workers that this process can keep busy.
func Threads() int {
	if cores := cpuid.CPU.PhysicalCores; cores > 0 {
		return min(cores, runtime.GOMAXPROCS(0))
	}
	return runtime.GOMAXPROCS(0)
}

// Memory is the most bytes that this process can hold.
func Memory() int64 {
	if total := sysmem.TotalMemory(); total > 0 {
		return int64(total)
	}
	return math.MaxInt64
}

// Available is the bytes that could be allocated now, or 0 if the system does not say. Only Linux does.
func Available() int64 { return 0 }

package host

import (
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Threads is the number of workers that this process can keep busy.
func Threads() int {
	var mask unix.CPUSet
	if unix.SchedGetaffinity(0, &mask) != nil {
		return runtime.GOMAXPROCS(0)
	}
	var allowed []int
	for cpu, count := 0, mask.Count(); len(allowed) < count; cpu++ {
		if mask.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return min(threads(os.DirFS("/"), allowed), runtime.GOMAXPROCS(0))
}

// Memory is the most bytes that this process can hold.
func Memory() int64 {
	total := int64(math.MaxInt64)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		total = int64(info.Totalram) * int64(info.Unit)
	}
	return memory(os.DirFS("/"), total)
}

// Available is the bytes that could be allocated now, once the page cache gave way, or 0 if the system does not say.
func Available() int64 { return memory(os.DirFS("/"), available(os.DirFS("/"))) }

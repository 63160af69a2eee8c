package pool

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// giveWay offers the core to other goroutines, and to other processes. If none wants it, it returns at once.
func giveWay() {
	runtime.Gosched()
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
}

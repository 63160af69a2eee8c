//go:build !linux

package pool

import "runtime"

// giveWay offers the core to other goroutines. Other processes get it when the waiter sleeps.
func giveWay() { runtime.Gosched() }

// Package driver is what the GPU executor needs of an API. A driver probes,
// allocates, loads a kernel, records commands, and runs a recording. It knows
// nothing of graphs or models.
package driver

import (
	"errors"
	"fmt"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/shader"
)

// A driver wraps these where its API reports them. Any other error is passed on as it is.
var (
	// ErrOutOfMemory is a failed allocation, after which the device still works.
	ErrOutOfMemory = fmt.Errorf("the device is %w", plugin.ErrNoMemory)
	// ErrTooLong is a submission that the system ended part of the way through, after which the device still works too.
	ErrTooLong = errors.New("the system ended the work for taking too long")
	// ErrLost is a fault or a reset, after which it does not.
	ErrLost = errors.New("the device was lost")
)

// Alignment divides the offset of every buffer that a kernel is given.
const Alignment = 256

// LargestBuffer is the most that any driver gives a kernel, since kernels index with 32 bits.
const LargestBuffer = 1<<32 - Alignment

// Driver is one API. Its methods, and all those of a Device, are called on one
// locked thread: a probe's own, or the device's from Open to Close.
type Driver interface {
	// API is the back end's name.
	API() string
	// Probe lists the devices, each with its Index, or says why there are none. A
	// missing library or symbol is such a reason, and never a panic.
	Probe() ([]capabilities.Device, error)
	Open(index int) (Device, error)
}

// Installed is a Driver that can tell, without running any of its library's code, that there is no such library.
type Installed interface{ Missing() bool }

// Limits is what a device can hold and run.
type Limits struct {
	// Target is the form of kernel that it loads.
	Target shader.Target
	// Free is the bytes of memory that are left. MaxBuffer bounds what a kernel is given. MaxAllocation
	// bounds an allocation that buffers share: a larger buffer has one to itself.
	Free                     int64
	MaxAllocation, MaxBuffer int
	// Shared says that all of the memory is the processor's too.
	Shared bool
}

// Device is an open GPU.
type Device interface {
	Limits() Limits
	// Allocate returns memory on the device, with any contents.
	Allocate(bytes int) (Memory, error)
	// AllocateHost returns memory that both sides can reach. It is only ever copied to and from.
	AllocateHost(bytes int) (Memory, []byte, error)
	// Load makes a kernel of its image for Limits.Target. It lasts until Close.
	Load(program shader.Interface, image []byte) (Kernel, error)
	// Record prepares commands to be run any number of times. It keeps none of the slices.
	Record(commands []Command) (Recording, error)
	// Close frees the device. Its memory and recordings have been freed.
	Close() error
}

// Memory is one allocation.
type Memory interface{ Free() }

// Kernel is a loaded program, in the driver's own type.
type Kernel any

// Recording is commands that are ready to run.
type Recording interface {
	// Run submits them and waits, once. It reads host memory as it is now, and
	// when it returns nil all that was copied to the host is there. It does not allocate.
	Run() error
	Free()
}

// Buffer is a part of an allocation. It is never empty, and its size is a multiple of 4.
type Buffer struct {
	Memory        Memory
	Offset, Bytes int
}

// Slice returns a part of the buffer.
func (b Buffer) Slice(offset, bytes int) Buffer {
	if offset < 0 || bytes <= 0 || offset+bytes > b.Bytes {
		panic("a slice lies outside its buffer")
	}
	return Buffer{b.Memory, b.Offset + offset, bytes}
}

// Command is a dispatch, or with no Kernel a copy. It sees the results of all
// commands before it, in this recording and in those that have run.
type Command struct {
	Kernel Kernel
	// Buffers and Params are in the order of the program's interface. Buffers may
	// overlap. For a copy they are the source and the destination, which do not.
	Buffers []Buffer
	Params  []uint32
	// Groups is the grid of work groups. Each side is from 1 to 65535.
	Groups [3]int
	// Beside says that it may run at once with the commands before it, back to the last
	// that is not Beside: none of them touches what another writes.
	Beside bool
}

// Copy is the command that copies a buffer to another of its size.
func Copy(from, to Buffer) Command { return Command{Buffers: []Buffer{from, to}} }

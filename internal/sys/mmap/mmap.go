// Package mmap gives access to files and to large buffers outside the Go heap.
package mmap

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"unsafe"
)

// ErrFault says that mapped memory could not be read.
var ErrFault = errors.New("the model file was cut short or changed while in use; restore it and open the model again")

// hugePage is the size of a transparent huge page, with 4 KiB base pages.
const hugePage = 2 << 20

// Region is a range of mapped memory. Its methods are safe for concurrent use,
// but no slice of it may be used after Close.
type Region struct {
	mutex sync.RWMutex
	data  []byte
	// mapping is what the system gave: data, and any slack for alignment.
	mapping   []byte
	anonymous bool
	// file is the mapped one, if it can be watched. It stays open since its name may pass to another.
	file  *os.File
	watch watch
}

// Open maps a file for reading. Its pages are read when they are first touched.
func Open(path string) (region *Region, err error) {
	// Opening a named pipe would wait for a writer, so look first.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, so it cannot be mapped into memory", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if region == nil || region.file == nil {
			_ = file.Close()
		}
	}()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return &Region{}, nil
	}
	data, err := mapFile(file, int(info.Size()))
	if err != nil {
		return nil, fmt.Errorf("mapping the %d bytes of %s into memory: %w", info.Size(), path, err)
	}
	return &Region{data: data, mapping: data, file: keep(file)}, nil
}

// Anonymous returns zeroed, writable memory whose pages cost nothing until they
// are touched. It starts on a page boundary, and on that of a huge page if it
// is large enough to hold one.
func Anonymous(size int) (*Region, error) {
	if size == 0 {
		return &Region{}, nil
	}
	slack := 0
	if size >= hugePage {
		slack = hugePage
	}
	if size < 0 || size+slack < 0 {
		return nil, fmt.Errorf("cannot allocate %d bytes of memory", size)
	}
	mapping, err := mapAnonymous(size + slack)
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes of memory: %w", size, err)
	}
	start := 0
	if slack > 0 {
		start = int(-address(mapping) % hugePage)
	}
	return &Region{data: mapping[start : start+size : start+size], mapping: mapping, anonymous: true}, nil
}

// Bytes returns the memory, or nil after Close. That of a file is read-only.
func (r *Region) Bytes() []byte {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return r.data
}

// AdviseHuge asks for huge pages, where the system has them. They spare the TLB
// when memory is streamed, but touching one byte then costs a whole huge page.
func (r *Region) AdviseHuge() {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	if len(r.data) >= hugePage {
		adviseHuge(r.data)
	}
}

// Release drops from the resident set every page of a file that holds one of the
// bytes lo to hi-1. They are read again if they are touched. Pages that the range
// shares with its neighbours go too: they lose nothing by it, whereas keeping them
// would leave a page behind for every range. Anonymous memory is left alone.
func (r *Region) Release(lo, hi int) {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	lo, hi = max(lo, 0), min(hi, len(r.data))
	if lo < hi && !r.anonymous {
		release(r.data[lo-lo%os.Getpagesize() : hi])
	}
}

// Close unmaps the memory. Calling it again does nothing.
func (r *Region) Close() error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	mapping := r.mapping
	if r.file != nil {
		_ = r.file.Close() // it was only read
	}
	r.data, r.mapping, r.file = nil, nil, nil
	switch {
	case mapping == nil:
		return nil
	case r.anonymous:
		return unmapAnonymous(mapping)
	default:
		return unmapFile(mapping)
	}
}

// Guard runs f, and returns ErrFault if f touches mapped memory that is gone.
// It covers only the calling goroutine, and lets any other panic through.
func Guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch p := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrFault
		default:
			panic(p)
		}
	}()
	return f()
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

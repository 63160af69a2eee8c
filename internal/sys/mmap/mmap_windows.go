package mmap

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

func mapFile(file *os.File, size int) ([]byte, error) {
	section, err := windows.CreateFileMapping(windows.Handle(file.Fd()), nil, windows.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = windows.CloseHandle(section) }() // the view keeps the section alive
	start, err := windows.MapViewOfFile(section, windows.FILE_MAP_READ, 0, 0, uintptr(size))
	if err != nil {
		return nil, err
	}
	return slice(start, size), nil
}

func mapAnonymous(size int) ([]byte, error) {
	start, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return slice(start, size), nil
}

func unmapFile(mapping []byte) error { return windows.UnmapViewOfFile(address(mapping)) }

func unmapAnonymous(mapping []byte) error {
	return windows.VirtualFree(address(mapping), 0, windows.MEM_RELEASE)
}

// release unlocks pages that were never locked, which reports an error and takes
// them out of the working set.
func release(pages []byte) { _ = windows.VirtualUnlock(address(pages), uintptr(len(pages))) }

// slice views memory that the system allocated, and that the collector never moves.
func slice(start uintptr, size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, start)), size)
}

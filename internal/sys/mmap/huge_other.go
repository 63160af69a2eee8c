//go:build !linux

package mmap

// adviseHuge has nothing to ask for: only Linux takes such advice on existing memory.
func adviseHuge([]byte) {}

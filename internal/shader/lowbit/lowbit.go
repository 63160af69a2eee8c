// Package lowbit lays out the types that a GPU does not read as the CPU does. A block keeps its size, but its bits may
// be moved to where a thread takes them apart fastest. The decoders are headers that weights.h includes.
package lowbit

import (
	"maps"
	"slices"
	"sync"

	"github.com/jacquard/jacquard/core/dtype"
)

// Format is how a type's blocks lie on a device.
type Format struct {
	// Quads is how many quads of 16 bytes a block starts with. Words follow, and perhaps two more bytes.
	Quads int
	// Arrange writes a block from a file's. If it is nil, they are the same.
	Arrange func(dst, stored []byte)
	// Macros are the numbers that the decoder needs.
	Macros map[string]int
	// grid has a word for each point, if the type has any.
	grid []uint32
}

var formats = sync.OnceValue(func() map[dtype.Type]Format {
	all := map[dtype.Type]Format{dtype.TQ10: {Quads: 3}, dtype.TQ20: {Quads: 4}, dtype.NVFP4: nvfp4()}
	for t, p := range iqTypes {
		all[t] = p.format(t)
	}
	return all
})

// Types lists those that have a format here, in the order of their ids.
func Types() []dtype.Type { return slices.Sorted(maps.Keys(formats())) }

// Of returns a type's format, if it has one here.
func Of(t dtype.Type) (Format, bool) {
	f, ok := formats()[t]
	return f, ok
}

// Grids returns the grids of all the types, one after another, and the word at which each starts.
func Grids() (words []uint32, starts map[dtype.Type]int) {
	starts = map[dtype.Type]int{}
	for _, t := range Types() {
		starts[t], words = len(words), append(words, formats()[t].grid...)
	}
	return words, starts
}

// Package gguf reads and writes GGUF model files.
//
// A file is a header, key-value metadata, a table of tensors and, from the next
// multiple of its alignment, their data. All numbers are little-endian.
package gguf

import (
	"fmt"
	"math/bits"
	"reflect"

	"github.com/jacquard/jacquard/core/plugin"
)

const (
	magic = "GGUF"
	// version is what Write produces. Version 2 has the same layout.
	version       = 3
	maxDimensions = 4

	architectureKey  = "general.architecture"
	alignmentKey     = "general.alignment"
	defaultAlignment = 32
)

// The limits lie far above any real model. They keep a damaged count in a large
// file from costing as much memory as the file has bytes.
const (
	maxHeaderBytes = 256 << 20
	maxKeys        = 1 << 16
	maxTensors     = 1 << 18
	maxAlignment   = 1 << 24
	maxValues      = 1 << 48
)

// valueTypes has the type of a metadata value, by the file's number for it. An array's is followed by that of its items.
var valueTypes = []reflect.Type{
	0: reflect.TypeFor[uint8](), 1: reflect.TypeFor[int8](), 2: reflect.TypeFor[uint16](), 3: reflect.TypeFor[int16](),
	4: reflect.TypeFor[uint32](), 5: reflect.TypeFor[int32](), 10: reflect.TypeFor[uint64](), 11: reflect.TypeFor[int64](),
	6: reflect.TypeFor[float32](), 12: reflect.TypeFor[float64](), 7: reflect.TypeFor[bool](),
	kindString: reflect.TypeFor[string](), kindArray: reflect.TypeFor[[]any](),
}

const kindString, kindArray = 8, 9

func alignmentOf(metadata plugin.Metadata) (int, error) {
	value, given := metadata[alignmentKey]
	if !given {
		return defaultAlignment, nil
	}
	n, _ := metadata.Int(alignmentKey)
	if n <= 0 || n > maxAlignment || bits.OnesCount(uint(n)) != 1 {
		return 0, fmt.Errorf("%s is %.40s, not a power of two up to %d", alignmentKey, fmt.Sprint(value), maxAlignment)
	}
	return n, nil
}

// padding is the distance from offset up to a multiple of alignment.
func padding(offset, alignment int) int { return -offset & (alignment - 1) }

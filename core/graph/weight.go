package graph

import (
	"encoding/binary"
	"math"

	"github.com/jacquard/jacquard/core/dtype"
)

// Weight is one tensor of a model. Its contents are read only when a back end
// loads it, so a graph can be built from a file's header alone.
type Weight struct {
	Name string
	Type dtype.Type
	// Shape is in GGUF order: the row length comes first.
	Shape  []int
	Source Source
	// Gains, if not nil, has a number that the rows are multiplied by, or one for each matrix of a stack.
	// The graph applies it, so a back end need not.
	Gains *Weight
	// Adapter is added to what the weight gives. The graph sees to that, so a back end need not.
	Adapter Adapter
}

// Vector makes a weight of numbers that are worked out, and not read from a file.
func Vector(name string, values []float32) *Weight {
	data := make([]byte, 0, 4*len(values))
	for _, x := range values {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
	}
	return &Weight{Name: name, Type: dtype.F32, Shape: []int{len(values)}, Source: Memory{data, len(data)}}
}

// Source yields a weight's encoded rows. It is safe for concurrent use.
type Source interface {
	// Rows returns rows lo to hi-1. The result is a read-only view of a mapped
	// file, or else is written to buf, which has room for it. Reading a view
	// faults if the file was cut short, so callers use debug.SetPanicOnFault.
	Rows(lo, hi int, buf []byte) ([]byte, error)
	// Release says that the caller has its own copy of rows lo to hi-1, so that
	// their pages need not stay in memory. They can still be read again.
	Release(lo, hi int)
}

// Cols is the length of a row.
func (w *Weight) Cols() int { return w.Shape[0] }

// Rows is the number of rows, over all further dimensions.
func (w *Weight) Rows() int {
	rows := 1
	for _, n := range w.Shape[1:] {
		rows *= n
	}
	return rows
}

// Stack is the number of matrices in the weight, such as one for each expert, and the rows of each.
func (w *Weight) Stack() (matrices, rows int) {
	if len(w.Shape) < 3 || w.Shape[1] == 0 {
		return 1, w.Rows()
	}
	return w.Rows() / w.Shape[1], w.Shape[1]
}

// RowBytes is the size of one encoded row.
func (w *Weight) RowBytes() int { return w.Type.Bytes(w.Cols()) }

// Bytes is the size of the whole encoded tensor.
func (w *Weight) Bytes() int { return w.Rows() * w.RowBytes() }

// Memory is a Source over rows that are already in memory.
type Memory struct {
	Data     []byte
	RowBytes int
}

// Rows implements Source.
func (m Memory) Rows(lo, hi int, _ []byte) ([]byte, error) {
	return m.Data[lo*m.RowBytes : hi*m.RowBytes], nil
}

// Release implements Source.
func (Memory) Release(_, _ int) {}

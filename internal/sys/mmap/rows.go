package mmap

import (
	"errors"
	"fmt"
)

// Rows is a graph.Source over a tensor in a mapped file.
type Rows struct {
	Region   *Region
	Offset   int
	RowBytes int
}

// Rows returns a view of rows lo to hi-1.
func (r Rows) Rows(lo, hi int, _ []byte) ([]byte, error) {
	data := r.Region.Bytes()
	start, end := r.Offset+lo*r.RowBytes, r.Offset+hi*r.RowBytes
	switch {
	case data == nil:
		return nil, errors.New("the model file is closed")
	case end > len(data):
		return nil, fmt.Errorf("the model file is incomplete: it has %d bytes and a tensor needs %d", len(data), end)
	}
	return data[start:end:end], nil
}

// Release drops the pages of rows lo to hi-1 from the resident set.
func (r Rows) Release(lo, hi int) {
	r.Region.Release(r.Offset+lo*r.RowBytes, r.Offset+hi*r.RowBytes)
}

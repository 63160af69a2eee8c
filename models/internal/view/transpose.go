package view

import (
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
)

// Stride picks every Step-th row or column, from First on. First is below Step, which divides their number.
type Stride struct{ First, Step int }

// Rows is the stack of the picked rows of each matrix in w.
func (s Stride) Rows(name string, w *graph.Weight) *graph.Weight {
	count, rows := w.Stack()
	head := func(lo, _ int) Run { return Run{w, lo*s.Step + s.First, 1} }
	return &graph.Weight{Name: name, Type: w.Type, Shape: []int{w.Cols(), rows / s.Step, count}, Source: strided{joined{head, w.RowBytes()}, w, s.Step}}
}

type strided struct {
	joined
	of   *graph.Weight
	step int
}

// Release takes the rows between too, since they share their pages.
func (s strided) Release(lo, hi int) { s.of.Source.Release(lo*s.step, hi*s.step) }

// Elements is the weight whose rows have the picked elements of w's.
func (s Stride) Elements(name string, w *graph.Weight) (*graph.Weight, error) {
	return &graph.Weight{Name: name, Type: w.Type, Shape: []int{w.Cols() / s.Step, w.Rows()}, Source: picked{w, s}}, checkUnquantised(w)
}

type picked struct {
	of *graph.Weight
	Stride
}

func (p picked) Rows(lo, hi int, buf []byte) ([]byte, error) {
	rows, err := p.of.Source.Rows(lo, hi, make([]byte, (hi-lo)*p.of.RowBytes()))
	size, buf := p.of.Type.BlockBytes(), buf[:0]
	for at := p.First * size; at < len(rows); at += p.Step * size {
		buf = append(buf, rows[at:at+size]...)
	}
	return buf, err
}

func (p picked) Release(lo, hi int) { p.of.Source.Release(lo, hi) }

// Transposed is the stack whose rows are the picked columns of each matrix in w.
func (s Stride) Transposed(name string, w *graph.Weight) (*graph.Weight, error) {
	count, rows := w.Stack()
	return &graph.Weight{Name: name, Type: w.Type, Shape: []int{rows, w.Cols() / s.Step, count}, Source: transposed{w, s}}, checkUnquantised(w)
}

type transposed struct {
	of *graph.Weight
	Stride
}

func (t transposed) Rows(lo, hi int, buf []byte) ([]byte, error) {
	_, cols := t.of.Stack()
	each, size, room := t.of.Cols()/t.Step, t.of.Type.BlockBytes(), make([]byte, t.of.RowBytes())
	for at := lo; at < hi; {
		matrix, first := at/each, at%each
		count, to := min(hi-at, each-first), buf[(at-lo)*cols*size:]
		for col := range cols {
			from, err := t.of.Source.Rows(matrix*cols+col, matrix*cols+col+1, room)
			if err != nil {
				return nil, err
			}
			spread(to[col*size:], cols*size, from[(first*t.Step+t.First)*size:], t.Step*size, count, size)
		}
		at += count
	}
	return buf[:(hi-lo)*cols*size], nil
}

// Release waits for a matrix's last row, since every row comes from all its pages.
func (t transposed) Release(lo, hi int) {
	_, cols := t.of.Stack()
	if each := t.of.Cols() / t.Step; lo/each < hi/each {
		t.of.Source.Release(lo/each*cols, hi/each*cols)
	}
}

// spread copies count elements of a size, which lie a stride apart on each side.
func spread(dst []byte, dstStride int, src []byte, srcStride, count, size int) {
	for i := range count {
		if size == 2 {
			*(*[2]byte)(dst[i*dstStride:]) = [2]byte(src[i*srcStride:])
		} else {
			copy(dst[i*dstStride:][:size], src[i*srcStride:])
		}
	}
}

func checkUnquantised(w *graph.Weight) error {
	if w.Type.Quantized() {
		return fmt.Errorf("tensor %s is %s, whose blocks cannot be rearranged; use the unquantised model, or a GGUF", w.Name, w.Type)
	}
	return nil
}

package miniature

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// sampleValues is about how much of a tensor is read: sixteen of the largest blocks.
const sampleValues = 4096

// reshaper remembers its weights by name, so that one which is asked for twice is loaded once.
type reshaper map[string]*graph.Weight

// reshape makes a weight out of the real one's first rows. Random blocks would not
// do: a norm's scales, a decay's sign and a block's scale all have to be plausible.
func (r reshaper) reshape(w *graph.Weight, shape []int) (*graph.Weight, error) {
	if known := r[w.Name]; known != nil && slices.Equal(known.Shape, shape) {
		return known, nil
	}
	if shape[0]%w.Type.BlockValues() != 0 {
		return nil, fmt.Errorf("tensor %s is %s, which cannot have rows of %d", w.Name, w.Type, shape[0])
	}
	small := &graph.Weight{Name: w.Name, Type: w.Type, Shape: slices.Clone(shape)}
	if w.Type.Integer() {
		small.Source = indices{small}
	} else {
		small.Source = sampledRows{small, sync.OnceValues(func() ([]byte, error) { return sample(w) })}
	}
	small.Adapter.Product = r.reshapeFactors(w.Adapter.Product, small.Rows(), func(rank int) []int { return []int{small.Cols(), rank} })
	small.Adapter.Lookup = r.reshapeFactors(w.Adapter.Lookup, small.Cols(), func(rank int) []int { return []int{rank, small.Rows()} })
	r[w.Name] = small
	return small, nil
}

// reshapeFactors keeps an adapter's rank.
func (r reshaper) reshapeFactors(f *graph.LowRank, outputs int, downShape func(rank int) []int) *graph.LowRank {
	if f == nil {
		return nil
	}
	// Factors are floats, which take any shape.
	down, _ := r.reshape(f.Down, downShape(f.Up.Cols()))
	up, _ := r.reshape(f.Up, []int{f.Up.Cols(), outputs})
	return &graph.LowRank{Down: down, Up: up}
}

func sample(w *graph.Weight) (data []byte, err error) {
	rows := min(w.Rows(), (sampleValues+w.Cols()-1)/w.Cols())
	data = make([]byte, rows*w.RowBytes())
	err = mmap.Guard(func() error {
		view, err := w.Source.Rows(0, rows, data)
		copy(data, view)
		return err
	})
	return data, err
}

// sampledRows starts its first row at the start of a sample, and each other at a block drawn from the row's number.
type sampledRows struct {
	weight *graph.Weight
	sample func() ([]byte, error)
}

func (p sampledRows) Rows(lo, hi int, buf []byte) ([]byte, error) {
	sample, err := p.sample()
	if err != nil {
		return nil, err
	}
	size, block := p.weight.RowBytes(), p.weight.Type.BlockBytes()
	for row := lo; row < hi; row++ {
		start := 0
		if row > 0 {
			start = int(rand.NewPCG(uint64(row), 0).Uint64()%uint64(len(sample)/block)) * block
		}
		for dst := buf[(row-lo)*size:][:size]; len(dst) > 0; start = 0 {
			dst = dst[copy(dst, sample[start:]):]
		}
	}
	return buf[:(hi-lo)*size], nil
}

func (sampledRows) Release(_, _ int) {}

// indices stands for a table of choices. A row of n holds 0 to n-1, which exist
// however few things there are to choose from, in an order that varies.
type indices struct{ weight *graph.Weight }

func (t indices) Rows(lo, hi int, buf []byte) ([]byte, error) {
	cols, out := t.weight.Cols(), buf[:0]
	for row := lo; row < hi; row++ {
		for col := range cols {
			if choice := (row + col) % cols; t.weight.Type == dtype.I64 {
				out = binary.LittleEndian.AppendUint64(out, uint64(choice))
			} else {
				out = binary.LittleEndian.AppendUint32(out, uint32(choice))
			}
		}
	}
	return out, nil
}

func (indices) Release(_, _ int) {}

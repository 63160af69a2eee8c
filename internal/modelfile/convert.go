package modelfile

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

const (
	// batchBytes is about how much of the source is asked for at a time.
	batchBytes = 256 << 10
	// runValues is how many values are decoded at a time: whole blocks of every
	// type, and few enough to stay in the first-level cache.
	runValues = 2048
	// safeMagnitude is a bound below which no block's scale overflows a half.
	safeMagnitude = 1024
)

// converter makes views of weights in other types. They share its buffers.
type converter struct{ buffers *sync.Pool }

func newConverter() converter {
	return converter{&sync.Pool{New: func() any { return new([]byte) }}}
}

// view presents w as type t. If that is its type already, its bytes are only checked.
func (c converter) view(w *graph.Weight, t dtype.Type) *graph.Weight {
	return &graph.Weight{Name: w.Name, Type: t, Shape: w.Shape, Source: &converted{c, w, t}}
}

// converted is a Source that encodes another weight's rows as they are asked for.
type converted struct {
	converter
	from *graph.Weight
	to   dtype.Type
}

func (c *converted) Release(lo, hi int) { c.from.Source.Release(lo, hi) }

func (c *converted) Rows(lo, hi int, buf []byte) ([]byte, error) {
	cols, inBytes := c.from.Cols(), c.from.RowBytes()
	outBytes, step := c.to.Bytes(cols), max(1, batchBytes/inBytes)
	out := buf[:(hi-lo)*outBytes]

	in := c.buffers.Get().(*[]byte)
	defer c.buffers.Put(in)
	*in = slices.Grow((*in)[:0], min(step, hi-lo)*inBytes)

	err := mmap.Guard(func() error {
		for row := lo; row < hi; row += step {
			n := min(step, hi-row)
			rows, err := c.from.Source.Rows(row, row+n, (*in)[:n*inBytes])
			if err != nil {
				return err
			}
			if err := c.convert(out[(row-lo)*outBytes:], rows, n*cols); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}

// convert encodes count values of src into dst.
func (c *converted) convert(dst, src []byte, count int) error {
	var run [runValues]float32
	from := c.from.Type
	for at := 0; at < count; at += runValues {
		values := run[:min(runValues, count-at)]
		in, out := src[from.Bytes(at):], dst[c.to.Bytes(at):]
		quant.Decode(from, values, in)
		largest := quant.LargestMagnitude(values)
		if !finite(largest) {
			return fmt.Errorf("tensor %q holds a weight that is NaN or infinite, so the model is damaged; fetch or convert it again",
				c.from.Name)
		}
		if from == c.to {
			copy(out, in[:from.Bytes(len(values))])
			continue
		}
		quant.Encode(c.to, out, values)
		if largest > safeMagnitude {
			quant.Decode(c.to, values, out)
			if !finite(quant.LargestMagnitude(values)) {
				return fmt.Errorf("tensor %q holds a weight of magnitude %g, which is too large for %s; use the model as it is stored",
					c.from.Name, largest, c.to)
			}
		}
	}
	return nil
}

func finite(magnitude float32) bool { return magnitude <= math.MaxFloat32 }

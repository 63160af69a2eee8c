package gguf

import (
	"context"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// chunkValues is about how many weights one goroutine fetches at a time.
const chunkValues = 1 << 18

// Write streams file to w as GGUF. The same file always gives the same bytes.
//
// Rows are fetched on all processors, a few chunks ahead of the writing, and
// released after it, so memory does not grow with the model. No Source is in use
// once Write has returned. If progress is not nil, the calling goroutine tells it
// how many bytes of the output are written.
func Write(ctx context.Context, w io.Writer, file *plugin.File, progress func(done, total int64)) error {
	alignment, err := alignmentOf(file.Metadata)
	if err != nil {
		return err
	}
	header, err := encodeHeader(file, alignment)
	if err != nil {
		return err
	}
	done, total := int64(0), int64(len(header))
	for _, weight := range file.Weights {
		total += int64(weight.Bytes() + padding(weight.Bytes(), alignment))
	}
	emit := func(b []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := w.Write(b); err != nil {
			return err
		}
		done += int64(len(b))
		if progress != nil {
			progress(done, total)
		}
		return nil
	}
	if err := emit(header); err != nil {
		return err
	}
	return fetchInOrder(chunks(file.Weights, alignment), emit)
}

// chunk is some rows of a weight, and the padding that follows them.
type chunk struct {
	weight          *graph.Weight
	lo, hi, padding int
}

func chunks(weights []*graph.Weight, alignment int) iter.Seq[chunk] {
	return func(yield func(chunk) bool) {
		for _, w := range weights {
			rows, step := w.Rows(), max(1, chunkValues/w.Cols())
			for lo := 0; lo < rows; lo += step {
				c := chunk{weight: w, lo: lo, hi: min(lo+step, rows)}
				if c.hi == rows {
					c.padding = padding(w.Bytes(), alignment)
				}
				if !yield(c) {
					return
				}
			}
		}
	}
}

// fetch returns the chunk's bytes, in buf if that is large enough. Even a view of a
// mapped file is copied, so that a fault happens here and not inside the writer.
func (c chunk) fetch(buf []byte) ([]byte, error) {
	size := (c.hi - c.lo) * c.weight.RowBytes()
	buf = slices.Grow(buf[:0], size+c.padding)[:size+c.padding]
	clear(buf[size:])
	return buf, mmap.Guard(func() error {
		rows, err := c.weight.Source.Rows(c.lo, c.hi, buf[:size])
		if err != nil {
			return err
		}
		if len(rows) != size {
			return fmt.Errorf("tensor %q gave %d bytes for rows that take %d", c.weight.Name, len(rows), size)
		}
		copy(buf, rows)
		c.weight.Source.Release(c.lo, c.hi)
		return nil
	})
}

// slot is one place in the ring of chunks that are under way.
type slot struct {
	busy sync.WaitGroup
	data []byte
	err  error
}

// drain waits for the slot's chunk, if it has one, and emits it.
func (s *slot) drain(emit func([]byte) error) error {
	s.busy.Wait()
	if s.err != nil || s.data == nil {
		return s.err
	}
	return emit(s.data)
}

func fetchInOrder(all iter.Seq[chunk], emit func([]byte) error) error {
	ring := make([]slot, 2*runtime.GOMAXPROCS(0))
	defer func() {
		for i := range ring {
			ring[i].busy.Wait()
		}
	}()
	next := 0
	for c := range all {
		s := &ring[next%len(ring)]
		if err := s.drain(emit); err != nil {
			return err
		}
		s.busy.Go(func() { s.data, s.err = c.fetch(s.data) })
		next++
	}
	for i := range ring {
		if err := ring[(next+i)%len(ring)].drain(emit); err != nil {
			return err
		}
	}
	return nil
}

package hf

import (
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// LlamaFile is File for the families that the converter treats as it does Llama.
func (c *Config) LlamaFile(architecture string, tensors []*graph.Weight) (*plugin.File, error) {
	// transformers works this out for these families, so the converter always writes it.
	c.HeadDim = new(uint32(c.HeadSize()))
	file, err := c.File(architecture, tensors)
	if err != nil {
		return nil, err
	}
	file.Metadata[architecture+".rope.dimension_count"] = *c.HeadDim
	if c.Vocabulary > 0 {
		file.Metadata[architecture+".vocab_size"] = c.Vocabulary
	}
	if err := interleaveHeads(file.Weights, c.HeadSize()); err != nil {
		return nil, err
	}
	return file, nil
}

// interleaveHeads reorders the outputs of the query and key projections.
// transformers pairs element i of a head with i + size/2 for RoPE, whereas GGUF
// keeps Meta's order, in which the two are neighbours.
func interleaveHeads(weights []*graph.Weight, headSize int) error {
	for _, w := range weights {
		if !strings.Contains(w.Name, ".attn_q.") && !strings.Contains(w.Name, ".attn_k.") {
			continue
		}
		switch {
		case len(w.Shape) == 2 && w.Rows()%headSize == 0:
			w.Source = interleavedRows{w.Source, headSize, w.RowBytes()}
		case len(w.Shape) == 1 && w.Cols()%headSize == 0 && !w.Type.Quantized():
			w.Source = interleavedVector{w.Source, headSize, w.Cols(), w.Type.Bytes(1)}
		default:
			return fmt.Errorf("tensor %s has shape %v, which does not divide into heads of %d", w.Name, w.Shape, headSize)
		}
	}
	return nil
}

// origin is where output i lies in transformers' order.
func origin(i, headSize int) int {
	within := i % headSize
	return i - within + within/2 + within%2*headSize/2
}

// interleavedRows reorders a matrix as it is read.
type interleavedRows struct {
	source             graph.Source
	headSize, rowBytes int
}

func (s interleavedRows) Rows(lo, hi int, buf []byte) ([]byte, error) {
	for i := lo; i < hi; i++ {
		from, to := origin(i, s.headSize), buf[(i-lo)*s.rowBytes:][:s.rowBytes]
		row, err := s.source.Rows(from, from+1, to)
		if err != nil {
			return nil, err
		}
		copy(to, row)
	}
	return buf[:(hi-lo)*s.rowBytes], nil
}

// Release covers whole heads, since a row may have come from anywhere in its head.
func (s interleavedRows) Release(lo, hi int) {
	s.source.Release(lo/s.headSize*s.headSize, (hi+s.headSize-1)/s.headSize*s.headSize)
}

// interleavedVector reorders a bias, which is a single row.
type interleavedVector struct {
	graph.Source
	headSize, length, valueBytes int
}

func (s interleavedVector) Rows(lo, hi int, buf []byte) ([]byte, error) {
	if lo == hi {
		return buf[:0], nil
	}
	row, err := s.Source.Rows(0, 1, make([]byte, s.length*s.valueBytes))
	if err != nil {
		return nil, err
	}
	return interleavedRows{graph.Memory{Data: row, RowBytes: s.valueBytes}, s.headSize, s.valueBytes}.Rows(0, s.length, buf)
}

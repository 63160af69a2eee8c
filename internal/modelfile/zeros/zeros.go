// Package zeros tells the zeros that an interrupted download leaves in a file of full
// length from those that sound models have: biases, padding, unused tokens, emptied layers.
//
// The difference is where they start. A model's own zeros fill whole rows or the same columns
// of every row, whereas a download stops at any byte, and spares no kind of tensor.
package zeros

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
)

const (
	// minRun is more zero bytes in a row than trained weights have by chance, even pruned ones.
	minRun = 256
	// slack is how many zero bytes the values on either side of a run may add to it.
	slack = 16
	// paddingShare bounds the rows at one place that may be padding, as one part in so many.
	paddingShare = 3
)

// ErrIncomplete is behind every refusal.
var ErrIncomplete = errors.New("the file looks incomplete")

var page [4096]byte

// trailing counts the zero bytes that data ends with.
func trailing(data []byte) int {
	end := len(data)
	for end >= len(page) && bytes.Equal(data[end-len(page):end], page[:]) {
		end -= len(page)
	}
	for end > 0 && data[end-1] == 0 {
		end--
	}
	return len(data) - end
}

func blank(data []byte) bool { return trailing(data) == len(data) }

// tensor is a weight with its stored bytes.
type tensor struct {
	*graph.Weight
	data []byte
}

// view needs a weight that is read straight from a mapped file.
func view(w *graph.Weight) (tensor, error) {
	data, err := w.Source.Rows(0, w.Rows(), nil)
	return tensor{w, data}, err
}

func (t tensor) isMatrix() bool { return t.Rows() > 1 && !t.Type.Integer() }

// isNorm tells a norm's weights. Gemma and Qwen3.5 keep theirs as offsets from 1, except in GGUF.
func isNorm(w *graph.Weight) bool { return strings.HasSuffix(w.Name, "norm.weight") }

// isVital tells the tensors through which every token passes, so that no model works with one of zeros.
func (t tensor) isVital() bool {
	return slices.Contains([]string{"token_embd.weight", "output_norm.weight", "output.weight"}, t.Name) ||
		strings.HasSuffix(t.Name, "embed_tokens.weight") || strings.HasSuffix(t.Name, "lm_head.weight")
}

// dense reports whether data looks like trained weights, and not like a table that was made by hand.
func dense(data []byte) bool {
	const samples, length = 16, 32
	full := 0
	for i := range samples {
		end := len(data) - i*len(data)/samples
		sample := data[max(0, end-length):end]
		// Half the bytes are zero in F32 that was widened from BF16, and half the values in a pruned model.
		if 8*bytes.Count(sample, page[:1]) < 7*len(sample) {
			full++
		}
	}
	return 4*full >= 3*samples
}

// cutsRow reports whether a run of zeros, from byte lo up to hi, starts within a row where the row before has none.
func (t tensor) cutsRow(lo, hi int) bool {
	size := t.RowBytes()
	start, end := lo+slack, min(hi, (lo/size+1)*size)
	if lo%size == 0 || start >= end {
		return false
	}
	// In the first row, a run that goes on into the second is not told from padding by looking there.
	return lo < size && hi > size+slack || !t.repeats(start, end, -size)
}

// repeats reports whether bytes lo to hi are zeros a shift away too, or the other way where the tensor ends.
func (t tensor) repeats(lo, hi, shift int) bool {
	if lo+shift < 0 || hi+shift > len(t.data) {
		shift = -shift
	}
	return blank(t.data[lo+shift : hi+shift])
}

// unexplained reports whether a run of zeros is no padding of rows or columns.
func (t tensor) unexplained(lo, hi int) bool {
	if !t.isMatrix() {
		return isNorm(t.Weight) && hi-lo > slack
	}
	return t.cutsRow(lo, hi) || paddingShare*(hi-lo) > len(t.data)
}

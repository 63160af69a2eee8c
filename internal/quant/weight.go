package quant

import (
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// DecodeWeight returns all the values of a small tensor, such as a norm or a bias.
func DecodeWeight(w *graph.Weight) ([]float32, error) {
	values := make([]float32, w.Rows()*w.Cols())
	err := mmap.Guard(func() error {
		encoded, err := w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))
		if err == nil {
			Decode(w.Type, values, encoded)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading tensor %q: %w", w.Name, err)
	}
	return values, nil
}

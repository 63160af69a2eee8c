package safetensors

import (
	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// The types of one byte, by the format's names.
const (
	E4M3 = "F8_E4M3"
	E8M0 = "F8_E8M0"
	I8   = "I8"
	U8   = "U8"
)

// Bytes is a tensor in one of those types. It is no weight by itself, but the codes or the scales of one.
type Bytes struct {
	Name, Type string
	// Shape is in GGUF's order.
	Shape  []int
	Source graph.Source
}

// asHalves has the same rows, for what looks only at their bytes. It is nil if their length is odd.
func (b *Bytes) asHalves() *graph.Weight {
	if b.Shape[0]%2 != 0 {
		return nil
	}
	return &graph.Weight{Name: b.Name, Type: dtype.F16, Shape: []int{b.Shape[0] / 2, lo.Product(b.Shape[1:])}, Source: b.Source}
}

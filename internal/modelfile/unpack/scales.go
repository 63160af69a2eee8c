package unpack

import (
	"math"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
)

// scales is a tensor of floats, or else of powers of two in E8M0. Its Source gives views.
type scales struct {
	graph.Source
	shape     []int
	float     dtype.Type
	exponents bool
}

// notAnExponent is E8M0's NaN.
const notAnExponent = 0xff

// at returns a scale, counting through all rows.
func (s *scales) at(i int) (float32, error) {
	row, column := i/s.shape[0], i%s.shape[0]
	stored, err := s.Rows(row, row+1, nil)
	switch {
	case err != nil:
		return 0, err
	case !s.exponents:
		var scale [1]float32
		quant.Decode(s.float, scale[:], stored[s.float.Bytes(column):])
		return scale[0], nil
	case stored[column] == notAnExponent:
		return float32(math.NaN()), nil
	default:
		return 2 * quant.MXFP4Scale(stored[column]), nil
	}
}

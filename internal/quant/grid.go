package quant

import (
	"math/bits"

	"github.com/jacquard/jacquard/core/dtype"
)

// Grid is the list of points among which an IQ type chooses. A point is Width weights, each
// one of a few levels. They are magnitudes, but for IQ1's, which are -1, 0 and 1.
type Grid struct {
	Width  int
	Levels [8]int8
	// digits has each weight of each point, as an index of Levels.
	digits string
}

// GridOf returns a type's grid, which is empty if it has none.
func GridOf(t dtype.Type) Grid {
	return map[dtype.Type]Grid{
		dtype.IQ1S: gridIQ1S, dtype.IQ1M: gridIQ1S,
		dtype.IQ2XXS: gridIQ2XXS, dtype.IQ2XS: gridIQ2XS, dtype.IQ2S: gridIQ2S,
		dtype.IQ3XXS: gridIQ3XXS, dtype.IQ3S: gridIQ3S,
	}[t]
}

// Points is the number of points.
func (g Grid) Points() int { return len(g.digits) / g.Width }

// Digit is the index among Levels of a point's weight j.
func (g Grid) Digit(point, j int) uint8 { return g.digits[point*g.Width+j] - '0' }

// Level is a point's weight j.
func (g Grid) Level(point, j int) int8 { return g.Levels[g.Digit(point, j)] }

// decode writes a point's weights, with a bit of signs for each that is negative.
func (g Grid) decode(dst []float32, scale float32, point int, signs uint8) {
	for j := range g.Width {
		dst[j] = scale * float32(g.Level(point, j)) * float32(1-2*int(signs>>j&1))
	}
}

// EvenSigns completes the seven signs in the low bits of x with an eighth, which makes the number of negatives even.
func EvenSigns(x uint32) uint8 {
	signs := uint8(x & 127)
	return signs | uint8(bits.OnesCount8(signs))<<7
}

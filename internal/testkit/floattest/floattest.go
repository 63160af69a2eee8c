// Package floattest reads and compares lists of floats, for tests. It imports
// nothing of ours, so that any package's tests may use it.
package floattest

import (
	"math"
	"strconv"
	"strings"
)

// Patterns is a list of floats as the golden vectors spell it: the bits of each, in hexadecimal.
type Patterns []float32

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Patterns) UnmarshalText(text []byte) error {
	for word := range strings.FieldsSeq(string(text)) {
		bits, err := strconv.ParseUint(word, 16, 32)
		if err != nil {
			return err
		}
		*p = append(*p, math.Float32frombits(uint32(bits)))
	}
	return nil
}

// RelativeError is the root mean square of got - want, as a share of want's.
func RelativeError[W float32 | float64](want []W, got []float32) float64 {
	var wrong, size float64
	for i, w := range want {
		wrong, size = wrong+math.Pow(float64(got[i])-float64(w), 2), size+math.Pow(float64(w), 2)
	}
	return math.Sqrt(wrong / size)
}

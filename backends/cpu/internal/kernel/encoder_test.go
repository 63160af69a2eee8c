package kernel

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// The tanh form is off by up to 5e-4. This is by a few roundings of float32.
func TestExactGELUFollowsTheErrorFunction(t *testing.T) {
	gelu := ExactGELU().Portable
	for x := float32(-40); x < 40; x += 0.013 {
		got := []float32{x}
		gelu(got, got)
		want := float64(x) * math.Erfc(-float64(x)/math.Sqrt2) / 2
		require.InDelta(t, want, got[0], 3e-7*max(1, want), "at %v", x)
	}
}

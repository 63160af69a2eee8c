package kernel

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// rounded rounds one block that starts with the given numbers, and returns those.
func rounded(format ShortFloat, x ...float32) []float32 {
	block := make([]float32, 32)
	copy(block, x)
	Round().Portable(block, block, len(block), &format)
	return block[:len(x)]
}

func TestRoundingOnMadeUpBlocks(t *testing.T) {
	// Each block's first number sets its scale.
	assert.Equal(t, []float32{6, 0, 1, 1, 2, 2, 4, 4, -4, 0.5}, rounded(E2M1(), 6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -5, 0.26), "ties go to the even code")
	assert.Equal(t, []float32{6, 0, 2}, rounded(E2M1(), math.Nextafter32(6, 7), 0.5, 1.5), "just over the top doubles the scale")
	assert.Equal(t, []float32{0.75, 0.0625}, rounded(E2M1(), 0.75, 0.07), "a small block is scaled up")
	assert.Equal(t, []float32{448, 16, 20, -0x1p-9, 0, 0x1p-8, 448}, rounded(E4M3(), 448, 17, 19, -0x1p-9, 0x1p-10, 3*0x1p-10, 433))
	assert.Equal(t, []float32{0, 0x1p-31}, rounded(E4M3(), 0x1p-33, 0x1p-31), "the floor holds the scale at 2^-22")
	for _, format := range []ShortFloat{E2M1(), E4M3()} {
		assert.Equal(t, []float32{0, 0}, rounded(format, 0, 0))
		assert.True(t, math.IsNaN(float64(rounded(format, float32(math.Inf(1)), 1)[1])))
	}
}

// The formats' definitions: a list of magnitudes, searched for the nearest.
func TestRoundingPicksTheNearestCode(t *testing.T) {
	var fp8 []float64
	for code := range 127 {
		fp8 = append(fp8, float64(code)/512)
		if code >= 8 {
			fp8[code] = math.Ldexp(1+float64(code%8)/8, code/8-7)
		}
	}
	random := rand.New(rand.NewPCG(8, 4))
	for format, codes := range map[ShortFloat][]float64{E4M3(): fp8, E2M1(): {0, 0.5, 1, 1.5, 2, 3, 4, 6}} {
		for range 300 {
			x, exponent, peak := make([]float32, 32), random.IntN(60)-40, float64(format[3])
			for i := range x {
				// Few bits, so that many are ties.
				x[i] = float32(math.Ldexp(float64(random.IntN(128)-64), exponent-random.IntN(14)))
				peak = max(peak, math.Abs(float64(x[i])))
			}
			scale := math.Exp2(math.Ceil(math.Log2(peak / slices.Max(codes))))
			for i, got := range rounded(format, x...) {
				size, best := math.Abs(float64(x[i]))/scale, 0
				for code, magnitude := range codes {
					d, least := math.Abs(magnitude-size), math.Abs(codes[best]-size)
					if d < least || d == least && code%2 == 0 {
						best = code
					}
				}
				require.InDelta(t, math.Copysign(codes[best]*scale, float64(x[i])), got, 0, "%v in a block up to %v", x[i], peak)
			}
		}
	}
}

func TestHadamardIsSylvestersMatrix(t *testing.T) {
	for i := range uint(128) {
		x := make([]float32, 128)
		x[i] = 1
		Hadamard().Portable(x)
		for j, got := range x {
			require.InDelta(t, 1-2*(bits.OnesCount(i&uint(j))%2), got, 0)
		}
	}
}

package quant

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant/lanes"
)

// awkward changes its kind and size of values every 32.
func awkward(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for run := range slices.Chunk(values, 32) {
		kind, size := random.IntN(8), math.Pow(10, []float64{-40, -19, -10, -5, -2, -2, -2, 0, 3}[random.IntN(9)])
		for j := range run {
			v := random.NormFloat64()
			run[j] = float32(size * []float64{v, v, v, v * v * v, math.Round(v), math.Abs(v), -1, math.Copysign(0, v)}[kind])
		}
	}
	return values
}

func TestLanesGiveThePortableBytes(t *testing.T) {
	if !lanes.Supported() {
		t.Skip("this processor has no vectors for them")
	}
	random := rand.New(rand.NewPCG(5, 6))
	for _, typ := range []dtype.Type{dtype.Q80, dtype.Q4K, dtype.Q5K, dtype.Q6K, dtype.TQ31S, dtype.TQ41S} {
		for _, blocks := range []int{1, 7, 8, 9, 23, 403} {
			values, want := awkward(random, blocks*typ.BlockValues()), make([]byte, blocks*typ.BlockBytes())
			EncodePortably(typ, want, values)
			require.Equal(t, want, encoded(typ, values), "%d blocks of %s", blocks, typ)
		}
	}
}

// Rounding to the nearest step of a grid over the block's range is off by half a step at most. A group that spans
// little of that range gets a coarse offset, and the search may clip a group's ends, so a whole step is allowed.
func TestKTypesHoldAwkwardValues(t *testing.T) {
	values := awkward(rand.New(rand.NewPCG(7, 8)), 1<<16)
	for typ, steps := range map[dtype.Type]float64{dtype.Q4K: 15, dtype.Q5K: 31, dtype.Q6K: 63} {
		got := decoded(typ, encoded(typ, values))
		for at := 0; at < len(values); at += 256 {
			const subnormal = 63 * 31 * 0x1p-24 // what the coarseness of the smallest halves can add
			step, worst := 2*float64(LargestMagnitude(values[at:][:256]))/steps, 0.0
			for j := at; j < at+256; j++ {
				worst = max(worst, math.Abs(float64(got[j]-values[j])))
			}
			assert.LessOrEqual(t, worst, step+subnormal, "%s at %d", typ, at)
		}
	}
}

package panel_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// The codecs are held to the golden vectors, and share no code with the descriptions.
func TestPackedRowsDecodeAsTheFileDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, typ := range dtype.All() {
		for _, shape := range [][2]int{{32, 1}, {1, 3}, {19, 17}, {32, 131}} {
			layout, rows, cols := panel.LayoutOf(typ), shape[0], shape[1]*typ.BlockValues()
			stored := layout.Random(random, rows*cols, false)
			packed := make([]byte, panel.Rows*typ.Bytes(cols))
			layout.Pack(packed, stored, cols)

			want, got := make([]float32, cols), make([]float32, cols)
			for row := range panel.Rows {
				clear(want)
				if row < rows {
					quant.Decode(typ, want, stored[row*typ.Bytes(cols):][:typ.Bytes(cols)])
				}
				layout.Decode(got, packed, row)
				require.True(t, slices.Equal(want, got), "%s %v, row %d", typ, shape, row)
			}
		}
	}
}

func TestScalesHaveAtMost22Bits(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, typ := range dtype.All() {
		layout := panel.LayoutOf(typ)
		for i := 0; layout.Format != nil && i < 20; i++ {
			packed := make([]byte, panel.Rows*typ.BlockBytes())
			layout.Pack(packed, layout.Random(random, panel.Rows*typ.BlockValues(), false), typ.BlockValues())
			for _, run := range layout.Format.Runs {
				for row := range panel.Rows {
					require.Zero(t, math.Float32bits(run.Scales[0].Value(packed, row))&3, typ)
				}
			}
		}
	}
}

func TestRound(t *testing.T) {
	published, err := panel.Of(dtype.TQ41S).Round(2.733 / 127)
	require.NoError(t, err)
	assert.Equal(t, []int8{-127, -96, -75, -58, -44, -31, -18, -6, 6, 18, 31, 44, 58, 75, 96, 127}, published.Levels)
	assert.Equal(t, 255, published.Class().MaxCode)

	coarse, err := published.Round(2.733 / 63)
	require.NoError(t, err)
	assert.Equal(t, 127, coarse.Class().MaxCode)

	for _, step := range []float32{0, -1, 0.02, 100} {
		_, err = published.Round(step)
		assert.ErrorContains(t, err, "eight bits", step)
	}
	_, err = panel.Of(dtype.Q40).Round(1)
	assert.ErrorContains(t, err, "no centroids")
}

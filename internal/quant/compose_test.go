package quant

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// composeBound is the relative RMS error that the vectors allow float32 arithmetic.
const composeBound = 1e-5

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

func assertComposed(t *testing.T, want, got []float32) {
	t.Helper()
	require.Len(t, got, len(want))
	assert.Less(t, floattest.RelativeError(want, got), composeBound)
}

func TestGoldenMatVec(t *testing.T) {
	cases := load[struct {
		MatVec []struct {
			Type    string
			Weights hexBytes
			X, Y    floattest.Patterns
		}
	}](t, "compose.json").MatVec
	require.NotEmpty(t, cases)
	for _, c := range cases {
		typ, err := ParseType(c.Type)
		require.NoError(t, err)
		var got []float32
		for row := range slices.Chunk(decoded(typ, c.Weights), len(c.X)) {
			got = append(got, float32(dot(row, c.X)))
		}
		assertComposed(t, c.Y, got)
	}
}

// perBlock pads a head to whole turbo blocks, and applies f to each.
func perBlock(head []float32, f func(*turboBlock)) []float32 {
	padded := slices.Concat(head, make([]float32, -len(head)&(TurboValues-1)))
	for block := range slices.Chunk(padded, TurboValues) {
		f((*turboBlock)(block))
	}
	return padded
}

// cached is a head as attention reads it back: padded and rotated, if the type is turbo.
func cached(t *testing.T, name string, head []float32) []float32 {
	t.Helper()
	if turbo, ok := turbos[name]; ok {
		return perBlock(head, func(block *turboBlock) {
			stored := make([]byte, turbo.Bytes())
			turbo.Encode(stored, block)
			turbo.Decode(block, stored)
		})
	}
	typ, err := ParseType(name)
	require.NoError(t, err)
	return decoded(typ, encoded(typ, head))
}

func TestGoldenAttention(t *testing.T) {
	cases := load[struct {
		Attention []struct {
			KType           string `json:"k_type"`
			VType           string `json:"v_type"`
			Q, K, V, Output floattest.Patterns
		}
	}](t, "compose.json").Attention
	require.NotEmpty(t, cases)
	for _, c := range cases {
		width, query := len(c.Q), c.Q
		if _, ok := turbos[c.KType]; ok {
			query = perBlock(query, RotateTurbo)
		}
		var weights []float32
		var total float32
		for key := range slices.Chunk(c.K, width) {
			weight := float32(math.Exp(dot(query, cached(t, c.KType, key)) / math.Sqrt(float64(width))))
			weights, total = append(weights, weight), total+weight
		}
		got := make([]float32, len(cached(t, c.VType, c.V[:width])))
		for token, weight := range weights {
			for j, v := range cached(t, c.VType, c.V[token*width:][:width]) {
				got[j] += weight / total * v
			}
		}
		if _, ok := turbos[c.VType]; ok {
			got = perBlock(got, UnrotateTurbo)
		}
		assertComposed(t, c.Output, got[:width])
	}
}

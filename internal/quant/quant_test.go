package quant

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

func gaussian(n int) []float32 {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64() * 0.02)
	}
	return values
}

// Every half is widened to the value that IEEE 754 defines, and each float on or
// next to a midpoint between two halves rounds the right way.
func TestEveryHalf(t *testing.T) {
	for h := range uint16(0x7c00) {
		exponent, mantissa := int(h>>10), float64(h&0x3ff)
		if exponent > 0 {
			mantissa += 1024
		}
		value := float32(math.Ldexp(mantissa, max(exponent, 1)-25))
		mid := float32(math.Ldexp(mantissa+0.5, max(exponent, 1)-25))
		require.Equal(t, bitsOf([]float32{value, -value}), bitsOf([]float32{FromHalf(h), FromHalf(h | 0x8000)}))
		require.Equal(t,
			[...]uint16{h, h | 0x8000, h, h + h&1, h + 1},
			[...]uint16{Half(value), Half(-value), Half(math.Nextafter32(mid, 0)), Half(mid), Half(math.Nextafter32(mid, 1e9))})
	}
}

func TestInfinityAndNaNSurvive(t *testing.T) {
	inf, quietestNaN := float32(math.Inf(1)), math.Float32frombits(infinity+1)
	for _, typ := range []dtype.Type{dtype.F16, dtype.BF16} {
		got := decoded(typ, encoded(typ, []float32{inf, -inf, math.MaxFloat32, quietestNaN}))
		assert.Equal(t, []float32{inf, -inf, inf}, got[:3], typ)
		assert.True(t, math.IsNaN(float64(got[3])), typ)
	}
	assert.True(t, math.IsNaN(float64(LargestMagnitude([]float32{1, quietestNaN, -inf}))))
	assert.Equal(t, float32(3), LargestMagnitude([]float32{1, -3, 2}))
}

// The look-up relies on no bucket holding two thresholds.
func TestIndexCountsThresholds(t *testing.T) {
	for _, book := range []*codebook{tq3, tq4} {
		for bucket := range uint32(len(book.lowest)) {
			for _, low := range []uint32{0, 1<<bucketShift - 1} {
				v, want := math.Float32frombits(bucket<<bucketShift|low), uint8(0)
				if bucket<<bucketShift&infinity == infinity {
					continue
				}
				for _, threshold := range book.thresholds[:1<<book.bits-1] {
					if v >= threshold {
						want++
					}
				}
				require.Equal(t, want, book.index(v), "%g at %d bits", v, book.bits)
			}
		}
	}
}

// Kernels rebuild a block from the exported tables, so these must be the codec's.
func TestTablesDescribeTheCodec(t *testing.T) {
	four, three := TQ4Centroids(), TQ3Centroids()
	for typ, centroids := range map[dtype.Type][]float32{dtype.TQ41S: four[:], dtype.TQ31S: three[:]} {
		for i, centroid := range centroids {
			block := make([]byte, typ.BlockBytes())
			putHalf(block, 1)
			block[4] = byte(i)
			y := [32]float32(decoded(typ, block))
			Rotate(&y)
			assert.InDelta(t, centroid, y[0], 1e-5, "two rotations round a little")
		}
	}
	impulse := [32]float32{1}
	Unrotate(&impulse)
	for j, sign := range TQSigns() {
		assert.Equal(t, sign*rotationScale, impulse[j])
	}
}

// No vector pins the Q6_K encoder down, so it is held to llama.cpp's error on
// Gaussian weights, 1.8%; package modelfile compares the two directly.
// The bounds are what ggml's quantisers leave of Gaussian values. The package modelfile compares with those directly.
func TestKError(t *testing.T) {
	values := gaussian(1 << 16)
	for typ, bound := range map[dtype.Type]float64{dtype.Q4K: 0.0713, dtype.Q5K: 0.0361, dtype.Q6K: 0.0178} {
		var signal, noise float64
		for i, v := range decoded(typ, encoded(typ, values)) {
			signal += math.Pow(float64(values[i]), 2)
			noise += math.Pow(float64(v-values[i]), 2)
		}
		assert.Less(t, math.Sqrt(noise/signal), bound, typ)
	}
}

func TestVanishingWeightsDecodeToZero(t *testing.T) {
	for _, typ := range dtype.All() {
		for _, scale := range []float32{0, 1e-37, 1e-20} {
			if !CanEncode(typ) || !typ.Quantized() {
				continue
			}
			values := gaussian(256)
			for i := range values {
				values[i] *= scale
			}
			assert.Zero(t, LargestMagnitude(decoded(typ, encoded(typ, values))), "%s at %g", typ, scale)
		}
	}
}

func TestNoAllocation(t *testing.T) {
	for _, typ := range dtype.All() {
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			var values [256]float32
			var data [1024]byte
			Decode(typ, values[:], data[:])
			if CanEncode(typ) {
				Encode(typ, data[:], values[:])
			}
		}), typ)
	}
}

func TestMisuse(t *testing.T) {
	assert.Panics(t, func() { Decode(dtype.Q80, make([]float32, 33), make([]byte, 68)) }, "half a block")
	assert.Panics(t, func() { Encode(dtype.Q80, make([]byte, 33, 34), make([]float32, 32)) }, "too little room")
	for _, typ := range dtype.All() {
		if !CanEncode(typ) {
			assert.Panics(t, func() { encoded(typ, make([]float32, 256)) }, typ)
		}
	}
}

type failingSource struct{ graph.Memory }

func (failingSource) Rows(int, int, []byte) ([]byte, error) { return nil, errors.ErrUnsupported }

func TestDecodeWeight(t *testing.T) {
	want := []float32{1, -2, 0.5, 4, 5, 6}
	w := &graph.Weight{Name: "bias", Type: dtype.F16, Shape: []int{3, 2}, Source: graph.Memory{Data: encoded(dtype.F16, want), RowBytes: 6}}
	got, err := DecodeWeight(w)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	w.Source = failingSource{}
	_, err = DecodeWeight(w)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, `"bias"`)
}

func BenchmarkCodecs(b *testing.B) {
	values := gaussian(1 << 16)
	out := make([]float32, len(values))
	for _, typ := range dtype.All() {
		data := make([]byte, typ.Bytes(len(values)))
		run := func(name string, f func()) {
			b.Run(name+"/"+typ.String(), func(b *testing.B) {
				for b.Loop() {
					f()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(values)), "ns/weight")
			})
		}
		if CanEncode(typ) {
			Encode(typ, data, values)
			run("encode", func() { Encode(typ, data, values) })
		}
		run("decode", func() { Decode(typ, out, data) })
	}
}

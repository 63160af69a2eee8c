package kernel

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// checker is a Routine of any function type.
type checker struct {
	name  string
	tiers []Tier
	check func(Tier, Trial) error
}

func checkerOf[F any](r Routine[F]) checker {
	return checker{r.Name, slices.Sorted(maps.Keys(r.Fast)), r.Check}
}

func everyRoutine(t *testing.T) []checker {
	all := []checker{
		checkerOf(Add()), checkerOf(Mul()), checkerOf(Scale()), checkerOf(Blend()), checkerOf(SiLU()),
		checkerOf(Norm()), checkerOf(Softmax()), checkerOf(Halves()), checkerOf(Quantize()), checkerOf(Rotate()),
		checkerOf(RoPEAdjacent()), checkerOf(RoPEHalves()), checkerOf(GELU()), checkerOf(Chances()), checkerOf(SoftCap()),
		checkerOf(Clamp()), checkerOf(Sigmoid()), checkerOf(Sqrt()), checkerOf(Softplus()),
		checkerOf(NormFactor()), checkerOf(Round()), checkerOf(Hadamard()), checkerOf(Pool()), checkerOf(Widen()),
		checkerOf(MulAdd()), checkerOf(Delta()), checkerOf(LayerNorm()), checkerOf(ExactGELU()),
	}
	for _, typ := range dtype.All() {
		all = append(all, checkerOf(Pack(typ)))
		if !typ.Quantized() {
			all = append(all, checkerOf(Float(typ)))
			continue
		}
		f := panel.Of(typ)
		all = append(all, checkerOf(Vector(f)), checkerOf(Stored(f)), checkerOf(Unpack(f)), checkerOf(Multiply(f.Class())))
		if direct := Direct(f); len(direct.Fast) > 0 {
			all = append(all, checkerOf(direct))
		}
		if typ.Rotated() {
			coarse, err := f.Round(f.Centroids[0] / -63)
			require.NoError(t, err)
			all = append(all, checkerOf(Expand(f)), checkerOf(Multiply(coarse.Class())))
		}
	}
	for _, name := range panel.CacheNames()[1:] {
		f := panel.CacheOf(name).Format
		all = append(all, checkerOf(Values(f)), checkerOf(Weigh(f)), checkerOf(Vector(f)), checkerOf(Unpack(f)))
		all = append(all, checkerOf(Encode(panel.CacheOf(name))))
	}
	return all
}

// Sizes on both sides of every unrolling, with each buffer ending at an unreadable page.
func TestAssemblyGivesThePortableBits(t *testing.T) {
	tiers := map[string][]Tier{"amd64": {AVX2, AVXVNNI, AVX512}, "arm64": {NEON, I8MM}}[runtime.GOARCH]
	for _, tier := range tiers {
		t.Run(string(tier), func(t *testing.T) {
			if !slices.Contains(Tiers(), tier) {
				t.Skipf("this processor lacks %s", tier)
			}
			for _, r := range everyRoutine(t) {
				require.Contains(t, r.tiers, tiers[0], "%s has no assembly", r.name)
				if !slices.Contains(r.tiers, tier) {
					continue
				}
				for size := 1; size <= 27; size++ {
					fences := new(fences)
					trial := Trial{Size: size, Seed: 7, Extreme: size%4 == 3, Allocate: fences.allocator(t)}
					if !assert.NoError(t, r.check(tier, trial), "%s, size %d", r.name, size) {
						break
					}
					fences.check(t)
				}
			}
		})
	}
}

func TestCheckCatchesBrokenVersions(t *testing.T) {
	for want, broken := range map[string]Binary{
		"has the bits": func(dst, a, b []float32) {
			Add().Portable(dst, a, b)
			dst[len(dst)-1] = math.Nextafter32(dst[len(dst)-1], 100)
		},
		"panicked": func(dst, _, _ []float32) { panic(len(dst)) },
	} {
		r := Add()
		r.Fast[AVX2] = broken
		assert.ErrorContains(t, r.Check(AVX2, Trial{Size: 2}), want)
	}
}

// The products, against float64 arithmetic on what the codecs decode.
func TestPortableProductsAreProducts(t *testing.T) {
	const cols = 512
	for _, typ := range dtype.All() {
		trial := &Trial{Random: rand.New(rand.NewPCG(3, uint64(typ)))}
		layout, x := panel.LayoutOf(typ), trial.Floats(cols, 1)
		stored := layout.Random(trial.Random, panel.Rows*cols, false)
		packed, weights := make([]byte, len(stored)), make([]float32, panel.Rows*cols)
		layout.Pack(packed, stored, cols)
		quant.Decode(typ, weights, stored)
		want := make([]float64, panel.Rows)
		for i, w := range weights {
			want[i/cols] += float64(x[i%cols]) * float64(w)
		}

		// Float32 sums of 512 terms err by about 1e-6. Eight-bit activations add
		// 0.5%, and rounded centroids as much again.
		const floatBound, integerBound = 1e-5, 1e-2
		var sums [panel.Rows]float32
		if !typ.Quantized() {
			Float(typ).Portable(sums[:], 0, x, 0, packed, cols, 1, false)
			assert.Less(t, floattest.RelativeError(want, sums[:]), floatBound, typ)
			continue
		}
		input := slices.Clone(x)
		if typ.Rotated() {
			Rotate().Portable(input, x)
			expanded := make([]float32, panel.Rows*cols)
			Expand(layout.Format).Portable(expanded, packed)
			Float(dtype.F32).Portable(sums[:], 0, input, 0, View[byte](expanded), cols, 1, false)
			assert.Less(t, floattest.RelativeError(want, sums[:]), floatBound, typ)
		}
		blocks := make([]panel.Block, cols/panel.Run)
		Quantize().Portable(blocks, 1, input)
		clear(sums[:])
		Vector(layout.Format).Portable(&sums, packed, layout.Format.Codebook(), blocks, 0, 0)
		assert.Less(t, floattest.RelativeError(want, sums[:]), integerBound, typ)
	}
}

func TestExpIsWithinThreeUnitsInTheLastPlace(t *testing.T) {
	for x := float32(-panel.ExpLimit); x <= panel.ExpLimit; x += 0.00137 {
		require.InEpsilon(t, math.Exp(float64(x)), exp(x), 3.0/(1<<23), "exp(%v)", x)
	}
	assert.Zero(t, Decay(float32(math.Inf(-1))))
	assert.Equal(t, float32(1), exp(0))
}

func TestFMARoundsOnce(t *testing.T) {
	// In the first two the float64 sum lands on a tie that the true sum misses.
	cases := [][3]float32{
		{1 + 1.0/4096, 1 + 1.0/4096, 1e-30}, {1 + 1.0/4096, -1 - 3.0/4096, 1e-30},
		{1e-20, 1.5e-25, 1e-45}, {3, 5, -15},
	}
	random := rand.New(rand.NewPCG(5, 6))
	for range 20000 {
		short := func() float32 { return float32(random.IntN(1<<14) - 1<<13) }
		cases = append(cases, [3]float32{short(), short(), float32(math.Ldexp(random.NormFloat64(), random.IntN(90)-60))})
	}
	for _, c := range cases {
		exact := func(x float32) *big.Float { return new(big.Float).SetPrec(500).SetFloat64(float64(x)) }
		sum := exact(c[0])
		want, _ := sum.Add(sum.Mul(sum, exact(c[1])), exact(c[2])).Float32()
		require.Equal(t, want, softFMA(c[0], c[1], c[2]), fmt.Sprint(c))
		require.Equal(t, want, fma(c[0], c[1], c[2]), fmt.Sprint(c))
	}
}

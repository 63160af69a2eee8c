package panel_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/lanes"
	"github.com/jacquard/jacquard/internal/quant/panel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

func inLanes(t testing.TB, name string) *panel.Cache {
	if !lanes.Supported() {
		t.Skip("this processor has no vectors for them")
	}
	return panel.CacheOf(name)
}

// The portable encoder is held to the golden vectors. Their inputs come here in every lane, and in every count.
func TestLanesGiveThePortableBytesOfTheGoldenInputs(t *testing.T) {
	for _, name := range []string{"turbo2", "turbo3", "turbo4"} {
		var golden struct {
			Cases []struct{ Input floattest.Patterns }
		}
		text, err := os.ReadFile("../testdata/" + name + ".json")
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &golden))
		var x []float32
		for _, c := range golden.Cases {
			x = append(x, c.Input...)
		}
		require.NotEmpty(t, x)
		cache := inLanes(t, name)
		for x = slices.Repeat(x, 3); len(x) > 0; x = x[quant.TurboValues:] {
			want, got := make([]byte, cache.Bytes(len(x))), slices.Repeat([]byte{0xa5}, cache.Bytes(len(x)))
			cache.Encode(want, x)
			cache.EncodeInLanes(got, x)
			require.Equal(t, want, got, "%d values of %s", len(x), name)
		}
	}
}

// A NaN must reach the logits, where it is reported.
func TestANaNSpoilsItsOwnBlockAlone(t *testing.T) {
	for _, name := range []string{"q8_0", "turbo2", "turbo3", "turbo4"} {
		cache := inLanes(t, name)
		x, got := slices.Repeat([]float32{1}, 8*cache.BlockValues()), make([]byte, 8*cache.Format.BlockBytes)
		x[3*cache.BlockValues()+5] = float32(math.NaN())
		cache.EncodeInLanes(got, x)
		for block := range 8 {
			half := got[block*cache.Format.BlockBytes:]
			assert.Equal(t, block == 3, math.IsNaN(float64(quant.FromHalf(uint16(half[0])|uint16(half[1])<<8))), "%s, block %d", name, block)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	for _, name := range panel.CacheNames()[1:] {
		cache := inLanes(b, name)
		for _, heads := range []int{1, 8} {
			x, dst := make([]float32, 128*heads), make([]byte, cache.Bytes(128*heads))
			for i := range x {
				x[i] = float32(rand.NormFloat64())
			}
			for way, encode := range map[string]func([]byte, []float32){"portable": cache.Encode, "lanes": cache.EncodeInLanes} {
				b.Run(fmt.Sprint(name, "/", heads, "/", way), func(b *testing.B) {
					for b.Loop() {
						encode(dst, x)
					}
				})
			}
		}
	}
}

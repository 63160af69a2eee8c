package quant

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

type turboBlock = [TurboValues]float32

var turbos = map[string]Turbo{"turbo2": Turbo2, "turbo3": Turbo3, "turbo4": Turbo4}

func TestGoldenTurbo(t *testing.T) {
	for name, turbo := range turbos {
		file := load[struct {
			Bytes int `json:"block_bytes"`
			Cases []struct {
				vector
				Unrotated floattest.Patterns
			}
		}](t, name+".json")
		require.Equal(t, file.Bytes, turbo.Bytes())
		require.NotEmpty(t, file.Cases)
		for _, c := range file.Cases {
			t.Run(fmt.Sprint(turbo, "/", c.Name), func(t *testing.T) {
				require.NotZero(t, len(c.Input)+len(c.Decoded))
				if c.Input != nil {
					got := slices.Repeat([]byte{0xa5}, len(c.Encoded))
					for i := range len(c.Input) / TurboValues {
						turbo.Encode(got[i*file.Bytes:], (*turboBlock)(c.Input[i*TurboValues:]))
					}
					assert.Equal(t, []byte(c.Encoded), got)
				}
				for i := range len(c.Decoded) / TurboValues {
					var got turboBlock
					turbo.Decode(&got, c.Encoded[i*file.Bytes:])
					assert.Equal(t, bitsOf(c.Decoded[i*TurboValues:][:TurboValues]), bitsOf(got[:]))
					UnrotateTurbo(&got)
					assert.Equal(t, bitsOf(c.Unrotated[i*TurboValues:][:TurboValues]), bitsOf(got[:]))
				}
			})
		}
	}
}

func gaussianBlock(random *rand.Rand) (x turboBlock) {
	for j := range x {
		x[j] = float32(random.NormFloat64())
	}
	return x
}

// A kernel that builds its own codec from the exported tables must get the same indices and values.
func TestTurboTablesDescribeTheCodec(t *testing.T) {
	x := gaussianBlock(rand.New(rand.NewPCG(1, 2)))
	before, after := TurboSigns()
	length := math.Sqrt(dot(x[:], x[:]))
	for _, turbo := range turbos {
		var indices [TurboValues]uint8
		var values turboBlock
		block := make([]byte, turbo.Bytes())
		scale := FromHalf(turbo.Quantize(&indices, &x))
		turbo.Encode(block, &x)
		turbo.Decode(&values, block)
		require.Len(t, turbo.Thresholds(), len(turbo.Centroids())-1)
		for i := range indices {
			var y float64
			for j, v := range x {
				y += float64(v*before[j]*after[i]) * float64(1-bits.OnesCount(uint(i&j))%2*2)
			}
			want, _ := slices.BinarySearch(turbo.Thresholds(), float32(y/length/math.Sqrt(TurboValues)))
			assert.Equal(t, want, int(indices[i]), "%v element %d", turbo, i)
			assert.Equal(t, turbo.Centroids()[want]*scale, values[i])
		}
	}
}

func TestTurboDoesNotAllocate(t *testing.T) {
	for _, turbo := range turbos {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			x, block := turboBlock{1, 2, 3}, [66]byte{}
			turbo.Encode(block[:], &x)
			turbo.Decode(&x, block[:])
			UnrotateTurbo(&x)
			RotateTurbo(&x)
		}))
	}
}

func BenchmarkTurboQuantize(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	blocks := make([]turboBlock, 64)
	for i := range blocks {
		blocks[i] = gaussianBlock(random)
	}
	var indices [TurboValues]uint8
	for i := 0; b.Loop(); i++ {
		Turbo3.Quantize(&indices, &blocks[i%len(blocks)])
	}
}

// The golden vectors pack a block's indices as below. A cache has its own order, which the package panel gives.

// Encode writes the block for x to the start of dst. It does the rotating.
func (t Turbo) Encode(dst []byte, x *[TurboValues]float32) {
	var indices [TurboValues]uint8
	binary.LittleEndian.PutUint16(dst, t.Quantize(&indices, x))
	packed := dst[2:t.Bytes()]
	clear(packed)
	low := t.lowBits()
	for j, i := range indices {
		packed[j*low/8] |= i & (1<<low - 1) << (j * low % 8)
		if t == Turbo3 {
			packed[turbo3High+j/8] |= i >> 2 << (j % 8)
		}
	}
}

// Decode fills dst from the block at the start of src. The result is still
// rotated: [UnrotateTurbo] makes it an approximation of what was encoded.
func (t Turbo) Decode(dst *[TurboValues]float32, src []byte) {
	scale, packed := halfAt(src), src[2:t.Bytes()]
	book, low := turboBooks[t], t.lowBits()
	for j := range dst {
		i := packed[j*low/8] >> (j * low % 8) & (1<<low - 1)
		if t == Turbo3 {
			i |= packed[turbo3High+j/8] >> (j % 8) & 1 << 2
		}
		dst[j] = book.centroids[i&15] * scale
	}
}

// turbo3High is where turbo3 keeps the third bit of each index, after the lower two of all.
const turbo3High = 2 * TurboValues / 8

// lowBits is how many bits of an index lie together.
func (t Turbo) lowBits() int { return int(t) &^ 1 }

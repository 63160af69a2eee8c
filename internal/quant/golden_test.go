package quant

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// The vectors in testdata are outputs of the formats' C reference routines. Floats
// are written as their bit patterns, and compared as such.

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.DecodeString(string(text))
	return err
}

type vector struct {
	Name           string
	Type           dtype.Type `json:"type_id"`
	Input, Decoded floattest.Patterns
	Encoded        hexBytes
}

func load[T any](t *testing.T, name string) (file T) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &file))
	return file
}

func bitsOf(values []float32) []uint32 {
	bits := make([]uint32, len(values))
	for i, v := range values {
		bits[i] = math.Float32bits(v)
	}
	return bits
}

func encoded(t dtype.Type, values []float32) []byte {
	out := slices.Repeat([]byte{0xa5}, t.Bytes(len(values)))
	Encode(t, out, values)
	return out
}

func decoded(t dtype.Type, data []byte) []float32 {
	out := make([]float32, len(data)/t.BlockBytes()*t.BlockValues())
	Decode(t, out, data)
	return out
}

func (v vector) check(t *testing.T) {
	t.Run(fmt.Sprint(v.Type, "/", v.Name), func(t *testing.T) {
		require.NotZero(t, len(v.Input)+len(v.Decoded))
		if v.Input != nil {
			assert.Equal(t, []byte(v.Encoded), encoded(v.Type, v.Input))
			// So that it meets every lane, and the portable encoder after them.
			assert.Equal(t, slices.Repeat([]byte(v.Encoded), 9), encoded(v.Type, slices.Repeat(v.Input, 9)))
		}
		if v.Decoded != nil {
			assert.Equal(t, bitsOf(v.Decoded), bitsOf(decoded(v.Type, v.Encoded)))
		}
	})
}

func TestGoldenVectors(t *testing.T) {
	type file struct{ Cases []vector }
	vectors := slices.Concat(load[file](t, "standard.json").Cases, load[file](t, "encoders.json").Cases, load[file](t, "lowbit.json").Cases)
	for name, typ := range map[string]dtype.Type{"tq4_1s.json": dtype.TQ41S, "tq3_1s.json": dtype.TQ31S} {
		for _, v := range load[file](t, name).Cases {
			v.Type = typ
			vectors = append(vectors, v)
		}
	}
	covered := map[dtype.Type]bool{}
	for _, v := range vectors {
		if v.Type.Supported() {
			covered[v.Type] = true
			v.check(t)
		}
	}
	assert.ElementsMatch(t, dtype.All(), slices.Collect(maps.Keys(covered)), "every type needs a vector")
}

func TestGoldenHalf(t *testing.T) {
	half := load[struct {
		Half struct {
			Input  floattest.Patterns
			Output string
		}
	}](t, "primitives.json").Half
	var got []string
	for _, v := range half.Input {
		got = append(got, fmt.Sprintf("%04x", Half(v)))
	}
	require.NotEmpty(t, got)
	assert.Equal(t, strings.Fields(half.Output), got)
}

func TestGoldenRotation(t *testing.T) {
	checked := map[int]bool{}
	for _, c := range load[struct {
		Rotation []struct{ Input, Forward, Inverse floattest.Patterns }
	}](t, "primitives.json").Rotation {
		forward, inverse := slices.Clone(c.Input), slices.Clone(c.Input)
		if len(c.Input) == TurboValues {
			RotateTurbo((*turboBlock)(forward))
			UnrotateTurbo((*turboBlock)(inverse))
		} else {
			Rotate((*[32]float32)(forward))
			Unrotate((*[32]float32)(inverse))
		}
		assert.Equal(t, bitsOf(c.Forward), bitsOf(forward))
		assert.Equal(t, bitsOf(c.Inverse), bitsOf(inverse))
		checked[len(c.Input)] = true
	}
	assert.Len(t, checked, 2)
}

func TestGoldenIndex(t *testing.T) {
	books := map[string]*codebook{"tq4_1s": tq4, "tq3_1s": tq3}
	for name, turbo := range turbos {
		books[name] = turboBooks[turbo]
	}
	for _, c := range load[struct {
		Index []struct {
			Type  string
			Input floattest.Patterns
			Index []int
		}
	}](t, "primitives.json").Index {
		if book, ok := books[c.Type]; ok {
			for i, v := range c.Input {
				assert.Equal(t, c.Index[i], int(book.index(v)), "%s of %g", c.Type, v)
			}
			delete(books, c.Type)
		}
	}
	assert.Empty(t, books)
}

func TestGoldenLevels(t *testing.T) {
	want := load[struct {
		Levels [16]int8 `json:"iq4_values"`
	}](t, "standard.json").Levels
	assert.Equal(t, want, IQ4Levels())
}

package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// counting makes a weight whose bytes are 0, 1, 2 and so on, with a prime period.
func counting(name string, t dtype.Type, shape ...int) *graph.Weight {
	w := &graph.Weight{Name: name, Type: t, Shape: shape}
	data := make([]byte, w.Bytes())
	for i := range data {
		data[i] = byte(i % 251)
	}
	w.Source = graph.Memory{Data: data, RowBytes: w.RowBytes()}
	return w
}

// reference is what the gguf Python package was given to write testdata/reference.gguf.
func reference() *plugin.File {
	return &plugin.File{
		Metadata: plugin.Metadata{
			architectureKey: "test",
			"bool":          true, "bools": []bool{true, false},
			"float32": float32(1.5), "float32s": []float32{1.5, -2},
			"float64": 0.1, "float64s": []float64{0.1, -2},
			"int8": int8(-3), "int8s": []int8{-3, 2},
			"int16": int16(-300), "int16s": []int16{-300, 2},
			"int32": int32(-70000), "int32s": []int32{-70000, 2},
			"int64": int64(-1 << 40), "int64s": []int64{-1 << 40, 2},
			"uint8": uint8(200), "uint8s": []uint8{200, 2},
			"uint16": uint16(300), "uint16s": []uint16{300, 2},
			"uint32": uint32(70000), "uint32s": []uint32{70000, 2},
			"uint64": uint64(1 << 63), "uint64s": []uint64{1 << 63, 2},
			"string": "naïve", "strings": []string{"naïve", ""},
		},
		Weights: []*graph.Weight{
			counting("vector", dtype.F32, 3), counting("matrix", dtype.Q80, 64, 2), counting("experts", dtype.F16, 8, 3, 2),
		},
	}
}

func referenceBytes(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/reference.gguf")
	require.NoError(t, err)
	return data
}

func encode(t testing.TB, file *plugin.File) []byte {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, Write(t.Context(), &out, file, nil))
	return out.Bytes()
}

func save(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func mustOpen(t testing.TB, path string) *File {
	t.Helper()
	f, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

// describe does what Open does, without a file; the weights' rows cannot be read.
func describe(data []byte, needData bool) ([]*graph.Weight, error) {
	h, err := parse(data)
	if err != nil {
		return nil, err
	}
	return weights([]*part{{header: h}}, needData)
}

// inMemory copies weights so that they can be compared.
func inMemory(t *testing.T, weights []*graph.Weight) (copies []*graph.Weight) {
	t.Helper()
	for _, w := range weights {
		rows, err := w.Source.Rows(0, w.Rows(), make([]byte, w.Bytes()))
		require.NoError(t, err)
		c := *w
		c.Source = graph.Memory{Data: bytes.Clone(rows), RowBytes: w.RowBytes()}
		copies = append(copies, &c)
	}
	return copies
}

// patch overwrites data with value, skip bytes after the end of the first marker.
func patch(data []byte, marker string, skip int, value any) []byte {
	data = bytes.Clone(data)
	at := bytes.Index(data, []byte(marker)) + len(marker) + skip
	if _, err := binary.Encode(data[at:], binary.LittleEndian, value); err != nil {
		panic(err)
	}
	return data
}

func TestOpenReadsAnotherWritersFile(t *testing.T) {
	for _, v := range []uint32{2, 3} {
		f := mustOpen(t, save(t, patch(referenceBytes(t), magic, 0, v)))
		assert.Equal(t, reference().Weights, inMemory(t, f.Weights))
		require.NoError(t, f.Close())
		assert.Equal(t, reference().Metadata, f.Metadata, "metadata outlives the mapping")
		_, err := f.Weights[0].Source.Rows(0, 1, nil)
		assert.ErrorContains(t, err, "closed")
	}
}

func TestCutShortAnywhere(t *testing.T) {
	data := referenceBytes(t)
	tableEnd := bytes.Index(data, []byte("experts")) + len("experts") + 4 + 3*8 + 4 + 8
	for size := range data {
		_, err := describe(data[:size], true)
		require.ErrorContains(t, err, "incomplete", "at %d bytes", size)
		_, err = describe(data[:size], false)
		require.Equal(t, size >= tableEnd, err == nil, "the header alone at %d bytes: %v", size, err)
	}

	path := save(t, data[:tableEnd])
	_, err := Open(path)
	assert.ErrorContains(t, err, path+": the file is incomplete")
	f, err := OpenHeader(path)
	require.NoError(t, err)
	_, err = f.Weights[0].Source.Rows(0, 1, nil)
	assert.ErrorContains(t, err, "incomplete")
	assert.NoError(t, f.Close())
}

func TestRefusals(t *testing.T) {
	good := referenceBytes(t)
	// After a matrix's name come its number of dimensions and then these.
	const cols, rows, typeID, offset = 4, 12, 20, 24
	aligned := encode(t, &plugin.File{Metadata: plugin.Metadata{alignmentKey: uint32(64)}})
	for want, data := range map[string][]byte{
		"git lfs pull":                     []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
		"old GGML":                         []byte("tjgg\x03\x00\x00\x00"),
		"a safetensors file":               []byte("\x02\x00\x00\x00\x00\x00\x00\x00{}"),
		"PyTorch":                          []byte("PK\x03\x04\x00\x00"),
		"web page":                         []byte("\n<!DOCTYPE html>"),
		"not a GGUF file":                  []byte("hello"),
		"version 1 is not":                 patch(good, magic, 0, uint32(1)),
		"big-endian":                       patch(good, magic, 0, uint32(3<<24)),
		"claims 1099511627776 tensors":     patch(good, magic, 4, uint64(1<<40)),
		"1099511627776 keys":               patch(good, magic, 12, uint64(1<<40)),
		`"bool" has the unknown value`:     patch(good, "bool", 0, uint32(13)),
		"arrays within an array":           patch(good, "bools", 4, uint32(kindArray)),
		`key "int32" appears twice`:        patch(good, "int16", -2, []byte("32")),
		`tensor "vector" appears twice`:    patch(good, "matrix", -6, []byte("vector")),
		"5 dimensions":                     patch(good, "matrix", 0, uint32(5)),
		"impossible dimension 0":           patch(good, "matrix", rows, uint64(0)),
		"impossible dimension 28823037615": patch(good, "matrix", rows, uint64(1<<58)),
		"Q8_0 needs a multiple of 32":      patch(good, "matrix", cols, uint64(48)),
		`"matrix" overlaps`:                patch(good, "matrix", rows, uint64(3)),
		`"vector" overlaps`:                patch(good, "matrix", offset, uint64(0)),
		"offset 33, not a multiple of 32":  patch(good, "matrix", offset, uint64(33)),
		"impossible offset":                patch(good, "matrix", offset, int64(-32)),
		"convert it with --fp8-as-q8":      patch(good, "matrix", typeID, uint32(43)),
		"weight type 999":                  patch(good, "matrix", typeID, uint32(999)),
		"48, not a power of two":           patch(aligned, alignmentKey, 4, uint32(48)),
		"0, not a power of two":            patch(aligned, alignmentKey, 4, uint32(0)),

		"Q1_0, which is not supported; the supported types are F32, F16, Q4_0": patch(good, "matrix", typeID, uint32(41)),
	} {
		_, err := Open(save(t, data))
		assert.ErrorContains(t, err, want)
	}
}

// A wrong length in a large file may well fit inside it.
func TestWrongLengthsAllocateLittle(t *testing.T) {
	good := referenceBytes(t)
	for key, skip := range map[string]int{"string": 4, "strings": 8, "uint8s": 8, "float64s": 8} {
		for _, length := range []uint64{1 << 29, 1 << 61, 1<<64 - 1} {
			path := save(t, patch(good, key, skip, length))
			require.NoError(t, os.Truncate(path, 1<<30))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Open(path)
			runtime.ReadMemStats(&after)
			assert.Error(t, err)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20), "%s of length %d", key, length)
		}
	}
}

func vocabulary() *plugin.File {
	tokens := make([]string, 150_000)
	for i := range tokens {
		tokens[i] = fmt.Sprint("token", i)
	}
	return &plugin.File{Metadata: plugin.Metadata{"tokens": tokens, "types": make([]int32, len(tokens)), "merges": []string{}}}
}

func TestVocabularyOnly(t *testing.T) {
	want := vocabulary()
	data := encode(t, want)
	assert.Equal(t, *want, mustOpen(t, save(t, data)).File)
	assert.Less(t, testing.AllocsPerRun(1, func() { _, _ = parse(data) }), 50.0, "no allocation for each token")
}

func BenchmarkOpenVocabulary(b *testing.B) {
	path := save(b, encode(b, vocabulary()))
	for b.Loop() {
		f, err := Open(path)
		require.NoError(b, err)
		require.NoError(b, f.Close())
	}
}

// numbered returns a file of tensors with these numbers of blocks, all stored as t
// and labelled id.
func numbered(tb testing.TB, t dtype.Type, id uint32, blocks ...int) []byte {
	tb.Helper()
	file := &plugin.File{}
	for i, n := range blocks {
		file.Weights = append(file.Weights, counting(fmt.Sprint("tensor", i), t, 32*n))
	}
	data := encode(tb, file)
	for _, w := range file.Weights {
		data = patch(data, w.Name, 4+8, id)
	}
	return data
}

func TestAmbiguousIDs(t *testing.T) {
	for _, c := range []struct {
		stored  dtype.Type
		id      uint32
		blocks  []int
		refusal string
	}{
		{dtype.TQ31S, 44, []int{16, 16}, ""},
		{dtype.TQ31S, 45, []int{16, 16}, ""},
		{dtype.TQ41S, 45, []int{16, 16}, ""},
		{dtype.TQ41S, 46, []int{16, 16}, ""},
		{dtype.TQ41S, 45, []int{16}, ""},
		{dtype.TQ41S, 45, []int{1, 16}, ""}, // one block fits both, and follows the other tensor
		{dtype.TQ31S, 45, []int{1}, ""},     // or else the present numbering
		{dtype.TQ41S, 46, []int{1}, ""},
		{dtype.TQ41S, 44, []int{16, 16}, "44 with 20 bytes a block, which is not supported"},
		{dtype.TQ31S, 46, []int{16, 16}, "TQ3_4S, which is not supported"},
		{dtype.Q40, 45, []int{16, 16}, "fits neither"},
		{dtype.Q80, 46, []int{16}, "fits neither"},
	} {
		got, err := describe(numbered(t, c.stored, c.id, c.blocks...), true)
		if c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal, c)
			continue
		}
		require.NoError(t, err, c)
		for _, w := range got {
			assert.Equal(t, c.stored, w.Type, c)
		}
	}
}

// Cut to four fifths, a last TQ4_1S tensor has just the size of a TQ3_1S one.
func TestCuttingShortChangesNoType(t *testing.T) {
	for _, id := range []uint32{45, 46} {
		data := numbered(t, dtype.TQ41S, id, 16, 16)
		for size := len(data) - 2*dtype.TQ41S.Bytes(16*32); size < len(data); size++ {
			_, err := describe(data[:size], true)
			require.ErrorContains(t, err, "incomplete", "id %d at %d bytes", id, size)
			got, err := describe(data[:size], false)
			require.NoError(t, err)
			require.Equal(t, dtype.TQ41S, got[1].Type)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(referenceBytes(f))
	f.Add(numbered(f, dtype.TQ41S, 45, 1, 16))
	f.Add(encode(f, &plugin.File{Metadata: plugin.Metadata{alignmentKey: uint32(8)}, Weights: reference().Weights}))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, headerErr := describe(data, false)
		all, err := describe(data, true)
		if err != nil {
			return
		}
		require.NoError(t, headerErr)
		total := 0
		for _, w := range all {
			require.True(t, storable(w))
			require.Positive(t, w.Bytes())
			require.LessOrEqual(t, w.Source.(mmap.Rows).Offset+w.Bytes(), len(data))
			total += w.Bytes()
		}
		require.LessOrEqual(t, total, len(data))
	})
}

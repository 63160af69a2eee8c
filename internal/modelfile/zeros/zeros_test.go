package zeros_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/modelfile/safetensors"
	"github.com/jacquard/jacquard/internal/modelfile/zeros"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

const rowBytes, rows = 1024, 64

// file is tensors in memory, in the order of their data.
type file []*graph.Weight

// trained has two layers, and then the tensors named.
func trained(last ...string) (f file) {
	names := []string{"token_embd.weight"}
	for i := range 2 {
		for _, name := range []string{"attn_norm", "attn_output", "ffn_norm", "ffn_up", "ffn_down"} {
			names = append(names, fmt.Sprintf("blk.%d.%s.weight", i, name))
		}
	}
	random := rand.NewChaCha8([32]byte{})
	for _, name := range append(names, last...) {
		w := &graph.Weight{Name: name, Type: dtype.F16, Shape: []int{rowBytes / 2, rows}}
		if strings.Contains(name, "norm") || strings.Contains(name, "bias") {
			w.Shape = w.Shape[:1]
		}
		data := make([]byte, w.Bytes())
		_, _ = random.Read(data)
		w.Source = graph.Memory{Data: data, RowBytes: rowBytes}
		f = append(f, w)
	}
	return f
}

func bytesOf(w *graph.Weight) []byte { return w.Source.(graph.Memory).Data }

// endingInZeros clears the last n bytes.
func (f file) endingInZeros(n int) file {
	for _, w := range slices.Backward(f) {
		data := bytesOf(w)
		clear(data[max(0, len(data)-n):])
		n = max(0, n-len(data))
	}
	return f
}

// keeping clears each byte of the tensors from the first on, unless it is kept.
func (f file) keeping(first int, kept func(row, column int) bool) file {
	for _, w := range f[first:] {
		for i := range bytesOf(w) {
			if !kept(i/rowBytes, i%rowBytes) {
				bytesOf(w)[i] = 0
			}
		}
	}
	return f
}

const matrix = rows * rowBytes

func TestZerosThatNoSoundFileEndsIn(t *testing.T) {
	for name, f := range map[string]file{
		"part of a row":                  trained().endingInZeros(300),
		"some rows and part of one":      trained("output.weight").endingInZeros(2*rowBytes + 100),
		"most rows":                      trained("output.weight").endingInZeros(matrix / 2),
		"part of a norm":                 trained("model.norm.weight").endingInZeros(300),
		"the last norm":                  trained("output_norm.weight").endingInZeros(rowBytes),
		"the output matrix":              trained("lm_head.weight").endingInZeros(matrix),
		"a row, and the next matrix":     trained().endingInZeros(matrix + rowBytes),
		"a norm and the matrices beyond": trained().endingInZeros(2*matrix + rowBytes),
		"all of a part":                  trained().endingInZeros(2 * matrix)[9:],
	} {
		assert.ErrorIs(t, zeros.CheckTail(f), zeros.ErrIncomplete, name)
	}
}

func TestZerosThatASoundFileMayEndIn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, f := range map[string]file{
		"none":                  trained(),
		"no tensors":            nil,
		"a few values":          trained().endingInZeros(40),
		"a bias":                trained("blk.1.ffn_down.bias").endingInZeros(rowBytes),
		"a padded bias":         trained("blk.1.ffn_down.bias").endingInZeros(300),
		"Gemma's norm of ones":  trained("model.norm.weight").endingInZeros(rowBytes),
		"unused tokens":         trained("output.weight").endingInZeros(12 * rowBytes),
		"a zero before them":    trained("output.weight").endingInZeros(12*rowBytes + 2),
		"padded columns":        trained().keeping(10, func(_, column int) bool { return column < 600 }),
		"padded both ways":      trained().keeping(10, func(row, column int) bool { return row < 60 && column < 900 }),
		"an emptied layer":      trained().endingInZeros(2 * matrix),
		"a table made by hand":  trained("output.weight").keeping(11, func(row, column int) bool { return row < 9 && column/2 == row }),
		"no layers to speak of": trained().keeping(1, func(int, int) bool { return false }),
		"half pruned":           trained().keeping(10, func(int, int) bool { return random.IntN(2) == 0 }),
	} {
		assert.NoError(t, zeros.CheckTail(f), name)
	}
}

// Only one that stops just at the end of a row can pass for padding.
func TestADownloadThatStopsAnywhereIsFound(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		lost := 256 + random.IntN(7*matrix)
		if lost%rowBytes > 20 {
			assert.Error(t, zeros.CheckTail(trained().endingInZeros(lost)), "%d bytes lost", lost)
		}
	}
}

func TestGaps(t *testing.T) {
	gap := func(name string, lo, hi int) *zeros.Gap {
		w := trained(name)[11]
		clear(bytesOf(w)[lo:hi])
		found, err := zeros.FindGap(w)
		require.NoError(t, err)
		return found
	}
	for _, want := range []zeros.Gap{{0, matrix}, {5000, 5300}, {0, 300}, {4096, 6000}, {100, 4096}, {matrix / 4, 3 * matrix / 4}} {
		assert.Equal(t, &want, gap("blk.2.attn_q.weight", want.Start, want.End))
	}
	assert.NotNil(t, gap("blk.2.attn_norm.weight", 0, rowBytes))
	assert.NotNil(t, gap("model.norm.weight", 100, 400))

	assert.Nil(t, gap("output.weight", 3*rowBytes, 9*rowBytes), "unused tokens")
	assert.Nil(t, gap("blk.2.attn_q.bias", 0, rowBytes))
	assert.Nil(t, gap("model.norm.weight", 0, rowBytes))
	padded, err := zeros.FindGap(trained().keeping(10, func(row, column int) bool { return row < 60 && column < 600 })[10])
	require.NoError(t, err)
	assert.Nil(t, padded)
}

// opener opens a model's file, and calls use with its tensors.
type opener func(path string, use func([]*graph.Weight)) error

func openGGUF(path string, use func([]*graph.Weight)) error {
	f, err := gguf.Open(path)
	if err != nil {
		return err
	}
	use(f.Weights)
	return f.Close()
}

func openSafetensors(path string, use func([]*graph.Weight)) error {
	f, err := safetensors.Open(path)
	if err != nil {
		return err
	}
	use(f.Weights)
	return f.Close()
}

// assertTold sees that a sound file passes, and that it does not with zeros from any of some places on.
func assertTold(t *testing.T, open opener, path string) {
	t.Helper()
	require.NoError(t, open(path, func(weights []*graph.Weight) {
		for _, w := range weights {
			gap, err := zeros.FindGap(w)
			require.NoError(t, err)
			assert.Nil(t, gap, "%s in %s", w.Name, path)
		}
	}))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	damaged := filepath.Join(t.TempDir(), filepath.Base(path))
	for _, kept := range []int{len(data) * 3 / 4, len(data) / 2, len(data) / 10, 700, 30, 0} {
		require.NoError(t, os.WriteFile(damaged, data[:kept], 0o600))
		require.NoError(t, os.Truncate(damaged, int64(len(data))))
		assert.ErrorIs(t, open(damaged, func([]*graph.Weight) {}), zeros.ErrIncomplete, "%d bytes of %s", kept, path)
	}
}

func TestEveryFamilyInBothFormats(t *testing.T) {
	for _, name := range testmodel.Names() {
		assertTold(t, openGGUF, testmodel.GGUF(t, name, dtype.F16))
		shards, err := filepath.Glob(filepath.Join(testmodel.Folder(t, name), "*.safetensors"))
		require.NoError(t, err)
		for _, shard := range shards {
			assertTold(t, openSafetensors, shard)
		}
	}
}

func TestPublishedModels(t *testing.T) {
	assertTold(t, openGGUF, testenv.RealGGUF(t))
	assertTold(t, openGGUF, testenv.RealGemma(t))
	assertTold(t, openSafetensors, filepath.Join(testenv.RealFolder(t), "model.safetensors"))
}

func FuzzAnyBytesInAnyShape(f *testing.F) {
	f.Add(append([]byte(strings.Repeat("weights", 100)), make([]byte, 900)...), uint8(20))
	f.Fuzz(func(t *testing.T, data []byte, cols uint8) {
		size := 2 * (1 + int(cols))
		if len(data) < size {
			t.Skip()
		}
		data = data[:len(data)/size*size]
		w := &graph.Weight{Name: "blk.0.ffn_up.weight", Type: dtype.F16, Shape: []int{size / 2, len(data) / size}}
		w.Source = graph.Memory{Data: data, RowBytes: size}
		if zeros.CheckTail([]*graph.Weight{w}) != nil {
			assert.Zero(t, data[len(data)-1])
		}
		gap, err := zeros.FindGap(w)
		require.NoError(t, err)
		if gap != nil {
			assert.Equal(t, make([]byte, gap.End-gap.Start), data[gap.Start:gap.End])
		}
	})
}

// BenchmarkCheckTail is what opening a sound file pays. Each check releases its page, so the next faults it in again.
func BenchmarkCheckTail(b *testing.B) {
	require.NoError(b, openGGUF(testenv.RealGGUF(b), func(weights []*graph.Weight) {
		for b.Loop() {
			require.NoError(b, zeros.CheckTail(weights))
		}
	}))
}

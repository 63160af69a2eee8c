package modelfile

import (
	"bytes"
	"io"
	"math"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/modelfile/gguf"
	"github.com/jacquard/jacquard/internal/sys/atomicfile"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
	"github.com/jacquard/jacquard/models/llama"
)

// llamaCPP runs one of its programs and returns the standard output.
func llamaCPP(t *testing.T, tool string, args ...string) string {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), testenv.LlamaTool(t, tool), args...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	require.NoError(t, err, "%s", &log)
	return string(out)
}

const prompt = "The capital of France is"

// complete has llama.cpp load a model, check its tensors and go on from the prompt.
func complete(t *testing.T, model string) string {
	t.Helper()
	return llamaCPP(t, "llama-completion", "-m", model, "--check-tensors", "-p", prompt,
		"-n", "8", "-c", "256", "-t", "1", "--temp", "0", "-no-cnv")
}

func saved(t *testing.T, file *plugin.File) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	require.NoError(t, atomicfile.Write(path, func(w io.Writer) error { return gguf.Write(t.Context(), w, file, nil) }))
	return path
}

// byBoth returns the paths of source as quantised here and by llama.cpp.
func byBoth(t *testing.T, source string, target Target, pure bool) (ours, theirs string) {
	t.Helper()
	theirs = filepath.Join(t.TempDir(), "theirs.gguf")
	llamaCPP(t, "llama-quantize", append(lo.Ternary(pure, []string{"--pure"}, nil), source, theirs, string(target), "2")...)
	file, err := Requantize(mustOpen(t, source), target, pure)
	require.NoError(t, err)
	return saved(t, file), theirs
}

// assertSame leaves out the bytes of the K types, whose encoders differ.
func assertSame(t *testing.T, want, got *plugin.File) {
	t.Helper()
	require.Equal(t, typesOf(want), typesOf(got))
	for _, w := range want.Weights {
		g := find(got, w.Name)
		require.Equal(t, w.Shape, g.Shape, w.Name)
		if fallbacks[w.Type] == 0 {
			assert.True(t, bytes.Equal(lo.Must(rowsOf(w, 0, w.Rows())), lo.Must(rowsOf(g, 0, g.Rows()))), w.Name)
		}
	}
}

func fixture(t *testing.T, name string) *plugin.File {
	t.Helper()
	return mustOpen(t, testenv.Shared(t, "fixtures/"+name))
}

// unquantized has the fixtures' structure, and new weights in F32.
func unquantized(t *testing.T) *plugin.File {
	t.Helper()
	file := fixture(t, "llama-tq4_1s.gguf")
	file.Metadata[fileTypeKey] = fileTypes[dtype.F32]
	file.Weights = lo.Map(file.Weights, func(w *graph.Weight, _ int) *graph.Weight { return gaussian(w.Name, w.Shape...) })
	return file
}

func TestRealModelAgainstLlamaCPP(t *testing.T) {
	testenv.LlamaTool(t, "llama-quantize")
	source := saved(t, mustOpen(t, testenv.RealFolder(t), llama.New()))
	for _, target := range []Target{"Q8_0", "Q4_0"} {
		ours, theirs := byBoth(t, source, target, true)
		got, want := mustOpen(t, ours), mustOpen(t, theirs)
		assertSame(t, want, got)
		assert.True(t, assert.ObjectsAreEqual(want.Metadata, got.Metadata), "the metadata of %s", target)

		answer := complete(t, ours)
		assert.Equal(t, complete(t, theirs), answer, target)
		if target == "Q8_0" { // at four bits throughout, so small a model forgets
			assert.Contains(t, answer, "Paris")
		}
	}
}

func TestRecipeAgainstLlamaCPP(t *testing.T) {
	source := unquantized(t)
	ours, theirs := byBoth(t, saved(t, source), "Q4_0", false)
	assertSame(t, mustOpen(t, theirs), mustOpen(t, ours))
	assert.Contains(t, complete(t, ours), prompt)

	exact := valuesOf(t, find(source, embeddingName))
	q6Error := func(path string) (sum float64) {
		w := find(mustOpen(t, path), embeddingName)
		require.Equal(t, dtype.Q6K, w.Type)
		for i, v := range valuesOf(t, w) {
			sum += math.Pow(float64(v-exact[i]), 2)
		}
		return sum
	}
	assert.LessOrEqual(t, q6Error(ours), q6Error(theirs))
}

func TestRecipeAgainstTheTurboQuantFork(t *testing.T) {
	for name, target := range map[string]Target{"llama-tq4_1s.gguf": "TQ4_1S", "llama-tq3_1s.gguf": "TQ3_1S"} {
		got, err := Requantize(unquantized(t), target, false)
		require.NoError(t, err)
		want := fixture(t, name)
		assert.Equal(t, typesOf(want), typesOf(got))
		assert.Equal(t, want.Metadata[fileTypeKey], got.Metadata[fileTypeKey])
	}
}

func TestSplitByLlamaCPP(t *testing.T) {
	whole, dir := unquantized(t), t.TempDir()
	llamaCPP(t, "llama-gguf-split", "--split-max-tensors", "7", "--no-tensor-first-split", saved(t, whole), filepath.Join(dir, "m"))
	parts, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Greater(t, len(parts), 2)
	for _, path := range append(parts, dir) {
		got := mustOpen(t, path)
		assertSame(t, whole, got)
		assert.Subset(t, got.Metadata, whole.Metadata)
	}
}

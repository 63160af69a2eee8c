package gguf

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/plugin"
)

// split writes the reference model with one tensor in each part, and returns the paths.
func split(t *testing.T, pattern string, tensors int32) (paths []string) {
	t.Helper()
	dir, whole := t.TempDir(), reference()
	for i := range whole.Weights {
		metadata := plugin.Metadata{}
		if i == 0 {
			metadata = whole.Metadata
		}
		metadata[splitIndexKey], metadata[splitCountKey], metadata[splitTensorsKey] = uint16(i), uint16(3), tensors
		paths = append(paths, filepath.Join(dir, fmt.Sprintf(pattern, i+1)))
		require.NoError(t, os.WriteFile(paths[i], encode(t, &plugin.File{Metadata: metadata, Weights: whole.Weights[i : i+1]}), 0o600))
	}
	return paths
}

func TestAnyPartNamesTheModel(t *testing.T) {
	for _, pattern := range []string{"m-%05d-of-00003.gguf", "M 100%%-%05d-OF-00003.GGUF"} {
		paths := split(t, pattern, 3)
		for _, path := range paths {
			f := mustOpen(t, path)
			assert.Equal(t, "test", f.Metadata[architectureKey])
			assert.Equal(t, reference().Weights, inMemory(t, f.Weights))
			assert.Equal(t, paths[0], FirstPart(path))
		}
	}
}

func TestBrokenSplits(t *testing.T) {
	const pattern = "m-%05d-of-00003.gguf"
	for want, breakIt := range map[string]func(paths []string) error{
		"incomplete: part 2 of 3":                       func(p []string) error { return os.Remove(p[1]) },
		"00003-of-00003.gguf: the file is incomplete":   func(p []string) error { return os.Truncate(p[2], 200) },
		"should be part 2 of 3, but says it is part 3 ": func(p []string) error { return os.Rename(p[2], p[1]) },
	} {
		paths := split(t, pattern, 3)
		require.NoError(t, breakIt(paths))
		_, err := Open(paths[0])
		assert.ErrorContains(t, err, want)
	}
	_, err := Open(split(t, "part%d.gguf", 3)[0])
	assert.ErrorContains(t, err, "NAME-00001-of-00003.gguf")
	_, err = Open(split(t, pattern, 4)[0])
	assert.ErrorContains(t, err, "3 tensors where the model has 4")
}

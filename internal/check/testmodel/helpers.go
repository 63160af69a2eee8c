package testmodel

import (
	"context"
	"path/filepath"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// T is what the helpers need of a testing.TB. The commands link this package, so
// it imports no test library.
type T interface {
	Helper()
	Context() context.Context
	TempDir() string
	Fatalf(format string, args ...any)
}

// Folder writes a tiny model as a Hugging Face folder that lasts for the test.
func Folder(t T, name string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, find(t, name).writeFolder(dir))
	return dir
}

// GGUF writes a tiny model, with every matrix in one type, to a file that lasts
// for the test.
func GGUF(t T, name string, typ dtype.Type) string {
	t.Helper()
	file, err := File(name, typ)
	must(t, err)
	path := filepath.Join(t.TempDir(), name+".gguf")
	must(t, Write(t.Context(), path, file))
	return path
}

// Checkpoint gives a tiny model as a plugin.Importer receives it.
func Checkpoint(t T, name string) (config map[string]any, tensors []*graph.Weight) {
	t.Helper()
	s := find(t, name)
	return s.config(), s.tensors(s.stored, dtype.F32)
}

func find(t T, name string) spec {
	t.Helper()
	s, ok := tinySpec(name)
	if !ok {
		t.Fatalf("there is no tiny model %q", name)
	}
	return s
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("writing a tiny model: %v", err)
	}
}

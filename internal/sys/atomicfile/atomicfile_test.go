package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

// contents maps the name of everything in dir to what it holds.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	all := map[string]string{}
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(dir, e.Name()))
		require.NoError(t, err)
		all[e.Name()] = string(data)
	}
	return all
}

func unixOnly(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions and symbolic links")
	}
}

func TestWriteCreatesAndReplaces(t *testing.T) {
	for _, name := range []string{"out", strings.Repeat("n", 250)} {
		dir := t.TempDir()
		t.Chdir(dir)
		require.NoError(t, Write(name, text("first and longer")))
		require.NoError(t, Write(filepath.Join(dir, name), text("second")))
		assert.Equal(t, map[string]string{name: "second"}, contents(t, dir))
	}
}

func TestFailureLeavesTheOldFile(t *testing.T) {
	dir, full := t.TempDir(), errors.New("the disk is full")
	path := filepath.Join(dir, "out")
	require.NoError(t, Write(path, text("old")))
	halfway := func(w io.Writer) error {
		require.NoError(t, text(strings.Repeat("new", 1<<16))(w))
		seen, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "old", string(seen), "what a reader sees meanwhile")
		return full
	}
	assert.ErrorIs(t, Write(path, halfway), full)
	assert.ErrorIs(t, Write(filepath.Join(dir, "other"), halfway), full)
	assert.Panics(t, func() { _ = Write(path, func(io.Writer) error { panic("bug") }) })
	assert.ErrorIs(t, Update(path, func([]byte) ([]byte, error) { return []byte("new"), full }), full)
	assert.Equal(t, map[string]string{"out": "old"}, contents(t, dir))
}

func TestWhatAKilledWriterLeftIsCleared(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	require.NoError(t, os.WriteFile(beside(path, "tmp"), []byte("half of something"), 0o600))
	require.NoError(t, os.WriteFile(beside(path, "lock"), nil, 0o600))
	require.NoError(t, Write(path, text("new")))
	assert.Equal(t, map[string]string{"out": "new"}, contents(t, dir))
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	assert.ErrorIs(t, Write(filepath.Join(dir, "absent", "out"), text("")), fs.ErrNotExist)
	assert.ErrorContains(t, Write(dir, text("")), "not a regular file")
	assert.Empty(t, contents(t, dir))
}

func TestPermissionsAreKept(t *testing.T) {
	unixOnly(t)
	path := filepath.Join(t.TempDir(), "out")
	for _, mode := range []fs.FileMode{0o600, 0o775} {
		require.NoError(t, Write(path, text("old")))
		require.NoError(t, os.Chmod(path, mode))
		require.NoError(t, Write(path, text("new")))
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode())
	}
}

func TestLinksAreFollowed(t *testing.T) {
	unixOnly(t)
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(root, "a", "b"), 0o700))
	require.NoError(t, os.Symlink("a/b", filepath.Join(root, "shortcut")))
	link := filepath.Join(root, "shortcut", "link")
	require.NoError(t, os.Symlink("../target", link))
	for _, want := range []string{"through a dangling link", "through a live one"} {
		require.NoError(t, Write(link, text(want)))
		got, err := os.ReadFile(filepath.Join(root, "a", "target"))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}

	loop := filepath.Join(root, "loop")
	require.NoError(t, os.Symlink("loop", loop))
	assert.ErrorContains(t, Write(loop, text("")), "form a loop")
}

func TestUpdate(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	keep := func(old []byte) ([]byte, error) { return old, nil }
	require.NoError(t, Update(path, keep))
	assert.Empty(t, contents(t, dir))

	require.NoError(t, Update(path, func(old []byte) ([]byte, error) {
		assert.Nil(t, old)
		return []byte("cat"), nil
	}))
	require.NoError(t, Update(path, func(old []byte) ([]byte, error) {
		old[0] = 'b' // an edit in place is still a change
		return old, nil
	}))
	before, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, Update(path, keep))
	after, err := os.Stat(path)
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after), "an unchanged file is not replaced")
	assert.Equal(t, map[string]string{"out": "bat"}, contents(t, dir))
}

// Each call opens the lock file anew, so goroutines contend as processes would.
func TestNoUpdateIsLost(t *testing.T) {
	const writers, each = 8, 10
	dir := t.TempDir()
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for range each {
				assert.NoError(t, Update(filepath.Join(dir, "tally"), func(old []byte) ([]byte, error) {
					runtime.Gosched()
					return append(old, '|'), nil
				}))
			}
		})
	}
	group.Wait()
	assert.Equal(t, map[string]string{"tally": strings.Repeat("|", writers*each)}, contents(t, dir))
}

package mmap

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mapped(t *testing.T, contents []byte) (*Region, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, os.WriteFile(path, contents, 0o600))
	region, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, region.Close()) })
	return region, path
}

func TestOpen(t *testing.T) {
	contents := bytes.Repeat([]byte("weights"), 5000)
	region, _ := mapped(t, contents)
	assert.Equal(t, contents, region.Bytes())
	for _, r := range [][2]int{{5, 9000}, {-1, math.MaxInt}, {7, 7}, {9000, 5}} {
		region.Release(r[0], r[1])
		assert.Equal(t, contents, region.Bytes(), "after releasing %v", r)
	}
	require.NoError(t, region.Close())
	assert.Nil(t, region.Bytes())
	region.Release(0, 10)

	empty, _ := mapped(t, nil)
	assert.Empty(t, empty.Bytes())
}

func TestOpenRefusals(t *testing.T) {
	_, err := Open(filepath.Join(t.TempDir(), "absent"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = Open(t.TempDir())
	assert.ErrorContains(t, err, "not a regular file")
}

func TestRows(t *testing.T) {
	region, _ := mapped(t, []byte("--aaabbbccc"))
	source := Rows{Region: region, Offset: 2, RowBytes: 3}
	rows, err := source.Rows(1, 3, nil)
	require.NoError(t, err)
	assert.Equal(t, "bbbccc", string(rows))

	_, err = source.Rows(2, 4, nil)
	assert.ErrorContains(t, err, "incomplete")
	require.NoError(t, region.Close())
	_, err = source.Rows(0, 1, nil)
	assert.ErrorContains(t, err, "closed")
}

func TestAnonymous(t *testing.T) {
	for _, size := range []int{0, 1, 5000, hugePage, 2*hugePage + 1} {
		region, err := Anonymous(size)
		require.NoError(t, err)
		region.AdviseHuge()
		data := region.Bytes()
		assert.Equal(t, size, cap(data))
		assert.Equal(t, size, bytes.Count(data, []byte{0}))
		if size >= hugePage {
			assert.Zero(t, address(data)%hugePage)
		}
		if size > 0 {
			data[size-1] = 7
			region.Release(0, size)
			assert.Equal(t, byte(7), data[size-1], "Release must not lose the only copy")
		}
		assert.NoError(t, region.Close())
	}
	for _, size := range []int{-1, 1 << 62, math.MaxInt} {
		_, err := Anonymous(size)
		assert.ErrorContains(t, err, "bytes of memory")
	}
}

func TestGuardCatchesATruncatedFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses to cut a mapped file short")
	}
	region, path := mapped(t, make([]byte, 1<<18))
	require.NoError(t, os.Truncate(path, 10))
	err := Guard(func() error {
		copy(make([]byte, 1<<18), region.Bytes())
		return nil
	})
	assert.ErrorIs(t, err, ErrFault)
	assert.False(t, debug.SetPanicOnFault(false), "the goroutine's setting is restored")
}

func TestGuardHidesNothingElse(t *testing.T) {
	assert.NoError(t, Guard(func() error { return nil }))
	assert.ErrorIs(t, Guard(func() error { return errors.ErrUnsupported }), errors.ErrUnsupported)
	assert.PanicsWithValue(t, "bug", func() { _ = Guard(func() error { panic("bug") }) })
	assert.Panics(t, func() { _ = Guard(func() error { return *map[int]*error{}[0] }) }, "a nil pointer is a bug, not a bad file")
}

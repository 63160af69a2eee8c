package dynlib_test

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/internal/dynlib"
)

func TestEveryMissingLibraryIsNamed(t *testing.T) {
	_, err := dynlib.Open("libabsent.so.7", "libabsent.so.6")
	assert.Regexp(t, `^cannot load libabsent.so.7: .*; nor libabsent.so.6: `, err)
}

func TestEveryMissingFunctionIsNamed(t *testing.T) {
	libc, err := dynlib.Open("libc.so.6")
	require.NoError(t, err)
	var f, g, h dynlib.Function
	err = libc.Bind(map[string]*dynlib.Function{"second": &f, "strlen": &g, "first": &h})
	assert.EqualError(t, err, "libc.so.6 lacks first, second: it may be too old")
}

func TestCalls(t *testing.T) {
	libc, err := dynlib.Open("libabsent.so", "libc.so.6")
	require.NoError(t, err)
	text := libc.Find("strdup").Call(uintptr(unsafe.Pointer(dynlib.CString("loom"))))
	defer libc.Find("free").Call(text)
	assert.Equal(t, "loom", dynlib.String(text))
	assert.Equal(t, "loom", dynlib.Text(dynlib.Bytes(text, 5)))
	assert.Empty(t, dynlib.String(0))

	strlen, args := libc.Find("strlen"), []uintptr{text}
	assert.EqualValues(t, 4, strlen.Call(args...))
	assert.Zero(t, testing.AllocsPerRun(100, func() { strlen.Call(args...) }))
}

// libanl comes with glibc, and nothing here links it.
func TestALibraryIsFoundWithoutBeingLoaded(t *testing.T) {
	assert.True(t, dynlib.Missing("libabsent.so.7", filepath.Join(t.TempDir(), "libabsent.so")))
	for _, there := range []string{"libanl.so.1", "libc.so.6", os.DevNull} {
		assert.False(t, dynlib.Missing("libabsent.so.7", there), there)
	}
	mapped, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	assert.NotContains(t, string(mapped), "libanl")
}

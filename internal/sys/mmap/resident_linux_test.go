package mmap

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// residentPages counts the pages of data that the process has in memory.
func residentPages(t *testing.T, data []byte) (resident int) {
	t.Helper()
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		t.Skipf("this kernel does not show which pages are resident: %v", err)
	}
	defer func() { assert.NoError(t, pagemap.Close()) }()
	entries := make([]byte, len(data)/os.Getpagesize()*8)
	_, err = pagemap.ReadAt(entries, int64(address(data))/int64(os.Getpagesize())*8)
	require.NoError(t, err)
	for ; len(entries) > 0; entries = entries[8:] {
		resident += int(binary.NativeEndian.Uint64(entries) >> 63)
	}
	return resident
}

func TestRowsShorterThanAPageAreReleased(t *testing.T) {
	const rows, rowBytes = 1 << 10, 960
	region, _ := mapped(t, make([]byte, rows*rowBytes))
	require.Equal(t, rows*rowBytes, bytes.Count(region.Bytes(), []byte{0}))
	require.Positive(t, residentPages(t, region.Bytes()))
	for row := range rows {
		Rows{Region: region, RowBytes: rowBytes}.Release(row, row+1)
	}
	assert.Zero(t, residentPages(t, region.Bytes()))
}

func TestAnonymousMemoryIsLazy(t *testing.T) {
	region, err := Anonymous(4 * hugePage)
	require.NoError(t, err)
	defer func() { assert.NoError(t, region.Close()) }()
	region.Bytes()[0] = 1
	assert.Positive(t, residentPages(t, region.Bytes()[:hugePage]))
	assert.Zero(t, residentPages(t, region.Bytes()[hugePage:]))
}

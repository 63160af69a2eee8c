package kernel

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/sys/mmap"
)

const sentinel = 0xa5

// fences hands out buffers that have sentinels before them and an unreadable page after.
type fences struct {
	regions []*mmap.Region
	margins [][]byte
}

func (f *fences) allocator(t *testing.T) func(int) []byte {
	return func(size int) []byte {
		page := os.Getpagesize()
		end := (size/page + 2) * page
		region, err := mmap.Anonymous(end + page)
		require.NoError(t, err)
		memory := region.Bytes()
		require.NoError(t, forbid(memory[end:]))
		margin := memory[end-size-256 : end-size]
		copy(margin, bytes.Repeat([]byte{sentinel}, len(margin)))
		f.regions, f.margins = append(f.regions, region), append(f.margins, margin)
		return memory[end-size : end : end]
	}
}

// check fails if a sentinel was overwritten, and frees the buffers.
func (f *fences) check(t *testing.T) {
	for i, margin := range f.margins {
		require.Equal(t, len(margin), bytes.Count(margin, []byte{sentinel}), "a write before a buffer")
		require.NoError(t, f.regions[i].Close())
	}
}

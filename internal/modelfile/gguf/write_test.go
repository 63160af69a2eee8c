package gguf

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

func TestWriteGivesAnotherWritersBytes(t *testing.T) {
	assert.Equal(t, referenceBytes(t), encode(t, reference()))
}

func TestRoundTripOfManyChunks(t *testing.T) {
	want := &plugin.File{Metadata: plugin.Metadata{alignmentKey: uint32(256)}}
	for _, typ := range dtype.All() {
		want.Weights = append(want.Weights, counting(typ.String(), typ, 256, 2*chunkValues/256+1))
	}
	want.Weights = append(want.Weights, counting("long rows", dtype.F16, chunkValues+1, 2))
	got := mustOpen(t, save(t, encode(t, want)))
	assert.True(t, assert.ObjectsAreEqual(want.Weights, inMemory(t, got.Weights)))
}

func TestProgressCountsTheOutput(t *testing.T) {
	var reports []int64
	size := int64(len(referenceBytes(t)))
	require.NoError(t, Write(t.Context(), io.Discard, reference(), func(done, total int64) {
		assert.Equal(t, size, total)
		reports = append(reports, done)
	}))
	assert.IsIncreasing(t, reports)
	assert.Equal(t, size, reports[len(reports)-1])
}

// watched is a Source of one chunk a row that counts its use, and fails at one row.
type watched struct {
	failAt            int
	fetched, released atomic.Int64
}

func (s *watched) Rows(lo, _ int, buf []byte) ([]byte, error) {
	if lo == s.failAt {
		return nil, io.ErrUnexpectedEOF
	}
	s.fetched.Add(1)
	runtime.Gosched()
	return buf, nil
}

func (s *watched) Release(lo, hi int) { s.released.Add(int64(hi - lo)) }

func (s *watched) file(rows int) *plugin.File {
	return &plugin.File{Weights: []*graph.Weight{{Name: "w", Type: dtype.Q40, Shape: []int{chunkValues, rows}, Source: s}}}
}

func TestWriteStaysAFewChunksAhead(t *testing.T) {
	source, written, window := &watched{failAt: -1}, int64(0), 2*runtime.GOMAXPROCS(0)
	require.NoError(t, Write(t.Context(), io.Discard, source.file(10*window), func(_, _ int64) {
		assert.Less(t, source.fetched.Load(), written+int64(window))
		written++
	}))
	assert.EqualValues(t, 10*window, source.released.Load())
}

type fullDisk struct{ room int }

var errFull = errors.New("no space left")

func (d *fullDisk) Write(b []byte) (int, error) {
	if d.room -= len(b); d.room < 0 {
		return 0, errFull
	}
	return len(b), nil
}

func TestWriteStopsAtTheFirstTrouble(t *testing.T) {
	const rows = 100_000
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for want, write := range map[error]func(*watched) error{
		io.ErrUnexpectedEOF: func(s *watched) error {
			s.failAt = 3
			return Write(t.Context(), io.Discard, s.file(rows), nil)
		},
		errFull:          func(s *watched) error { return Write(t.Context(), &fullDisk{1 << 20}, s.file(rows), nil) },
		context.Canceled: func(s *watched) error { return Write(ctx, io.Discard, s.file(rows), func(_, _ int64) { cancel() }) },
	} {
		source := &watched{failAt: -1}
		assert.ErrorIs(t, write(source), want)
		assert.Equal(t, source.fetched.Load(), source.released.Load(), "no fetch is still under way")
		assert.Less(t, source.fetched.Load(), int64(rows))
	}
}

func TestSourceCutShortWhileWriting(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses to cut a mapped file short")
	}
	path := save(t, encode(t, &plugin.File{Weights: []*graph.Weight{counting("w", dtype.F32, 256, 1024)}}))
	f := mustOpen(t, path)
	require.NoError(t, os.Truncate(path, 1000))
	assert.ErrorIs(t, Write(t.Context(), io.Discard, &f.File, nil), mmap.ErrFault)
}

func TestWriteRefusesWhatCouldNotBeRead(t *testing.T) {
	w := counting("w", dtype.F32, 4)
	for want, file := range map[string]*plugin.File{
		`key "n": GGUF has no value of type int`: {Metadata: plugin.Metadata{"n": 1}},
		"type <nil>":                             {Metadata: plugin.Metadata{"n": nil}},
		"type [][]string":                        {Metadata: plugin.Metadata{"n": [][]string{}}},
		"not a power of two":                     {Metadata: plugin.Metadata{alignmentKey: uint32(3)}},
		"appears twice":                          {Weights: []*graph.Weight{w, w}},
		"as Q8_0 with shape [40]":                {Weights: []*graph.Weight{{Type: dtype.Q80, Shape: []int{40}}}},
		"gave 4 bytes":                           {Weights: []*graph.Weight{{Shape: []int{4}, Source: counting("", dtype.F32, 1).Source}}},
	} {
		assert.ErrorContains(t, Write(t.Context(), io.Discard, file, nil), want)
	}
}

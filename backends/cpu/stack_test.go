package cpu

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// made hands out copies from a row on, as a source that converts its rows does.
type made struct {
	graph.Source
	from int
}

func (m made) Rows(lo, hi int, buf []byte) ([]byte, error) {
	rows, err := m.Source.Rows(lo, hi, buf)
	if hi > m.from {
		rows = buf[:copy(buf, rows)]
	}
	return rows, err
}

func TestExpertsThatHaveToBeMadeArePackedAndGiveTheSameBits(t *testing.T) {
	for typ, from := range map[dtype.Type]int{dtype.Q4K: 0, dtype.BF16: 3*stackRows + 1} {
		s := randomRouted(typ, stackCols, 1)
		want := feed(t, openGraph(t, 2, stackTokens, s.build), stackTokens, stackTokens)
		s.experts.Source = made{s.experts.Source, from}
		for _, batch := range []int{1, stackTokens} {
			assert.True(t, slices.Equal(want, feed(t, openGraph(t, 2, stackTokens, s.build), stackTokens, batch)), typ)
		}
	}
}

func TestStoredExpertsAreOutsideTheMemoryBudget(t *testing.T) {
	s := randomRouted(dtype.F32, 2048, 1)
	b := backend{kernel.Tiers(), func() int64 { return int64(s.experts.Bytes() / 2) }, new(sync.Map)}
	e, err := b.Open(t.Context(), configFor(t, plainRun(1, 4), s.build))
	require.NoError(t, err)
	defer func() { require.NoError(t, e.Close()) }()
	sequence, err := e.NewSequence()
	require.NoError(t, err)
	assert.NotZero(t, runSpans(t, e, span(sequence, 0, 4))[0][0])
	require.NoError(t, sequence.Close())

	s.experts.Source = made{Source: s.experts.Source}
	_, err = b.Open(t.Context(), configFor(t, plainRun(1, 4), s.build))
	assert.ErrorContains(t, err, "the model needs")
}

// A file of no length faults on any read, so opening it shows that none is made.
func TestExpertsAreReadFromTheirFileInEachStepAndNotBefore(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be cut")
	}
	s, path := randomRouted(dtype.Q40, stackCols, 1), filepath.Join(t.TempDir(), "experts")
	want, data := feed(t, openGraph(t, 1, 9, s.build), 9, 9), s.experts.Source.(graph.Memory).Data
	require.NoError(t, os.WriteFile(path, data, 0o600))
	region, err := mmap.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, region.Close()) })
	s.experts.Source = mmap.Rows{Region: region, RowBytes: s.experts.RowBytes()}

	require.NoError(t, os.Truncate(path, 0))
	e := openGraph(t, 2, 9, s.build)
	for _, tokens := range []int{1, 9} {
		require.NoError(t, os.WriteFile(path, data, 0o600))
		assert.True(t, slices.Equal(want, feed(t, e, 9, tokens)))
		require.NoError(t, os.Truncate(path, int64(len(data)/2)))
		err := e.Run(t.Context(), plugin.Step{Spans: []plugin.Span{span(newSequence(t, e), 0, 9)}})
		assert.ErrorIs(t, err, mmap.ErrFault)
		require.NoError(t, os.Truncate(path, 0))
		err = e.Run(t.Context(), plugin.Step{Spans: []plugin.Span{span(newSequence(t, e), 0, tokens)}})
		assert.ErrorIs(t, err, mmap.ErrFault)
	}
}

func TestExpertsArePackedOnlyIfMemoryAllows(t *testing.T) {
	s := randomRouted(dtype.Q4K, stackCols, 1)
	want := feed(t, openGraph(t, 1, stackTokens, s.build), stackTokens, stackTokens)
	config := configWith(t, plugin.Params{"pack_percent": 50}, stackTokens, s.build)
	for _, c := range []struct {
		// These count hundredths of the weights.
		rest, memory, free int64
		packed             bool
	}{{10, 210, 210, true}, {10, 190, 190, false}, {10, 210, 110, false}, {100, 210, 210, false}} {
		p, err := backend{kernel.Tiers(), nil, new(sync.Map)}.prepare(config, true)
		require.NoError(t, err)
		before := p.compiler.weightBytes()
		unit := int64(before+s.experts.Bytes()) / 100
		p.compiler.packExperts(c.rest*unit, c.memory*unit, c.free*unit)
		assert.Equal(t, c.packed, p.compiler.weightBytes() > before, c)
	}

	e := openConfig(t, config)
	clear(s.experts.Source.(graph.Memory).Data)
	for _, batch := range []int{1, 3, stackTokens} {
		assert.True(t, slices.Equal(want, feed(t, e, stackTokens, batch)), batch)
	}
}

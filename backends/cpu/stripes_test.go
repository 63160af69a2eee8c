package cpu

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

func configWith(t *testing.T, settings plugin.Params, batch int, build func(g *graph.Graph) *graph.Value) plugin.Config {
	config := configFor(t, plainRun(2, batch), build)
	config.Graphs[0].Settings = settings
	return config
}

// The table is both the embedding and the head. Its panels start in different streams, and the last is not full.
func TestStripesChangeNoBit(t *testing.T) {
	const rows, cols, tokens = 75, 5 * blockCols, 26
	for _, typ := range dtype.All() {
		if !typ.Quantized() {
			continue
		}
		stored := panel.LayoutOf(typ).Random(rand.New(rand.NewPCG(1, uint64(typ))), rows*cols, false)
		tied := &graph.Weight{Name: "tied", Type: typ, Shape: []int{cols, rows}, Source: graph.Memory{Data: stored, RowBytes: typ.Bytes(cols)}}
		build := func(g *graph.Graph) *graph.Value { return g.MatMul(g.Embed(tied), tied) }
		open := func(direct int) plugin.Executor {
			return openConfig(t, configWith(t, plugin.Params{"direct_tokens": direct}, tokens, build))
		}
		plain, striped := open(0), open(20)
		for _, batch := range []int{1, 2, 3, 4, 5, 7, 13, 23} {
			assert.True(t, slices.Equal(feed(t, plain, tokens, batch), feed(t, striped, tokens, batch)), "%s, %d at a time", typ, batch)
		}
	}
}

func TestAMatrixHasStripesOnlyWhereAssemblyReadsThem(t *testing.T) {
	s := randomRouted(dtype.Q40, stackCols, 1)
	s.experts.Source = made{Source: s.experts.Source}
	for _, tier := range kernel.Tiers() {
		for _, direct := range []int{0, 1} {
			b := backend{capped(kernel.Tiers(), tier), nil, new(sync.Map)}
			p, err := b.prepare(configWith(t, plugin.Params{"direct_tokens": direct}, 4, s.build), true)
			require.NoError(t, err)
			_, has := kernel.Direct(panel.Of(dtype.Q40)).Fast[tier]
			assert.Contains(t, p.compiler.matrices, matrixKey{s.experts, has && direct > 0}, tier)
		}
	}
}

func TestThePiecesCoverEveryStream(t *testing.T) {
	const size, blocks, together = 2, 4*8*5 + 3, 8
	memory, s := make([]byte, size*blocks), stripes{size: size}
	s.lay(memory)
	for i := 0; i < blocks+panel.Streams*together; i += together {
		piece := s.piece(i, together)
		for at := range piece[:min(len(piece), together*size)] {
			piece[at]++
		}
	}
	for i := panel.Streams * together; i < blocks; i++ {
		assert.Equal(t, []byte{1, 1}, s.block(i)[:size], i)
	}
}

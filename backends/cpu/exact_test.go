package cpu_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// tap is a feature that watches what logits do not show. It goes before the
// fusions, while the routes can still be told from their readers.
type tap struct {
	// routes has, for each position, every layer's chosen experts and their weights.
	routes map[int][]float32
	state  func() (histories, carries, caches []byte)
	widest int
}

func (*tap) Kind() string { return "tap" }

func (t *tap) Spec() plugin.Spec {
	return plugin.Spec{Name: "tap", Exact: true, Phases: graph.AllPhases, Env: "TAP", Kernels: []plugin.Kernel{cpu.For(compileTap)}}
}

func (t *tap) Rewrite(g *graph.Graph, _ plugin.Params) {
	in := []*graph.Value{g.Logits}
	for _, n := range g.Nodes {
		switch n.Op.(type) {
		case graph.ExpertMatMul, graph.Combine:
			if _, _, sharpens := graph.Match[graph.Temperature](n.In[1]); !sharpens {
				in = append(in, n.In[1])
			}
		}
	}
	g.Logits = g.Apply(t, *g.Logits, in...)
}

// Every token's logits are asked for, so all the inputs have the same rows.
func compileTap(c *cpu.Compiler, t *tap, n *graph.Node) []cpu.Job {
	out := c.Floats(n.Out[0])
	var in []*cpu.Floats
	for _, v := range n.In {
		in = append(in, c.Floats(v))
	}
	return []cpu.Job{{Tasks: func(*cpu.Pass) int { return 1 }, Run: func(w *cpu.Worker, _ int) {
		t.state, t.widest = cpu.StateOf(w.Pass), max(t.widest, w.Rows(graph.PerToken))
		for row := range w.Rows(graph.PerToken) {
			copy(out.Row(row), in[0].Row(row))
			for _, route := range in[1:] {
				position := w.Position(graph.PerToken, row)
				t.routes[position] = append(t.routes[position], route.Row(row)...)
			}
		}
	}}}
}

// The prompt wraps the rings, and ends inside a block of every compressor.
func TestExactPrefillLeavesTheRoutesAndStateOfDecode(t *testing.T) {
	tokens := modeltest.Tokens(271, 1)
	for _, name := range testmodel.Names() {
		t.Run(name, func(t *testing.T) {
			watcher := &tap{routes: map[int][]float32{}}
			model, decoded := modeltest.Open(t, testmodel.GGUF(t, name, dtype.F16), jacquard.WithPrefill("exact"),
				jacquard.WithThreads(1), jacquard.WithPlugins(watcher), jacquard.WithEnable("tap"), jacquard.WithoutSelfCheck())
			modeltest.Decoded(t, decoded, tokens, 0)
			want := *watcher
			histories, carries, caches := want.state()
			require.NoError(t, decoded.Close()) // or the collector might, while its state is read

			*watcher = tap{routes: map[int][]float32{}}
			grouped, err := model.NewSession()
			require.NoError(t, err)
			modeltest.Logits(t, grouped, tokens, 0)
			gotHistories, gotCarries, gotCaches := watcher.state()
			require.NoError(t, grouped.Close())

			assert.Equal(t, 1, want.widest)
			assert.GreaterOrEqual(t, watcher.widest, 4)
			assert.Equal(t, model.Facts().Experts > 0, len(want.routes) == len(tokens))
			assert.Equal(t, want.routes, watcher.routes)
			assert.NotEmpty(t, bytes.Trim(slices.Concat(histories, carries, caches), "\x00"))
			assert.True(t, bytes.Equal(histories, gotHistories), "histories")
			assert.True(t, bytes.Equal(carries, gotCarries), "carries")
			assert.True(t, bytes.Equal(caches, gotCaches), "KV caches")
		})
	}
}

package cpu

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
)

// The golden vectors' own bounds, for float arithmetic and for the int8 form.
const goldenFloat, goldenInt8 = 1e-5, 2e-2

type composed struct {
	Matvec []struct {
		Type, Weights string
		Rows, Cols    int
		X, Y          floattest.Patterns
	}
	Attention []struct {
		Keys            string `json:"k_type"`
		Values          string `json:"v_type"`
		Size            int    `json:"head_dim"`
		Tokens          int
		Q, K, V, Output floattest.Patterns
	}
}

func loadComposed(t *testing.T) (c composed) {
	text, err := os.ReadFile("../../internal/quant/testdata/compose.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &c))
	require.NotEmpty(t, c.Matvec)
	require.NotEmpty(t, c.Attention)
	return c
}

func TestGoldenProducts(t *testing.T) {
	for _, c := range loadComposed(t).Matvec {
		typ, err := quant.ParseType(c.Type)
		require.NoError(t, err)
		data, err := hex.DecodeString(c.Weights)
		require.NoError(t, err)
		matrix := &graph.Weight{Name: "w", Type: typ, Shape: []int{c.Cols, c.Rows}, Source: graph.Memory{Data: data, RowBytes: typ.Bytes(c.Cols)}}
		for phase, bound := range map[graph.Phase]float64{graph.FastPrefill: goldenFloat, graph.Decode: goldenInt8} {
			run := capabilities.Run{CacheTypeK: "f16", CacheTypeV: "f16", Threads: 1, Batch: 8, Context: 8}
			e := openConfig(t, configFor(t, run, func(g *graph.Graph) *graph.Value {
				g.Phase, g.MinTokens = phase, 8
				return g.MatMul(g.Embed(table("x", c.Cols, slices.Repeat(c.X, 8))), matrix)
			}))
			assert.Less(t, floattest.RelativeError(slices.Repeat(c.Y, 8), feed(t, e, 8, 8)), bound, "%s in %s", typ, phase)
		}
	}
}

func TestGoldenAttention(t *testing.T) {
	for _, c := range loadComposed(t).Attention {
		keys, bound := c.Keys, float64(goldenInt8)
		if keys == "f32" {
			keys, bound = "f16", 4*codecError["f16"] // the nearest that there is, on three scores
		}
		p := problem{cache: graph.KVCache{Heads: 1, HeadSize: c.Size}, group: 1, tokens: c.Tokens, q: slices.Repeat(c.Q, c.Tokens), k: c.K, v: c.V}
		got := p.solve(t, keys, c.Values, 1, c.Tokens)
		assert.Less(t, floattest.RelativeError(c.Output, got[len(got)-c.Size:]), bound, "%s keys, %s values", c.Keys, c.Values)
	}
}

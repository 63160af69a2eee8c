package deepseek4

import (
	"math"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// compressor makes one row of each block of ratio tokens.
type compressor struct {
	values, scores, positionBias *graph.Weight
	norm                         decoder.Norm
	ratio                        int
}

func loadCompressor(h *header.Reader, name string, s *sizes, ratio, width int) *compressor {
	projected := width
	if ratio == sparseRatio {
		projected *= 2 // a half for the token's own block, and one for the next
	}
	return &compressor{
		values:       h.Tensor(name+"_kv.weight", s.Width, projected),
		scores:       h.Tensor(name+"_gate.weight", s.Width, projected),
		positionBias: h.Tensor(name+"_ape.weight", projected, ratio),
		norm:         decoder.LoadNorm(h, name+"_norm", width),
		ratio:        ratio,
	}
}

// compress gives the rows of the blocks that the step ends, as they are before RoPE.
func (c *compressor) compress(g *graph.Graph, x *graph.Value) *graph.Value {
	scores := g.Add(g.MatMul(x, c.scores), g.Periodic(c.positionBias))
	return c.norm.Apply(g, g.Compress(g.MatMul(x, c.values), scores, c.ratio, c.ratio == sparseRatio))
}

// indexer chooses which compressed rows a token attends to, with narrower rows of its own.
type indexer struct {
	*sizes
	compressor       *compressor
	queries, weights *graph.Weight
}

func loadIndexer(h *header.Reader, prefix string, s *sizes) *indexer {
	return &indexer{
		sizes:      s,
		compressor: loadCompressor(h, prefix+"indexer_compressor", s, sparseRatio, s.indexSize),
		queries:    h.Tensor(prefix+"indexer.attn_q_b.weight", s.queryRank, s.indexHeads*s.indexSize),
		weights:    h.Tensor(prefix+"indexer.proj.weight", s.Width, s.indexHeads),
	}
}

func (ix *indexer) selectRows(g *graph.Graph, x, latent *graph.Value, r rotary) *graph.Value {
	prepare := func(heads *graph.Value) *graph.Value {
		heads = r.turn(g, heads, ix.indexSize)
		if ix.rounding {
			heads = g.RoundFP4(g.Hadamard(heads, ix.indexSize))
		}
		return heads
	}
	weights := g.Scale(g.MatMul(x, ix.weights), float32(1/math.Sqrt(float64(ix.indexSize*ix.indexHeads))))
	rows := g.Append(prepare(ix.compressor.compress(g, x)), 0, ix.rounding)
	return g.SelectRows(prepare(g.MatMul(latent, ix.queries)), weights, rows, ix.selected)
}

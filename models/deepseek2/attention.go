package deepseek2

import (
	"fmt"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/view"
)

// latentEpsilon is that of the latents' norms, which transformers does not take from the config.
const latentEpsilon = 1e-6

// attention never makes keys or values. A head's are linear maps of the latent, so
// its query goes back through the first map, and its result on through the second.
type attention struct {
	*sizes
	// queryDown is nil if the queries come straight from the token.
	queryDown, plainQuery, turnedQuery *graph.Weight
	down, turnedKey                    *graph.Weight
	queryNorm, norm                    decoder.Norm
	// These have a matrix for each head.
	keyUp, valueUp *graph.Weight
}

func loadAttention(h *header.Reader, prefix string, s *sizes) attention {
	norm := func(name string, width int) decoder.Norm {
		return decoder.Norm{Scale: h.Tensor(prefix+name, width), Epsilon: latentEpsilon}
	}
	a := attention{
		sizes: s, norm: norm("attn_kv_a_norm.weight", s.rank),
		keyUp:   h.Tensor(prefix+"attn_k_b.weight", s.plain, s.rank, s.Heads),
		valueUp: h.Tensor(prefix+"attn_v_b.weight", s.rank, s.valueSize, s.Heads),
	}
	query, from := "attn_q.weight", s.Width
	if s.queryRank > 0 {
		a.queryDown, a.queryNorm = h.Tensor(prefix+"attn_q_a.weight", s.Width, s.queryRank), norm("attn_q_a_norm.weight", s.queryRank)
		query, from = "attn_q_b.weight", s.queryRank
	}
	queries, row := h.Tensor(prefix+query, from, s.Heads*(s.plain+s.turned)), h.Tensor(prefix+"attn_kv_a_mqa.weight", s.Width, s.HeadSize)
	if h.Err() == nil {
		a.plainQuery, a.turnedQuery = cutHeads(queries, s.Heads, s.plain)
		a.down, a.turnedKey = cutHeads(row, 1, s.rank)
	}
	return a
}

// cutHeads parts a matrix into the first rows of each head, and the rest of each.
func cutHeads(w *graph.Weight, heads, first int) (starts, ends *graph.Weight) {
	size := w.Rows() / heads
	part := func(from, to int) *graph.Weight {
		runs := make([]view.Run, heads)
		for i := range runs {
			runs[i] = view.Run{Of: w, First: i*size + from, Count: to - from}
		}
		return view.Join(fmt.Sprintf("%s[%d:%d]", w.Name, from, to), []int{w.Cols(), heads * (to - from)}, runs...)
	}
	return part(0, first), part(first, size)
}

// Mix implements decoder.Mixer.
func (a attention) Mix(g *graph.Graph, x, angles *graph.Value) *graph.Value {
	turned := func(x *graph.Value, matrix *graph.Weight) *graph.Value {
		return g.RoPE(g.MatMul(x, matrix), angles, a.turned)
	}
	row := g.Concat(a.norm.Apply(g, g.MatMul(x, a.down)), turned(x, a.turnedKey))
	cache := g.Store(row, row, graph.KVCache{Heads: 1, HeadSize: a.HeadSize, Latent: a.rank})

	if a.queryDown != nil {
		x = a.queryNorm.Apply(g, g.MatMul(x, a.queryDown))
	}
	q := g.ConcatHeads(a.Heads, g.HeadMatMul(g.MatMul(x, a.plainQuery), a.keyUp), turned(x, a.turnedQuery))
	return g.HeadMatMul(g.Attend(q, cache, a.scale), a.valueUp)
}

// Describe implements decoder.Mixer.
func (attention) Describe(m *capabilities.Model) { m.FullLayers++ }

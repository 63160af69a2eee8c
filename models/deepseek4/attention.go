package deepseek4

import (
	"fmt"
	"math"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
	"github.com/jacquard/jacquard/models/internal/view"
)

// attention has one row for each token, which is both key and value for all the heads.
type attention struct {
	*sizes
	queryDown, queryUp, row, sinks *graph.Weight
	queryNorm, headNorm, rowNorm   decoder.Norm
	// A layer may have neither, or a compressor alone.
	compressor *compressor
	indexer    *indexer
	// Each group of heads has its own matrix, and output joins their results.
	groupOutputs []*graph.Weight
	output       *graph.Weight
}

func loadAttention(h *header.Reader, prefix string, s *sizes, ratio int) attention {
	a := attention{
		sizes:        s,
		queryDown:    h.Tensor(prefix+"attn_q_a.weight", s.Width, s.queryRank),
		queryNorm:    decoder.LoadNorm(h, prefix+"attn_q_a_norm", s.queryRank),
		queryUp:      h.Tensor(prefix+"attn_q_b.weight", s.queryRank, s.Heads*s.HeadSize),
		headNorm:     decoder.PlainNorm(h, s.HeadSize),
		row:          h.Tensor(prefix+"attn_kv.weight", s.Width, s.HeadSize),
		rowNorm:      decoder.LoadNorm(h, prefix+"attn_kv_a_norm", s.HeadSize),
		sinks:        h.Tensor(prefix+"attn_sinks.weight", s.Heads),
		groupOutputs: loadGroups(h, prefix+"attn_output_a.weight", s),
		output:       h.Tensor(prefix+"attn_output_b.weight", s.groups*s.groupRank, s.Width),
	}
	if ratio > 0 {
		a.compressor = loadCompressor(h, prefix+"attn_compressor", s, ratio, s.HeadSize)
	}
	if ratio == sparseRatio {
		a.indexer = loadIndexer(h, prefix, s)
	}
	return a
}

// loadGroups cuts a tensor into the groups' matrices. Files have it as one matrix, or as a stack.
func loadGroups(h *header.Reader, name string, s *sizes) (groups []*graph.Weight) {
	cols := s.Heads * s.HeadSize / s.groups
	shape := []int{cols, s.groups * s.groupRank}
	if h.Rows(name) == s.groupRank {
		shape = []int{cols, s.groupRank, s.groups}
	}
	all := h.Tensor(name, shape...)
	for i := 0; i < s.groups && h.Err() == nil; i++ {
		groups = append(groups, view.Join(fmt.Sprintf("%s[%d]", name, i), []int{cols, s.groupRank}, view.Run{Of: all, First: i * s.groupRank, Count: s.groupRank}))
	}
	return groups
}

// mix gives each head's result.
func (a attention) mix(g *graph.Graph, x *graph.Value, r rotary) *graph.Value {
	latent := a.queryNorm.Apply(g, g.MatMul(x, a.queryDown))
	q := r.turn(g, a.headNorm.Apply(g, g.MatMul(latent, a.queryUp)), a.HeadSize)
	scale := float32(1 / math.Sqrt(float64(a.HeadSize)))

	window := a.keep(g, a.rowNorm.Apply(g, g.MatMul(x, a.row)), r, a.window)
	partials := []*graph.Value{g.AttendRows(q, window, nil, scale)}
	if a.compressor != nil {
		var selected *graph.Value
		if a.indexer != nil {
			selected = a.indexer.selectRows(g, x, latent, r)
		}
		partials = append(partials, g.AttendRows(q, a.keep(g, a.compressor.compress(g, x), r, 0), selected, scale))
	}
	// The rows are values too, and so came in turned.
	return g.TailRoPE(g.MergeAttention(a.sinks, partials...), r.back, a.HeadSize)
}

// keep turns rows, rounds the part that does not turn, and appends them to a new history.
func (a attention) keep(g *graph.Graph, rows *graph.Value, r rotary, last int) *graph.Value {
	rows = r.turn(g, rows, a.HeadSize)
	if a.rounding && a.HeadSize > a.turned {
		rows = g.RoundFP8(rows, a.HeadSize-a.turned)
	}
	return g.Append(rows, last, a.rounding)
}

// project maps the heads' results to the model's width.
func (a attention) project(g *graph.Graph, heads *graph.Value) *graph.Value {
	parts := make([]*graph.Value, len(a.groupOutputs))
	for i, matrix := range a.groupOutputs {
		parts[i] = g.MatMul(g.Slice(heads, i*matrix.Cols(), (i+1)*matrix.Cols(), heads.Width), matrix)
	}
	return g.MatMul(g.Concat(parts...), a.output)
}

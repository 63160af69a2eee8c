package cpu

import (
	"math"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// selectedTogether is how many rows one task scores for a token.
const selectedTogether = 16 * stagedRows

// rowSelection scores the visible rows in one job, and chooses among them in the next.
type rowSelection struct {
	rowScorer
	q, weights, out *Floats
	// shared has room for each token's score for every row.
	shared  *Floats
	k       int
	rectify RowFunc
}

func compileSelectRows(c *Compiler, op graph.SelectRows, n *graph.Node) []Job {
	s := &rowSelection{
		c.rowScorer(op.History, n.In[0]), c.Floats(n.In[0]), c.Floats(n.In[1]), c.Floats(n.Out[0]),
		c.shared, op.K, c.clamp(graph.Clamp{Max: float32(math.Inf(1))}, panel.Rows),
	}
	c.Reserve(s.panels()*s.panelFloats() + s.stagedFloats() + stagedRows*panel.Rows)
	c.sharedCount = max(c.sharedCount, c.batch*s.layout.rows)
	return []Job{{func(p *Pass) int { return len(p.rows) * s.stretches(p) }, s.scoreStretch}, c.eachHeavyRow(n.Out[0], s.choose)}
}

// stretches is the most tasks that any token needs. One that sees no more than k rows needs none.
func (s *rowSelection) stretches(p *Pass) (most int) {
	for _, span := range p.spans {
		_, end := s.visible(span.Position + len(span.Tokens) - 1)
		if end > s.k {
			most = max(most, ceilDiv(end, selectedTogether))
		}
	}
	return most
}

func (s *rowSelection) scoresOf(token int) []float32 {
	return s.shared.data[token*s.layout.rows:][:s.layout.rows]
}

func (s *rowSelection) scoreStretch(w *Worker, task int) {
	token, first := task%len(w.rows), task/len(w.rows)*selectedTogether
	_, end := s.visible(w.rows[token].position)
	if end <= s.k || end <= first {
		return
	}
	free := w.Scratch
	heads, staged, products := cut(&free, s.panels()*s.panelFloats()), cut(&free, s.stagedFloats()), cut(&free, stagedRows*panel.Rows)
	for index := range s.panels() {
		s.pack(heads[index*s.panelFloats():], s.q.Row(token), index, 1)
	}
	for end = min(end, first+selectedTogether); first < end; first += stagedRows {
		scores := s.scoresOf(token)[first:min(first+stagedRows, end)]
		clear(scores)
		for i := range scores {
			s.stage(staged, i, w.rows[token].sequence, first+i)
		}
		for index := range s.panels() {
			s.score(products, heads[index*s.panelFloats():], staged, len(scores))
			s.rectify(products[:len(scores)*panel.Rows], products)
			for head, weight := range s.weights.Row(token)[index*panel.Rows : min((index+1)*panel.Rows, s.heads)] {
				for i := range scores {
					scores[i] += float32(weight * products[i*panel.Rows+head])
				}
			}
		}
	}
}

func (s *rowSelection) choose(w *Worker, token int) {
	chosen := s.out.Row(token)
	_, end := s.visible(w.rows[token].position)
	if end > s.k {
		largest(chosen, s.scoresOf(token)[:end])
		return
	}
	for i := range chosen {
		chosen[i] = float32(i)
	}
}

// largest fills chosen with the places of the largest scores, in ascending order,
// and spoils the scores. Of equals the earlier wins. It finds the smallest score that
// gets in a byte at a time, so it takes five passes whatever the scores are.
func largest(chosen, scores []float32) {
	keys := kernel.View[uint32](scores)
	for i, bits := range keys {
		keys[i] = bits ^ (uint32(int32(bits)>>31) | 1<<31) // now in the order of the numbers
	}
	var least, known uint32
	ties := len(chosen)
	for shift := 24; shift >= 0; shift -= 8 {
		var counts [256]int
		for _, key := range keys {
			if key&known == least {
				counts[byte(key>>shift)]++
			}
		}
		digit := 255
		for ; counts[digit] < ties; digit-- {
			ties -= counts[digit]
		}
		least, known = least|uint32(digit)<<shift, known|255<<shift
	}
	chosen = chosen[:0]
	for i, key := range keys {
		if key == least {
			ties--
		}
		if key > least || key == least && ties >= 0 {
			chosen = append(chosen, float32(i))
		}
	}
}

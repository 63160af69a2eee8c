package testmodel

import (
	"math"
	"math/rand/v2"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// RandomBlocks returns a matrix like w in any quantised type whose blocks fit its rows.
// It draws the blocks themselves, so it needs no encoder: that of IQ2_XXS would
// take most of an hour over a benchmark's experts.
func RandomBlocks(w *graph.Weight, typ dtype.Type) *graph.Weight {
	b := blocks{layout: panel.LayoutOf(typ), seed: newNoise(w.Name, typ, w.Shape).seed, cols: w.Cols()}
	sample := make([]float32, 64*typ.BlockValues())
	quant.Decode(typ, sample, b.layout.Random(rand.New(rand.NewPCG(1, 1)), len(sample), false))
	var squares float64
	for _, x := range sample {
		squares += float64(x) * float64(x)
	}
	// Like noise, it aims at a deviation of 1/sqrt(cols).
	b.doublings = int(math.Round(-math.Log2(squares/float64(len(sample))*float64(b.cols)) / 2))
	return &graph.Weight{Name: w.Name, Type: typ, Shape: w.Shape, Source: b}
}

// blocks makes each row on demand, with its scales doubled some number of times.
type blocks struct {
	layout          *panel.Layout
	seed            uint64
	cols, doublings int
}

func (b blocks) Rows(lo, hi int, buf []byte) ([]byte, error) {
	buf = buf[:0]
	for row := lo; row < hi; row++ {
		buf = append(buf, b.layout.Random(rand.New(rand.NewPCG(b.seed, uint64(row))), b.cols, false)...)
	}
	b.layout.Format.Double(buf, b.doublings)
	return buf, nil
}

func (blocks) Release(_, _ int) {}

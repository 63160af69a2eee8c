package lora

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

func isFinite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// values decodes rows from to to-1.
func values(w *graph.Weight, from, to int) ([]float32, error) {
	out := make([]float32, (to-from)*w.Cols())
	err := mmap.Guard(func() error {
		rows, err := w.Source.Rows(from, to, make([]byte, (to-from)*w.RowBytes()))
		if err == nil {
			quant.Decode(w.Type, out, rows)
		}
		return err
	})
	if err == nil && !isFinite(quant.LargestMagnitude(out)) {
		err = fmt.Errorf("tensor %.100q holds a weight that is NaN or infinite, so its file is damaged", w.Name)
	}
	return out, err
}

// computed is the Source of a matrix of F32 that is worked out from others.
type computed struct {
	rows    func(from, to int) ([]float32, error)
	release func(from, to int)
}

func (c computed) Rows(from, to int, buf []byte) ([]byte, error) {
	rows, err := c.rows(from, to)
	if err != nil {
		return nil, err
	}
	return binary.Append(buf[:0], binary.LittleEndian, rows)
}

func (c computed) Release(from, to int) {
	if c.release != nil {
		c.release(from, to)
	}
}

func compute(name string, cols, rows int, source computed) *graph.Weight {
	return &graph.Weight{Name: name, Type: dtype.F32, Shape: []int{cols, rows}, Source: source}
}

func transposed(w *graph.Weight) *graph.Weight {
	whole, cols, rows := sync.OnceValues(func() ([]float32, error) { return values(w, 0, w.Rows()) }), w.Rows(), w.Cols()
	return compute(w.Name, cols, rows, computed{rows: func(from, to int) ([]float32, error) {
		all, err := whole()
		out := make([]float32, (to-from)*cols)
		for i := range out {
			out[i] = all[i%cols*rows+from+i/cols]
		}
		return out, err
	}})
}

// sum is the changes to one matrix as one, whose Up has their scales in it.
func sum(changes []change) *graph.LowRank {
	downs, ups := lo.Map(changes, func(c change, _ int) *graph.Weight { return c.Down }), lo.Map(changes, func(c change, _ int) *graph.Weight { return c.Up })
	name := changes[0].matrix
	up := sideBySide(name+".lora_b", ups, func(i int) float32 { return changes[i].scale })
	if name == embeddingName {
		return &graph.LowRank{Down: sideBySide(name+".lora_a", downs, func(int) float32 { return 1 }), Up: up}
	}
	return &graph.LowRank{Down: stacked(name+".lora_a", downs), Up: up}
}

func sideBySide(name string, parts []*graph.Weight, scale func(part int) float32) *graph.Weight {
	cols := lo.SumBy(parts, (*graph.Weight).Cols)
	return compute(name, cols, parts[0].Rows(), computed{rows: func(from, to int) ([]float32, error) {
		out, left := make([]float32, (to-from)*cols), 0
		for p, part := range parts {
			rows, err := values(part, from, to)
			if err != nil {
				return nil, err
			}
			width, factor := part.Cols(), scale(p)
			for row := range to - from {
				for i, x := range rows[row*width:][:width] {
					out[row*cols+left+i] = factor * x
				}
			}
			left += width
		}
		return out, nil
	}})
}

func stacked(name string, parts []*graph.Weight) *graph.Weight {
	return compute(name, parts[0].Cols(), lo.SumBy(parts, (*graph.Weight).Rows), computed{rows: func(from, to int) (out []float32, _ error) {
		for _, part := range parts {
			if first, end := max(from, 0), min(to, part.Rows()); first < end {
				rows, err := values(part, first, end)
				if err != nil {
					return nil, err
				}
				out = append(out, rows...)
			}
			from, to = from-part.Rows(), to-part.Rows()
		}
		return out, nil
	}})
}

// Merge returns a model whose adapted matrices are F32, with their adapters in them.
func Merge(model *plugin.File) (*plugin.File, error) {
	has := func(name string) bool {
		return slices.ContainsFunc(model.Weights, func(w *graph.Weight) bool { return w.Name == name })
	}
	out := &plugin.File{Metadata: model.Metadata, Weights: slices.Clone(model.Weights)}
	for i, w := range model.Weights {
		switch a := w.Adapter; {
		case a == graph.Adapter{}:
		case w.Name == embeddingName && !has(outputName):
			return nil, fmt.Errorf("an adapter on %s cannot be merged, since the output is the same matrix; give --lora when you run the model", w.Name)
		case has(strings.TrimSuffix(w.Name, ".weight") + ".scale"):
			return nil, fmt.Errorf("an adapter cannot be merged into %s, which has a scale apart; start from an unquantised model", w.Name)
		case a.Lookup != nil:
			out.Weights[i] = merged(w, a.Lookup.Down, transposed(a.Lookup.Up))
		default:
			out.Weights[i] = merged(w, a.Product.Up, a.Product.Down)
		}
	}
	return out, nil
}

// merged adds to each row of w the rows of basis, in the shares that its row of shares gives.
func merged(w, shares, basis *graph.Weight) *graph.Weight {
	cols, rank := w.Cols(), basis.Rows()
	directions := sync.OnceValues(func() ([]float32, error) { return values(basis, 0, rank) })
	out := compute(w.Name, cols, w.Rows(), computed{release: w.Source.Release, rows: func(from, to int) ([]float32, error) {
		rows, rowsErr := values(w, from, to)
		amounts, amountsErr := values(shares, from, to)
		all, err := directions()
		for i, amount := range amounts {
			row := rows[i/rank*cols:][:cols]
			for j, x := range all[i%rank*cols:][:cols] {
				row[j] += amount * x
			}
		}
		return rows, cmp.Or(rowsErr, amountsErr, err)
	}})
	out.Shape = w.Shape
	return out
}

// CheckCopies refuses an adapter that brings an embedding or an output matrix other than the model's. It reads a sample of their rows.
func (a *Adapter) CheckCopies(model *plugin.File) error {
	const samples = 64
	for _, saved := range a.copies {
		own, ok := lo.Find(model.Weights, func(w *graph.Weight) bool { return w.Name == saved.Name })
		if !ok {
			own, ok = lo.Find(model.Weights, func(w *graph.Weight) bool { return w.Name == embeddingName })
		}
		ok = ok && own.Cols() == saved.Cols() && own.Rows() == saved.Rows() && !saved.Type.Integer()
		for i := 0; ok && i <= samples; i++ {
			row := (own.Rows() - 1) * i / samples
			x, xErr := values(own, row, row+1)
			y, yErr := values(saved, row, row+1)
			if err := cmp.Or(xErr, yErr); err != nil {
				return err
			}
			// BF16 turns a row by a cosine of 0.99999, and two bits a weight by about 0.9.
			ok = areAlike(x, y, lo.Ternary(own.Type.Quantized(), 0.8, 0.9999))
		}
		if !ok {
			return fmt.Errorf("it brings a %s that is not the model's, so it is for another model or has tokens of its own; merge it with PEFT", saved.Name)
		}
	}
	return nil
}

// areAlike goes by direction. Rows of unused tokens may be so near 0 that rounding leaves them none.
func areAlike(x, y []float32, cosine float64) bool {
	var xy, xx, yy float64
	for i := range x {
		xy, xx, yy = xy+float64(x[i]*y[i]), xx+float64(x[i]*x[i]), yy+float64(y[i]*y[i])
	}
	const nothing = 1e-8
	return max(xx, yy) < nothing*float64(len(x)) || xy > cosine*math.Sqrt(xx*yy)
}

package conformance

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant/panel"
)

// maker draws a trial's inputs. Two that build alike draw alike.
type maker struct {
	*graph.Graph
	random *rand.Rand
}

// building makes a trial's build of a function that lists the results to compare.
func building(results func(m maker) []*graph.Value) func(g *graph.Graph) *graph.Value {
	return func(g *graph.Graph) *graph.Value {
		return g.KeepOutputs(g.Concat(results(maker{g, rand.New(rand.NewPCG(7, 7))})...))
	}
}

func (m maker) filled(draw func() float32, shape ...int) *graph.Weight {
	w := &graph.Weight{Name: "drawn", Type: dtype.F32, Shape: shape}
	var data []byte
	for range w.Rows() * w.Cols() {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(draw()))
	}
	w.Source = graph.Memory{Data: data, RowBytes: w.RowBytes()}
	return w
}

func (m maker) gaussian(shape ...int) *graph.Weight {
	return m.filled(func() float32 { return float32(m.random.NormFloat64()) }, shape...)
}

// rows gives each token a row of Gaussian numbers.
func (m maker) rows(width int) *graph.Value { return m.Embed(m.gaussian(width, vocabulary)) }

// matrix has any codes and scales that its type can hold.
func (m maker) matrix(t dtype.Type, shape ...int) *graph.Weight {
	w := &graph.Weight{Name: t.String(), Type: t, Shape: slices.Clone(shape)}
	w.Source = graph.Memory{Data: panel.LayoutOf(t).Random(m.random, w.Rows()*w.Cols(), false), RowBytes: w.RowBytes()}
	return w
}

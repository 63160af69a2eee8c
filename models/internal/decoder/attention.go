package decoder

import (
	"math"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
)

// Projection makes one layer's queries, keys and values, as they are before RoPE.
type Projection interface {
	Project(g *graph.Graph, x *graph.Value) (q, k, v *graph.Value)
}

// Attention is the usual Mixer.
type Attention struct {
	Projection
	Sizes
	// Window is how many positions a query sees; 0 is all.
	Window int
}

// Mix implements Mixer.
func (a Attention) Mix(g *graph.Graph, x, angles *graph.Value) *graph.Value {
	q, k, v := a.Project(g, x)
	return a.Attend(g, q, k, v, angles)
}

// Attend is Mix from the projections on. Without angles, the layer knows nothing of positions.
func (a Attention) Attend(g *graph.Graph, q, k, v, angles *graph.Value) *graph.Value {
	if angles != nil {
		q, k = g.RoPE(q, angles, a.HeadSize), g.RoPE(k, angles, a.HeadSize)
	}
	cache := g.Store(k, v, graph.KVCache{Heads: a.KVHeads, HeadSize: a.HeadSize, Window: a.Window})
	return g.Attend(q, cache, float32(1/math.Sqrt(float64(a.HeadSize))))
}

// Describe implements Mixer.
func (a Attention) Describe(m *capabilities.Model) {
	if a.Window > 0 {
		m.SlidingLayers++
	} else {
		m.FullLayers++
	}
}

package gemma

import (
	"math"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
)

// kind is a layer's kind of attention. Each has its own RoPE and size of head.
type kind int

const (
	full kind = iota
	sliding
	kinds
)

type network struct {
	facts      capabilities.Model
	embedding  *graph.Weight
	perLayer   *perLayerInputs // nil unless the layers have embeddings of their own
	angles     [kinds]graph.Angles
	scoreScale float32
	layers     []layer
	norm       decoder.Norm
	output     decoder.Linear
	logitLimit float32
}

type layer struct {
	kind  kind
	cache graph.KVCache

	attentionNorm decoder.Norm
	query         decoder.Linear
	queryNorm     decoder.Norm
	// keys is nil for a layer that reads the cache of the last layer of its kind that has one.
	keys           *keyValues
	attentionOut   decoder.Linear
	afterAttention decoder.Norm

	feedForwardNorm  decoder.Norm
	feedForward      decoder.Gated
	mixture          *mixture // nil in a dense layer
	afterFeedForward decoder.Norm

	intake intake
	gain   *graph.Weight
}

// Facts implements plugin.Network.
func (n *network) Facts() capabilities.Model { return n.facts }

// Build implements plugin.Network.
func (n *network) Build(g *graph.Graph) *graph.Value {
	return g.Output(n.pass(g, n.embed(g), new([kinds]*graph.Value), g.Attend), n.head)
}

func (n *network) embed(g *graph.Graph) *graph.Value {
	return g.Input(g.Scale(g.Embed(n.embedding), root(n.facts.Width)))
}

// pass takes x through the layers, and gives the outputs' hidden rows. It keeps the last store of each kind in stored.
func (n *network) pass(g *graph.Graph, x *graph.Value, stored *[kinds]*graph.Value, attend func(q, stored *graph.Value, scale float32) *graph.Value) *graph.Value {
	var perLayer *graph.Value
	if n.perLayer != nil {
		perLayer = n.perLayer.apply(g, x)
	}
	angles := [kinds]*graph.Value{g.Angles(n.angles[full]), g.Angles(n.angles[sliding])}
	for i, l := range n.layers {
		g.SetLayer(i)
		keep := func(v *graph.Value) *graph.Value { return v }
		if i == len(n.layers)-1 {
			keep = g.KeepOutputs // no later layer reads the other rows
		}

		normed := l.attentionNorm.Apply(g, x)
		if l.keys != nil {
			k, v := l.keys.project(g, normed)
			stored[l.kind] = g.Store(g.RoPE(k, angles[l.kind], l.cache.HeadSize), v, l.cache)
		}
		q := g.RoPE(l.queryNorm.Apply(g, l.query.Apply(g, normed)), angles[l.kind], l.cache.HeadSize)
		attention := keep(attend(q, stored[l.kind], n.scoreScale))
		x = g.Add(keep(x), l.afterAttention.Apply(g, l.attentionOut.Apply(g, attention)))

		fed := l.feedForward.Apply(g, l.feedForwardNorm.Apply(g, x))
		if l.mixture != nil {
			fed = l.mixture.apply(g, x, fed)
		}
		x = g.Add(x, l.afterFeedForward.Apply(g, fed))

		if n.perLayer != nil {
			x = g.Add(x, l.intake.apply(g, x, keep(n.perLayer.part(g, perLayer, i))))
		}
		x = g.Gain(x, l.gain)
	}
	return n.norm.Apply(g, x)
}

func (n *network) head(g *graph.Graph, hidden *graph.Value) *graph.Value {
	return g.SoftCap(n.output.Apply(g, hidden), n.logitLimit)
}

func root(n int) float32 { return float32(math.Sqrt(float64(n))) }

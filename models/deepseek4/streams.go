package deepseek4

import (
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// connection is the hyper-connection around half a layer.
type connection struct {
	matrix  *graph.Weight
	weights graph.StreamWeights
	norm    decoder.Norm
}

func loadConnection(h *header.Reader, prefix, half string, s *sizes) connection {
	name, count := prefix+"hc_"+half, s.streams*(2+s.streams)
	return connection{
		matrix: h.Tensor(name+"_fn.weight", s.streams*s.Width, count),
		weights: graph.StreamWeights{
			Scale: h.Tensor(name+"_scale.weight", 3), Base: h.Tensor(name+"_base.weight", count),
			Streams: s.streams, Iterations: s.iterations, Epsilon: s.streamEpsilon,
		},
		norm: decoder.LoadNorm(h, prefix+half+"_norm", s.Width),
	}
}

// read gives the half's input, and the weights with which to spread its result.
func (c connection) read(g *graph.Graph, streams *graph.Value, streamNorm decoder.Norm) (x, weights *graph.Value) {
	weights = g.StreamWeights(g.MatMul(streamNorm.Apply(g, streams), c.matrix), c.weights)
	return c.norm.Apply(g, g.Combine(streams, g.Slice(weights, 0, c.weights.Streams, weights.Width))), weights
}

// head joins the streams after the last layer.
type head struct {
	matrix, scale, base *graph.Weight
	epsilon             float32
}

// headPrefix begins the names of the model's own head.
const headPrefix = "output_hc_"

func loadHead(h *header.Reader, prefix string, s *sizes) head {
	return head{
		h.Tensor(prefix+"fn.weight", s.streams*s.Width, s.streams),
		h.Tensor(prefix+"scale.weight", 1), h.Tensor(prefix+"base.weight", s.streams), s.streamEpsilon,
	}
}

func (h head) read(g *graph.Graph, streams *graph.Value, streamNorm decoder.Norm) *graph.Value {
	z := g.MatMul(streamNorm.Apply(g, streams), h.matrix)
	return g.Combine(streams, g.Offset(g.Sigmoid(g.Bias(g.Gain(z, h.scale), h.base)), h.epsilon))
}

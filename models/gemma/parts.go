package gemma

import (
	"math"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// keyValues makes a layer's keys, as they are before RoPE, and its values.
type keyValues struct {
	key     decoder.Linear
	keyNorm decoder.Norm
	// value is nil if the keys' map serves for the values too.
	value *decoder.Linear
	// valueNorm is nil in Gemma 3.
	valueNorm *decoder.Norm
}

func (p plan) loadKeyValues(h *header.Reader, prefix string, s decoder.Sizes) *keyValues {
	kv := &keyValues{
		key:     decoder.LoadLinear(h, prefix+"attn_k", s.Width, s.KVHeads*s.HeadSize),
		keyNorm: decoder.LoadNorm(h, prefix+"attn_k_norm", s.HeadSize),
	}
	if !p.fourth || h.Has(prefix+"attn_v.weight") {
		kv.value = new(decoder.LoadLinear(h, prefix+"attn_v", s.Width, s.KVHeads*s.HeadSize))
	}
	if p.fourth {
		kv.valueNorm = new(decoder.PlainNorm(h, s.HeadSize))
	}
	return kv
}

func (kv *keyValues) project(g *graph.Graph, x *graph.Value) (k, v *graph.Value) {
	k = kv.key.Apply(g, x)
	v = k
	if kv.value != nil {
		v = kv.value.Apply(g, x)
	}
	if kv.valueNorm != nil {
		v = kv.valueNorm.Apply(g, v)
	}
	return kv.keyNorm.Apply(g, k), v
}

// mixture is the experts that work beside a layer's dense feed-forward block.
type mixture struct {
	routerNorm decoder.Norm
	router     *graph.Weight
	used       int
	// scales, if not nil, multiplies each expert's result. It is read before the experts, or they would take it as their gains.
	scales                         *graph.Weight
	experts                        decoder.Experts
	norm, afterExperts, afterDense decoder.Norm
}

func (p plan) loadMixture(h *header.Reader, prefix string) *mixture {
	return &mixture{
		routerNorm:   decoder.Norm{Scale: h.Tensor(prefix+"ffn_gate_inp.scale", p.Width), Epsilon: decoder.Epsilon(h)},
		router:       h.Tensor(prefix+"ffn_gate_inp.weight", p.Width, p.experts.Count),
		used:         p.experts.Used,
		scales:       h.Optional(prefix+"ffn_down_exps.scale", p.experts.Count),
		experts:      decoder.LoadExperts(h, prefix, p.Width, p.experts, (*graph.Graph).GELU),
		norm:         decoder.LoadNorm(h, prefix+"pre_ffw_norm_2", p.Width),
		afterExperts: decoder.LoadNorm(h, prefix+"post_ffw_norm_2", p.Width),
		afterDense:   decoder.LoadNorm(h, prefix+"post_ffw_norm_1", p.Width),
	}
}

// apply adds what the experts make of x to what the dense block made of it.
func (m *mixture) apply(g *graph.Graph, x, dense *graph.Value) *graph.Value {
	scores := g.MatMul(g.Scale(m.routerNorm.Apply(g, x), 1/root(x.Width)), m.router)
	choices := g.TopK(scores, m.used)
	weights := g.Softmax(g.Gather(scores, choices))
	if m.scales != nil {
		weights = g.Mul(weights, g.Lookup(m.scales, choices))
	}
	routed := m.experts.Apply(g, m.norm.Apply(g, x), choices, weights)
	return g.Add(m.afterDense.Apply(g, dense), m.afterExperts.Apply(g, routed))
}

// perLayerInputs gives each layer a small embedding of the token: a row of a table
// of its own, blended with a projection of the main embedding.
type perLayerInputs struct {
	width             int
	table, projection *graph.Weight
	norm              decoder.Norm
}

func (p plan) loadPerLayerInputs(h *header.Reader) *perLayerInputs {
	return &perLayerInputs{
		width:      p.perLayerWidth,
		table:      h.Tensor("per_layer_token_embd.weight", p.Layers*p.perLayerWidth, p.Vocabulary),
		projection: h.Tensor("per_layer_model_proj.weight", p.Width, p.Layers*p.perLayerWidth),
		norm:       decoder.LoadNorm(h, "per_layer_proj_norm", p.perLayerWidth),
	}
}

// apply returns the inputs of all layers, side by side.
func (e *perLayerInputs) apply(g *graph.Graph, embedded *graph.Value) *graph.Value {
	projected := e.norm.Apply(g, g.Scale(g.MatMul(embedded, e.projection), 1/root(embedded.Width)))
	return g.Scale(g.Add(projected, g.Scale(g.Embed(e.table), root(e.width))), 1/math.Sqrt2)
}

func (e *perLayerInputs) part(g *graph.Graph, all *graph.Value, layer int) *graph.Value {
	return g.Slice(all, layer*e.width, (layer+1)*e.width, all.Width)
}

// intake is the block through which a layer takes in its own embedding.
type intake struct {
	gate, out decoder.Linear
	norm      decoder.Norm
}

func (p plan) loadIntake(h *header.Reader, prefix string) intake {
	return intake{
		gate: decoder.LoadLinear(h, prefix+"inp_gate", p.Width, p.perLayerWidth),
		out:  decoder.LoadLinear(h, prefix+"proj", p.perLayerWidth, p.Width),
		norm: decoder.LoadNorm(h, prefix+"post_norm", p.Width),
	}
}

func (t intake) apply(g *graph.Graph, x, input *graph.Value) *graph.Value {
	return t.norm.Apply(g, t.out.Apply(g, g.Mul(g.GELU(t.gate.Apply(g, x)), input)))
}

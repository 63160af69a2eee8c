package qwen35

import (
	"fmt"
	"math"
	"slices"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// GGUF gives a delta net's sizes under Mamba's names.
const (
	keyHeadsKey   = "ssm.group_count"
	keySizeKey    = "ssm.state_size"
	valueHeadsKey = "ssm.time_step_rank"
	valueWidthKey = "ssm.inner_size"
	tapsKey       = "ssm.conv_kernel"
)

const (
	// maxDeltaSize bounds the number of heads, and their sizes.
	maxDeltaSize = 1024
	// lengthEpsilon is added to the squared length of a query or key, whatever the model's norms add.
	lengthEpsilon = 1e-6
)

func loadDeltaHeads(h *header.Reader) graph.DeltaHeads {
	heads, width := graph.DeltaHeads{Keys: h.Count(keyHeadsKey), KeySize: h.Count(keySizeKey), Values: h.Count(valueHeadsKey)}, h.Count(valueWidthKey)
	heads.ValueSize = width / heads.Values
	if width%heads.Values != 0 {
		h.Failf("%s is %d, which does not divide into %d heads", h.Key(valueWidthKey), width, heads.Values)
	}
	if err := checkDeltaHeads(heads); err != nil {
		h.Failf("%w (%s)", err, h.Key("ssm.*"))
	}
	return heads
}

func checkDeltaHeads(h graph.DeltaHeads) error {
	sizes := []int{h.Keys, h.KeySize, h.Values, h.ValueSize}
	if slices.Min(sizes) < 1 || slices.Max(sizes) > maxDeltaSize || h.Values%h.Keys != 0 {
		return fmt.Errorf("the delta nets have %d key heads of %d and %d value heads of %d, but each must be from 1 to %d, "+
			"and the value heads must divide among the key heads", h.Keys, h.KeySize, h.Values, h.ValueSize, maxDeltaSize)
	}
	return nil
}

// deltaNet is the mixer of a recurrent layer.
type deltaNet struct {
	graph.DeltaHeads
	// qkv gives all the queries, then the keys, then the values.
	qkv, gate, strength, time *graph.Weight
	taps, timeBias, rates     *graph.Weight
	queryNorm, keyNorm, norm  decoder.Norm
}

func loadDeltaNet(h *header.Reader, prefix string, width int, heads graph.DeltaHeads) deltaNet {
	values := heads.Values * heads.ValueSize
	mixed, root := 2*heads.Keys*heads.KeySize+values, math.Sqrt(float64(heads.KeySize))
	d := deltaNet{
		DeltaHeads: heads,
		taps:       h.Tensor(prefix+"ssm_conv1d.weight", h.Count(tapsKey), mixed),
		timeBias:   h.Tensor(prefix+"ssm_dt.bias", heads.Values),
		rates:      h.Tensor(prefix+"ssm_a", heads.Values),
		queryNorm:  toLength(1/root, heads.KeySize),
		keyNorm:    toLength(1, heads.KeySize),
		norm:       decoder.LoadNorm(h, prefix+"ssm_norm", heads.ValueSize),
	}
	part := func(name string, rows int) decoder.Part { return decoder.Part{Name: prefix + name, Rows: rows} }
	if heads.Grouped && h.Has(prefix+inputsName) {
		d.qkv, d.gate = splitInputs(h.Tensor(prefix+inputsName, width, mixed+values), heads)
	} else {
		d.qkv, d.gate = loadPair(h, prefix+"attn_qkv_gate", width, part("attn_qkv", mixed), part("attn_gate", values))
	}
	if heads.Grouped {
		d.strength, d.time = splitControls(h.Tensor(prefix+controlsName, width, 2*heads.Values), heads)
	} else {
		d.strength, d.time = loadPair(h, prefix+"ssm_beta_alpha", width, part("ssm_beta", heads.Values), part("ssm_alpha", heads.Values))
	}
	return d
}

// toLength is the norm that gives each head a length.
func toLength(length float64, size int) decoder.Norm {
	scale := float32(length / math.Sqrt(float64(size)))
	return decoder.Norm{Scale: graph.Vector("length", slices.Repeat([]float32{scale}, size)), Epsilon: lengthEpsilon / float32(size)}
}

// loadPair reads two matrices, which newer converters write as one.
func loadPair(h *header.Reader, merged string, width int, a, b decoder.Part) (first, second *graph.Weight) {
	if !h.Has(merged + ".weight") {
		return h.Tensor(a.Name+".weight", width, a.Rows), h.Tensor(b.Name+".weight", width, b.Rows)
	}
	both := decoder.LoadJoined(h, merged, width, a, b)
	return both[0].Matrix, both[1].Matrix
}

func (d deltaNet) Mix(g *graph.Graph, x, _ *graph.Value) *graph.Value {
	qkv, keys := g.SiLU(g.Convolve(g.MatMul(x, d.qkv), d.taps)), d.Keys*d.KeySize
	q := d.queryNorm.Apply(g, g.Slice(qkv, 0, keys, qkv.Width))
	k := d.keyNorm.Apply(g, g.Slice(qkv, keys, 2*keys, qkv.Width))
	v := g.Slice(qkv, 2*keys, qkv.Width, qkv.Width)
	time, strength := g.Softplus(g.Bias(g.MatMul(x, d.time), d.timeBias)), g.Sigmoid(g.MatMul(x, d.strength))
	recalled := g.DeltaRule(q, k, v, time, strength, d.rates, d.DeltaHeads)
	return g.Mul(d.norm.Apply(g, recalled), g.SiLU(g.MatMul(x, d.gate)))
}

// Describe adds nothing: the facts count only layers that attend.
func (deltaNet) Describe(*capabilities.Model) {}

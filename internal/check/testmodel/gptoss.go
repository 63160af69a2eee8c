package testmodel

import (
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
)

// gptOSS is the family of gpt-oss. The spec's feedForward is an expert's.
type gptOSS struct {
	experts, used int
	// mxfp4 gives the experts that type whatever the other matrices have, as the published models do.
	mxfp4 bool
}

func (o gptOSS) addConfig(s spec, c config) {
	c["head_dim"], c["num_local_experts"], c["num_experts_per_tok"] = s.headSize, o.experts, o.used
}

func (o gptOSS) addLayers(s spec, add func(name string, shape ...int)) {
	for i := range s.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm.weight", s.width)
		s.addAttention(layer, 1, add)
		add(layer+"self_attn.sinks", s.heads)
		add(layer+"post_attention_layernorm.weight", s.width)
		addLinear(layer+"mlp.router", s.width, o.experts, true, add)
		add(layer+"mlp.experts.gate_up_proj", s.width, 2*s.feedForward, o.experts)
		add(layer+"mlp.experts.gate_up_proj_bias", 2*s.feedForward, o.experts)
		add(layer+"mlp.experts.down_proj", s.feedForward, s.width, o.experts)
		add(layer+"mlp.experts.down_proj_bias", s.width, o.experts)
	}
}

// adjust keeps routers and biases in floats, as converters do, and makes a sink as heavy as a few positions.
func (o gptOSS) adjust(_ spec, w *graph.Weight, n noise) {
	switch {
	case strings.HasSuffix(w.Name, "_bias"):
		n.typ, n.step = dtype.F32, 1.0/128
	case strings.HasSuffix(w.Name, "router.weight") && n.typ.Quantized():
		n.typ = dtype.F32
	case strings.HasSuffix(w.Name, "sinks"):
		n.centre, n.step = 64, 1.0/32
	}
	w.Type, w.Source = n.typ, n
	switch {
	case len(w.Shape) < 3:
	case o.mxfp4:
		*w = *RandomBlocks(w, dtype.MXFP4)
	case !w.Type.Quantized():
		// Unquantised, the outputs are an expert's columns.
		w.Shape = []int{w.Shape[1], w.Shape[0], w.Shape[2]}
		w.Source = graph.Memory{Data: n.transposed(w.Shape[0], w.Shape[2]), RowBytes: w.RowBytes()}
	}
}

// separateStack takes a stack apart as the importer would, if it has a type that no checkpoint does.
func separateStack(w *graph.Weight, _ int) []*graph.Weight {
	if len(w.Shape) < 3 || !w.Type.Quantized() || w.Type == dtype.MXFP4 {
		return []*graph.Weight{w}
	}
	layer, both := strings.CutSuffix(w.Name, "gate_up_proj")
	if !both {
		return []*graph.Weight{{Name: w.Name + ".weight", Type: w.Type, Shape: w.Shape, Source: w.Source}}
	}
	shape := []int{w.Cols(), w.Shape[1] / 2, w.Shape[2]}
	return []*graph.Weight{
		{Name: layer + "gate_proj.weight", Type: w.Type, Shape: shape, Source: everyOther{w, 0}},
		{Name: layer + "up_proj.weight", Type: w.Type, Shape: shape, Source: everyOther{w, 1}},
	}
}

// everyOther is a weight's even rows, or its odd ones.
type everyOther struct {
	of    *graph.Weight
	first int
}

func (e everyOther) Rows(lo, hi int, buf []byte) ([]byte, error) {
	size := e.of.RowBytes()
	for i := lo; i < hi; i++ {
		to := buf[(i-lo)*size:][:size]
		row, err := e.of.Source.Rows(2*i+e.first, 2*i+e.first+1, to)
		if err != nil {
			return nil, err
		}
		copy(to, row)
	}
	return buf[:(hi-lo)*size], nil
}

func (everyOther) Release(_, _ int) {}

// transposed gives some matrices of floats, of so many rows each, column by column.
func (n noise) transposed(rows, matrices int) (data []byte) {
	size := n.typ.BlockBytes()
	for i := range matrices {
		matrix, _ := n.Rows(i*rows, (i+1)*rows, make([]byte, rows*n.cols*size)) // noise never fails
		for col := range n.cols {
			for row := range rows {
				data = append(data, matrix[(row*n.cols+col)*size:][:size]...)
			}
		}
	}
	return data
}

package testmodel

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/quant"
)

// tensors lists the model's tensors under transformers' names.
func (s spec) tensors(matrices, vectors dtype.Type) []*graph.Weight {
	var list []*graph.Weight
	add := func(name string, shape ...int) {
		typ := matrices
		if len(shape) == 1 || shape[1] == 1 {
			typ = vectors
		}
		source := newNoise(name, typ, shape)
		if s.isGemma() {
			s.adjustForGemma(name, &source)
		}
		if rest, ok := strings.CutPrefix(name, "model."); ok && s.textPrefix != "" {
			name = s.textPrefix + rest
		}
		w := &graph.Weight{Name: name, Type: typ, Shape: shape, Source: source}
		if s.family != nil {
			s.family.adjust(s, w, source)
		}
		list = append(list, w)
	}
	add("model.embed_tokens.weight", s.width, s.vocabulary)
	switch {
	case s.family != nil:
		s.family.addLayers(s, add)
	case s.isGemma():
		s.addGemmaLayers(add)
	default:
		s.addLayers(add)
	}
	add("model.norm.weight", s.width)
	if s.served > 0 {
		order := s.addAssistant(add)
		list = append(list, order...)
	}
	if !s.tied {
		add("lm_head.weight", s.width, s.vocabulary)
	}
	if s.textPrefix != "" {
		// One tensor stands for the image encoder.
		add("vision_tower.patch_embedding.weight", 2, 2, 3, 32)
	}
	return list
}

// addLayers lists the tensors of Llama's and Qwen's layers.
func (s spec) addLayers(add func(name string, shape ...int)) {
	for i := range s.layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		add(layer+"input_layernorm.weight", s.width)
		s.addAttention(layer, 1, add)
		add(layer+"post_attention_layernorm.weight", s.width)
		s.addGated(layer+"mlp.", s.feedForward, add)
	}
}

// addAttention lists a layer whose query map has some parts for each head.
func (s spec) addAttention(layer string, parts int, add func(name string, shape ...int)) {
	qkvBias := s.attentionBias || s.modelType == "qwen2"
	addLinear(layer+"self_attn.q_proj", s.width, parts*s.heads*s.headSize, qkvBias, add)
	addLinear(layer+"self_attn.k_proj", s.width, s.kvHeads*s.headSize, qkvBias, add)
	addLinear(layer+"self_attn.v_proj", s.width, s.kvHeads*s.headSize, qkvBias, add)
	if strings.HasPrefix(s.modelType, "qwen3") {
		add(layer+"self_attn.q_norm.weight", s.headSize)
		add(layer+"self_attn.k_norm.weight", s.headSize)
	}
	addLinear(layer+"self_attn.o_proj", s.heads*s.headSize, s.width, s.attentionBias, add)
}

func (s spec) addGated(prefix string, feedForward int, add func(name string, shape ...int)) {
	addLinear(prefix+"gate_proj", s.width, feedForward, s.feedForwardBias, add)
	addLinear(prefix+"up_proj", s.width, feedForward, s.feedForwardBias, add)
	addLinear(prefix+"down_proj", feedForward, s.width, s.feedForwardBias, add)
}

func addLinear(name string, in, out int, bias bool, add func(name string, shape ...int)) {
	add(name+".weight", in, out)
	if bias {
		add(name+".bias", out)
	}
}

// noise makes each row on demand, from the tensor's name and the row's number.
// A value is a whole number of at most 8 bits times a power of two, so that it
// is the same on every processor and in F32, F16 and BF16.
type noise struct {
	seed uint64
	typ  dtype.Type
	cols int
	// A value is (centre + a bell-shaped draw of deviation 37) * step.
	centre int
	step   float32
}

func newNoise(name string, typ dtype.Type, shape []int) noise {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // a hash never fails
	n := noise{seed: hash.Sum64(), typ: typ, cols: shape[0], step: 1.0 / 128}
	switch {
	case len(shape) > 1:
		// A deviation near 1/sqrt(cols) keeps activations, attention scores and
		// logits near 1, where a mistake anywhere shows in the result.
		n.step = inverseRoot(n.cols) / 32
	case strings.HasSuffix(name, "norm.weight"):
		n.centre = 128
	}
	return n
}

// inverseRoot is a power of two near 1/sqrt(n).
func inverseRoot(n int) float32 { return float32(math.Ldexp(1, -bits.Len(uint(n))/2)) }

func (n noise) Rows(lo, hi int, buf []byte) ([]byte, error) {
	values, size := make([]float32, n.cols), n.typ.Bytes(n.cols)
	for row := lo; row < hi; row++ {
		random := rand.NewPCG(n.seed, uint64(row))
		for i := range values {
			r := random.Uint64()
			draw := int(r&63+r>>6&63+r>>12&63+r>>18&63) - 126
			values[i] = float32(n.centre+draw) * n.step
		}
		quant.Encode(n.typ, buf[(row-lo)*size:], values)
	}
	return buf[:(hi-lo)*size], nil
}

func (noise) Release(_, _ int) {}

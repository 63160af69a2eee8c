package decoder

import (
	"fmt"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/header"
)

// PoolingKey marks a model that embeds or ranks.
const PoolingKey = "pooling_type"

// Its values, as llama.cpp numbers them. 0 is none.
const (
	PoolMean uint32 = iota + 1
	PoolFirst
	PoolLast
	PoolRank
)

// Summary is how a model turns a text into one row: its reading, and the dense layers that follow.
type Summary struct {
	graph.Reading
	purpose string
	dense   []dense
	width   int
	// longest is the most tokens in a text, or 0 for as many as the model has positions.
	longest  int
	encoding plugin.Encoding
}

type dense struct {
	Linear
	tanh bool
}

// LoadSummary reads that of a model whose hidden rows are so wide. The keys that begin with "text." are
// Jacquard's own, and carry what a sentence-transformers folder says.
func LoadSummary(h *header.Reader, width int, causal bool) Summary {
	s := Summary{Reading: graph.Reading{Causal: causal}, purpose: capabilities.PurposeEmbed, width: width, longest: h.CountOrNone("text.max_length")}
	s.encoding = plugin.Encoding{
		Prompts: map[string]string{}, DefaultPrompt: h.StringOr("text.default_prompt", ""),
		Lowercase: h.BoolOr("text.lowercase", false), Normalize: h.BoolOr("text.normalize", true), Sigmoid: h.BoolOr("text.sigmoid", false),
	}
	names, prompts := h.Strings("text.prompt_names"), h.Strings("text.prompts")
	if len(names) != len(prompts) {
		h.Failf("%s has %d names for %d prompts", h.Key("text.prompt_names"), len(names), len(prompts))
	}
	for i := range min(len(names), len(prompts)) {
		s.encoding.Prompts[names[i]] = prompts[i]
	}
	switch pooling := uint32(h.CountOrNone(PoolingKey)); {
	case !causal && (pooling == PoolRank || h.Has("cls.output.weight")):
		s.loadClassifier(h)
	case pooling == PoolRank:
		h.Failf("a %s model that ranks texts is not supported; use a BERT or XLM-RoBERTa cross-encoder", h.Architecture())
	case pooling == PoolFirst:
		s.Pooling = graph.FirstRow
	case pooling == PoolLast:
		s.Pooling = graph.LastRow
	case pooling > PoolRank:
		h.Refuse(PoolingKey, "such pooling")
	}
	for i := 2; s.purpose == capabilities.PurposeEmbed && h.Has(fmt.Sprintf("dense_%d.weight", i)); i++ {
		name := fmt.Sprint("dense_", i)
		s.add(h, name, h.Rows(name+".weight"), h.BoolOr(name+"_tanh", false))
	}
	return s
}

func (s *Summary) add(h *header.Reader, name string, width int, tanh bool) {
	s.dense, s.width = append(s.dense, dense{LoadLinear(h, name, s.width, width), tanh}), width
}

// loadClassifier reads a cross-encoder's head, which makes a score of the first row.
func (s *Summary) loadClassifier(h *header.Reader) {
	switch labels := h.Rows("cls.output.weight"); {
	case labels > 1:
		h.Failf("the model sorts texts into %d classes, but only one that gives a single score can rank them", labels)
	case !h.Has("cls.weight"):
		h.Failf("the model lacks tensor cls.weight, its pooler, without which its scores are wrong. llama.cpp's converter leaves that " +
			"out of a BERT reranker; name the original folder, or convert it with jacquard quantize")
	case h.StringOr("classifier.activation", "tanh") != "tanh":
		h.Refuse("classifier.activation", "such a classifier")
	}
	s.purpose, s.Pooling = capabilities.PurposeRerank, graph.FirstRow
	s.add(h, "cls", s.width, true)
	s.add(h, "cls.output", 1, false)
}

// Ranks reports whether the row is a score for a pair of texts.
func (s Summary) Ranks() bool { return s.purpose == capabilities.PurposeRerank }

// Of is the model that summarises with a network's layers.
func (s Summary) Of(network plugin.Network) plugin.Network { return summariser{s, network} }

type summariser struct {
	Summary
	layers plugin.Network
}

// Facts implements plugin.Network.
func (s summariser) Facts() capabilities.Model {
	m := s.layers.Facts()
	m.Purpose = s.purpose
	if !s.Ranks() {
		m.Dimensions = s.width
	}
	if s.longest > 0 {
		m.Context = min(m.Context, s.longest)
	}
	return m
}

// Build implements plugin.Network.
func (s summariser) Build(g *graph.Graph) *graph.Value {
	x := g.Summarise(s.Reading, s.layers.Build)
	for _, d := range s.dense {
		if x = d.Apply(g, x); d.tanh {
			x = g.SoftCap(x, 1)
		}
	}
	return x
}

// Encoding implements plugin.Encoder.
func (s summariser) Encoding() plugin.Encoding { return s.encoding }

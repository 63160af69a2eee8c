package deepseek4

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

// ownPrefix begins the names of the prediction layer's tensors in DeepSeek's folders and in ds4's files.
const ownPrefix = "mtp.0."

var errDSpark = errors.New("its draft layers are DSpark's, which guess a block of tokens at once and are not supported; " +
	"the 0731 release has those in the place of a prediction layer")

// isDSpark tells a tensor that only DSpark has.
func isDSpark(w *graph.Weight) bool {
	return strings.HasPrefix(w.Name, "dspark.") || strings.Contains(w.Name, "main_proj.") || strings.Contains(w.Name, "markov_")
}

// prediction is a model with one more layer, which reads a token beside the model's last streams for the token before.
type prediction struct {
	model                 *network
	embedding             *graph.Weight
	tokenNorm, hiddenNorm decoder.Norm
	// A stream is the sum of the products of its two parts. llama.cpp has the matrices side by side, in join.
	fromToken, fromHidden, join *graph.Weight
	layer                       layer
	head                        head
	norm                        decoder.Norm
	output                      decoder.Linear
}

// Prediction implements plugin.Predictor. The layer has the sizes of the model's last, and only a window.
func (n *network) Prediction(apart *plugin.File) (*plugin.Prediction, error) {
	prefix := fmt.Sprintf("blk.%d.", n.Layers)
	file := header.Part(n.file, apart, ownPrefix, prefix)
	if slices.ContainsFunc(file.Weights, isDSpark) || apart == nil && n.dspark {
		return nil, errDSpark
	}
	if len(file.Weights) == 0 {
		return nil, nil //nolint:nilnil // as the interface says
	}
	h := header.New(name, file)
	p := &prediction{model: n, embedding: n.embedding, head: n.head, norm: n.norm, output: n.output}
	switch {
	case h.Has(ownPrefix + "e_proj.weight"):
		prefix = ownPrefix
		p.loadOwnNames(h)
	case h.Has(prefix + "nextn.eh_proj.weight"):
		p.loadLlamaNames(h, prefix+"nextn.")
	default:
		return nil, fmt.Errorf("a %s model of %d layers needs its prediction layer in tensors such as %se_proj.weight or %snextn.eh_proj.weight",
			name, n.Layers, ownPrefix, prefix)
	}
	scored := *n.sizes
	scored.hashLayers = 0
	p.layer = loadLayer(h, prefix, &scored, n.Layers-1, 0)
	decoder.SkipCopies(h, n.Sizes)
	if err := h.Finish(); err != nil {
		return nil, err
	}
	return &plugin.Prediction{Build: p.build, Hidden: n.streams * n.Width}, nil
}

func (p *prediction) loadOwnNames(h *header.Reader) {
	s := p.model.sizes
	p.tokenNorm, p.hiddenNorm = decoder.LoadNorm(h, ownPrefix+"enorm", s.Width), decoder.LoadNorm(h, ownPrefix+"hnorm", s.Width)
	p.fromToken, p.fromHidden = h.Tensor(ownPrefix+"e_proj.weight", s.Width, s.Width), h.Tensor(ownPrefix+"h_proj.weight", s.Width, s.Width)
	p.head, p.norm = loadHead(h, ownPrefix+"hc_head_", s), decoder.LoadNorm(h, ownPrefix+"norm", s.Width)
}

func (p *prediction) loadLlamaNames(h *header.Reader, prefix string) {
	s := p.model.sizes
	p.tokenNorm, p.hiddenNorm = decoder.LoadNorm(h, prefix+"enorm", s.Width), decoder.LoadNorm(h, prefix+"hnorm", s.Width)
	p.join = h.Tensor(prefix+"eh_proj.weight", 2*s.Width, s.Width)
	p.embedding = cmp.Or(h.Optional(prefix+"embed_tokens.weight", s.Width, s.Vocabulary), p.embedding)
	p.norm.Scale = cmp.Or(h.Optional(prefix+"shared_head_norm.weight", s.Width), p.norm.Scale)
	p.output.Matrix = cmp.Or(h.Optional(prefix+"shared_head_head.weight", s.Width, s.Vocabulary), p.output.Matrix)
	// A file that has only the layer gives its head the names of the model's.
	if h.Has(headPrefix + "fn.weight") {
		p.head = loadHead(h, headPrefix, s)
	}
}

func (p *prediction) build(g *graph.Graph) *graph.Value {
	n := p.model
	embedded, plain, end := n.pass(g)
	outputs, all := g.EveryRow(end)

	g.SetLayer(len(n.layers))
	if p.embedding != n.embedding {
		embedded = g.Embed(p.embedding)
	}
	end = p.layer.begin(g, p.streams(g, p.tokenNorm.Apply(g, embedded), p.hiddenNorm.Apply(g, g.Previous(all))), plain, n.streamNorm)
	g.KeepWrites()
	if g.Result != graph.Guess {
		g.SetLayer(len(n.layers) - 1)
		return g.Followed(n.result(g, outputs), outputs)
	}
	streams := end(g.KeepOutputs)
	return g.Followed(g.Output(p.norm.Apply(g, p.head.read(g, streams, n.streamNorm)), p.output.Apply), streams)
}

// streams brings the token into each of the hidden streams.
func (p *prediction) streams(g *graph.Graph, token, hidden *graph.Value) *graph.Value {
	width, streams := token.Width, make([]*graph.Value, p.model.streams)
	if p.join == nil {
		token = g.MatMul(token, p.fromToken)
	}
	for i := range streams {
		stream := g.Slice(hidden, i*width, (i+1)*width, hidden.Width)
		if p.join == nil {
			streams[i] = g.Add(g.MatMul(stream, p.fromHidden), token)
		} else {
			streams[i] = g.MatMul(g.Concat(token, stream), p.join)
		}
	}
	return g.Concat(streams...)
}

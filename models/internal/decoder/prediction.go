package decoder

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/header"
)

// prediction is a model with one more layer, which reads a token beside the model's last hidden row for the token before.
type prediction struct {
	model                 *network
	embedding             *graph.Weight
	tokenNorm, hiddenNorm Norm
	join                  *graph.Weight
	layer                 Layer
	norm                  Norm
	output                Linear
}

// LoadPrediction reads what lies around a prediction layer whose tensors begin with prefix. The model is from [Assemble].
func LoadPrediction(h *header.Reader, model plugin.Network, prefix string, layer Layer) (*plugin.Prediction, error) {
	n, prefix := model.(*network), prefix+"nextn."
	p := &prediction{
		model: n, layer: layer, norm: n.norm, output: n.output,
		embedding:  cmp.Or(h.Optional(prefix+"embed_tokens.weight", n.Width, n.Vocabulary), n.embedding),
		tokenNorm:  LoadNorm(h, prefix+"enorm", n.Width),
		hiddenNorm: LoadNorm(h, prefix+"hnorm", n.Width),
		join:       h.Tensor(prefix+"eh_proj.weight", 2*n.Width, n.Width),
	}
	p.norm.Scale = cmp.Or(h.Optional(prefix+"shared_head_norm.weight", n.Width), p.norm.Scale)
	p.output.Matrix = cmp.Or(h.Optional(prefix+"shared_head_head.weight", n.Width, n.Vocabulary), p.output.Matrix)
	SkipCopies(h, n.Sizes)
	if err := h.Finish(); err != nil {
		return nil, err
	}
	return &plugin.Prediction{Build: p.build, Hidden: n.Width}, nil
}

// SkipPredictionLayers accepts the tensors of the layers that follow a model's own, and returns how many of the blocks those are.
func SkipPredictionLayers(h *header.Reader, file *plugin.File, blocks int) (own int) {
	const key = "nextn_predict_layers"
	own = blocks - h.CountOrNone(key)
	if own < 1 {
		h.Failf("%s is %d, which leaves none of the %d blocks", h.Key(key), blocks-own, blocks)
	}
	for _, w := range file.Weights {
		number, _, _ := strings.Cut(strings.TrimPrefix(w.Name, "blk."), ".")
		i, err := strconv.Atoi(number)
		if err == nil && own <= i && i < blocks {
			h.Ignore(w.Name)
		}
	}
	return own
}

// SkipCopies accepts the tensors that a prediction layer's own file repeats from its model, if they have the model's sizes.
func SkipCopies(h *header.Reader, s Sizes) {
	h.Optional("token_embd.weight", s.Width, s.Vocabulary)
	h.Optional("output.weight", s.Width, s.Vocabulary)
	h.Optional("output_norm.weight", s.Width)
}

func (p *prediction) build(g *graph.Graph) *graph.Value {
	n := p.model
	embedded, angles, end := n.pass(g)
	outputs, all := g.EveryRow(end)

	g.SetLayer(len(n.layers))
	if p.embedding != n.embedding {
		embedded = g.Embed(p.embedding)
	}
	x := g.MatMul(g.Concat(p.tokenNorm.Apply(g, embedded), p.hiddenNorm.Apply(g, g.Previous(all))), p.join)
	mixed := p.layer.mix(g, x, angles)
	g.KeepWrites()
	if g.Result != graph.Guess {
		g.SetLayer(len(n.layers) - 1)
		return g.Followed(g.Output(outputs, n.output.Apply), outputs)
	}
	hidden := p.norm.Apply(g, p.layer.finish(g, g.KeepOutputs(x), g.KeepOutputs(mixed)))
	return g.Followed(g.Output(hidden, p.output.Apply), hidden)
}

package gemma

import (
	"fmt"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/models/internal/decoder"
	"github.com/jacquard/jacquard/models/internal/header"
)

const (
	assistantName = "gemma4-assistant"
	// servedWidthKey is the width of the model that an assistant serves.
	servedWidthKey = "embedding_length_out"
)

// fourth is a model of Gemma 4, which alone may have an assistant.
type fourth struct{ *network }

// assistant is a narrow Gemma 4 that guesses a model's next tokens. It reads a token beside the model's last
// hidden row for the token before. Its layers have only queries, and attend to the model's last cache of their kind.
type assistant struct {
	model, own *network
	in, out    *graph.Weight
	// clusters is nil if every token is scored.
	clusters *clusters
}

// Prediction implements plugin.Predictor. An assistant always has a file to itself.
func (n fourth) Prediction(apart *plugin.File) (*plugin.Prediction, error) {
	if apart == nil {
		return nil, nil //nolint:nilnil // as the interface says
	}
	if name, _ := apart.Metadata.String("general.architecture"); name != assistantName {
		return nil, fmt.Errorf("its architecture is %.40q, but a Gemma 4 model takes a %s", name, assistantName)
	}
	h, width := header.New(assistantName, apart), n.facts.Width
	p := loadPlan(h)
	p.scoreScale, p.fourth, p.sharedLayers, p.caches = 1, true, p.Layers, n.lastCaches()
	if served := h.Count(servedWidthKey); served != width {
		h.Failf("it serves a model %d wide (%s), and this one is %d wide", served, h.Key(servedWidthKey), width)
	}
	if p.Vocabulary != n.facts.Vocabulary {
		h.Failf("it has %d tokens, and the model has %d", p.Vocabulary, n.facts.Vocabulary)
	}
	a := &assistant{
		model: n.network, in: h.Tensor("nextn.pre_projection.weight", 2*width, p.Width), out: h.Tensor("nextn.post_projection.weight", p.Width, width),
		clusters: loadClusters(h, p.Sizes),
	}
	var err error
	if a.own, err = p.load(h); err != nil {
		return nil, err
	}
	// A guess is a step at the last position that the caches hold, but its token comes after that.
	a.own.angles[full].Ahead, a.own.angles[sliding].Ahead = 1, 1
	prediction := &plugin.Prediction{Build: a.build, Hidden: width, Stateless: true}
	if a.clusters != nil {
		a.clusters.sort(a.own.output.Matrix)
		prediction.Expand = a.clusters.expand
	}
	return prediction, nil
}

func (n *network) lastCaches() *[kinds]graph.KVCache {
	var caches [kinds]graph.KVCache
	for _, l := range n.layers {
		caches[l.kind] = l.cache
	}
	return &caches
}

// checkConsults refuses a layer of an assistant whose queries do not suit the model's cache.
func checkConsults(h *header.Reader, i int, s decoder.Sizes, cache graph.KVCache) {
	if cache.Heads == 0 {
		h.Failf("its layer %d reads a kind of cache that the model does not have", i)
	} else if cache.HeadSize != s.HeadSize || s.Heads%cache.Heads != 0 {
		h.Failf("its layer %d has %d heads of %d, which cannot read the model's %d key heads of %d", i, s.Heads, s.HeadSize, cache.Heads, cache.HeadSize)
	}
}

func (a *assistant) build(g *graph.Graph) *graph.Value {
	embedded, stored := a.model.embed(g), new([kinds]*graph.Value)
	hidden := a.model.pass(g, embedded, stored, g.Attend)
	if g.Result != graph.Guess {
		return g.Followed(g.Output(hidden, a.model.head), hidden)
	}
	hidden = a.own.pass(g, g.MatMul(g.Concat(embedded, g.Given(hidden.Width)), a.in), stored, g.Consult)
	head := a.own.output.Apply
	if a.clusters != nil {
		head = a.clusters.score
	}
	return g.Followed(g.Output(hidden, head), g.MatMul(hidden, a.out))
}

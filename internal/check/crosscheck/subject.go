package crosscheck

import (
	"slices"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// Subject is a network to make comparisons on. It builds each plain graph once, and
// hands out copies whose values it can recognise after features have rewritten them.
type Subject struct {
	plugin.Network
	// thin leaves out the layers that are like an earlier one, but for so many leading ones, and kept has the others.
	thin    bool
	leading int
	kept    excerpt
	plain   []*plainGraph
	// origins has the node that wrote each value before any rewrite.
	origins map[*graph.Value]origin
	numbers map[place]int32
}

// plainGraph is a graph to copy, with the origins of its values in the order in which they are copied.
type plainGraph struct {
	*graph.Graph
	origins []origin
	counts  map[place]int
}

// place names a value in a way that holds from one graph to another.
type place struct {
	layer int
	kind  string
	// nth counts the results of that kind of node in the layer.
	nth int
}

type origin struct {
	// number stands for the value's place, from 1 up.
	number int32
	node   *graph.Node
}

// Whole is a network with all its layers.
func Whole(network plugin.Network) *Subject {
	return &Subject{Network: network, origins: map[*graph.Value]origin{}, numbers: map[place]int32{}}
}

// Thin is a network with one layer of each kind, so that its cost does not grow with the model's depth.
func Thin(network plugin.Network) *Subject { return Leading(network, 0) }

// Leading is a network with its first layers, and one of each other kind.
func Leading(network plugin.Network, layers int) *Subject {
	s := Whole(network)
	s.thin, s.leading = true, layers
	return s
}

// Like is the layers that s has kept, of another form of its network. It comes after s has been built.
func (s *Subject) Like(network plugin.Network) *Subject {
	like := Whole(network)
	like.thin, like.kept = s.thin, s.kept
	return like
}

// Build implements plugin.Network.
func (s *Subject) Build(g *graph.Graph) *graph.Value {
	i := slices.IndexFunc(s.plain, func(p *plainGraph) bool {
		return p.Phase == g.Phase && p.MinTokens <= g.MinTokens && g.MinTokens <= p.MaxTokens
	})
	if i < 0 {
		i = len(s.plain)
		if s.addPlain(g.Phase, g.MinTokens) != nil {
			// The caller meets the same mistake when it finishes g.
			return s.Network.Build(g)
		}
	}
	plain, next := s.plain[i], 0
	return copyGraph(g, plain.Graph, nil, func(v *graph.Value, n *graph.Node) {
		if next == len(plain.origins) {
			plain.origins = append(plain.origins, origin{s.number(plain, n), n})
		}
		s.origins[v] = plain.origins[next]
		next++
	})
}

// vocabulary is how many tokens one of its graphs takes.
func (s *Subject) vocabulary(g *graph.Graph) int32 {
	if _, summarises := s.Network.(plugin.Encoder); summarises {
		return int32(s.Facts().Vocabulary)
	}
	return int32(g.Logits.Width)
}

// number stands for the place of a node's next result.
func (s *Subject) number(plain *plainGraph, n *graph.Node) int32 {
	first := place{layer: n.Layer, kind: n.Op.Kind()}
	at := place{first.layer, first.kind, plain.counts[first]}
	plain.counts[first]++
	if s.numbers[at] == 0 {
		s.numbers[at] = int32(len(s.numbers) + 1)
	}
	return s.numbers[at]
}

func (s *Subject) addPlain(phase graph.Phase, tokens int) error {
	g, err := s.buildPlain(phase, tokens)
	if err == nil {
		s.plain = append(s.plain, &plainGraph{Graph: g, counts: map[place]int{}})
	}
	return err
}

func (s *Subject) buildPlain(phase graph.Phase, tokens int) (*graph.Graph, error) {
	whole := graph.New(phase, tokens)
	if err := whole.Finish(s.Network.Build(whole)); err != nil || !s.thin {
		return whole, err
	}
	// Every graph has the same layers, since they share the states.
	if s.kept == nil {
		s.kept = distinctLayers(whole, s.leading)
	}
	thin := graph.New(phase, tokens)
	return thin, thin.Finish(copyGraph(thin, whole, s.kept, func(*graph.Value, *graph.Node) {}))
}

// copyGraph builds in g the nodes of from, or those of the kept layers, and returns
// the logits. It calls made with each new value and the node that it was copied from.
func copyGraph(g, from *graph.Graph, kept excerpt, made func(*graph.Value, *graph.Node)) *graph.Value {
	g.States, g.MaxTokens = slices.Clone(from.States), from.MaxTokens
	copies := make(map[*graph.Value]*graph.Value, min(len(from.Nodes), 1024))
	// It recurs, since a stand-in need not come before its reader in from.
	var copyOf func(v *graph.Value) *graph.Value
	copyOf = func(v *graph.Value) *graph.Value {
		if kept != nil {
			if standIn := kept.standIn(from, v); standIn != nil {
				v = standIn
			}
		}
		if copies[v] != nil {
			return copies[v]
		}
		n := producer(v)
		in := make([]*graph.Value, len(n.In))
		for i := range in {
			in[i] = copyOf(n.In[i])
		}
		for i, out := range copyNode(g, n, in) {
			copies[n.Out[i]] = out
			made(out, n)
		}
		return copies[v]
	}
	return copyOf(from.Logits)
}

func copyNode(g *graph.Graph, n *graph.Node, in []*graph.Value) []*graph.Value {
	g.SetLayer(n.Layer)
	if _, shared := n.Op.(graph.Quantize); shared {
		// A feature that asks for this conversion must find it.
		return producer(g.Quantize(in[0])).Out
	}
	if len(n.Out) == 1 {
		return producer(g.Apply(n.Op, *n.Out[0], in...)).Out
	}
	out := make([]*graph.Value, len(n.Out))
	for i, like := range n.Out {
		out[i] = g.Apply(n.Op, *like, in...)
	}
	g.Replace(n.Op, in, out...)
	return out
}

package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// Split gives a share of a model to another device, under a plan of its own.
type Split struct {
	// Layers is how many of the first it runs whole, at most one less than all.
	Layers int
	// Experts is how many of the first layers have their routed experts there.
	Experts int
	Device  capabilities.Device
	Plan    Plan
}

// CanSplit returns why a network cannot be parted after so many layers, or nil.
func CanSplit(network plugin.Network, layers int) error {
	g := graph.New(graph.Decode, 1)
	return g.Finish(g.From(layers, network.Build(g)))
}

// ExpertLayers lists, in order, the layers whose experts a split can take. A network that does not build has none.
func ExpertLayers(network plugin.Network) []int {
	g := graph.New(graph.Decode, 1)
	g.DelegateExperts(math.MaxInt)
	if g.Finish(network.Build(g)) != nil {
		return nil
	}
	return lo.Uniq(lo.Map(delegatedNodes(g), func(n *graph.Node, _ int) int { return n.Layer }))
}

func delegatedNodes(g *graph.Graph) []*graph.Node {
	return lo.Filter(g.Nodes, func(n *graph.Node, _ int) bool {
		_, delegated := n.Op.(graph.Delegated)
		return delegated
	})
}

// part is a share of a network.
type part struct {
	plugin.Network
	build func(g *graph.Graph) *graph.Value
}

func (p part) Build(g *graph.Graph) *graph.Value { return p.build(g) }

// parts gives a configuration for the other device's layers, and one for what is left to the plan's own.
func (c Config) parts() (first, second Config) {
	split, whole := c.Split, c.Network
	c.Split, c.Alternates = nil, nil
	first, second = c, c
	first.Device, first.Plan = split.Device, split.Plan
	first.Network = part{whole, func(g *graph.Graph) *graph.Value { return g.Before(split.Layers, whole.Build(g)) }}
	second.Network = part{whole, func(g *graph.Graph) *graph.Value {
		g.DelegateExperts(split.Experts)
		if split.Layers == 0 {
			return whole.Build(g)
		}
		return g.From(split.Layers, whole.Build(g))
	}}
	return first, second
}

// wireSplit wires all the parts. They take the same steps, so that their checkpoints fall together.
func wireSplit(config Config) (*Wiring, error) {
	if len(config.Alternates) > 0 {
		return nil, errors.New("a model that is split between devices can follow no alternate plan")
	}
	first, second := config.parts()
	w, err := wire(second, active(second.Registry, second.Plan))
	if err != nil {
		return nil, err
	}
	features := active(first.Registry, first.Plan)
	others, err := w.wireExperts(first, features)
	if err != nil {
		return nil, err
	}
	if config.Split.Layers > 0 {
		w.early, err = wire(first, features)
		if err != nil {
			return nil, err
		}
		w.inputWidth, others = w.early.inputWidth, append(others, w.early)
	}
	const why = "the layers on %s take no more"
	for _, other := range others {
		w.cut.join(&other.cut, fmt.Sprintf(why, first.Device.API))
		w.verify.join(&other.verify)
	}
	// They have their features in common, so one speaks for all.
	if last, ok := lo.Last(others); ok {
		last.cut.join(&w.cut, fmt.Sprintf(why, second.Device.API))
		last.verify = w.verify
		last.report(first)
	}
	w.report(second)
	return w, nil
}

// wireExperts gives each of w's delegated nodes graphs of its own, and returns their wirings.
func (w *Wiring) wireExperts(config Config, features []*wiring) (all []*Wiring, err error) {
	// The last layer's rows depend on the result, so each signature has its own nodes.
	nodes := map[graph.Signature][]*graph.Node{}
	for _, g := range slices.Backward(w.Graphs) {
		nodes[g.Signature] = delegatedNodes(g)
	}
	w.experts = map[int]*Wiring{}
	whole := config.Network
	for i, n := range nodes[w.Graphs[0].Signature] {
		config.Network = part{whole, func(g *graph.Graph) *graph.Value { return g.Undertake(nodes[g.Signature][i]) }}
		experts, err := wire(config, features)
		if err != nil {
			return nil, err
		}
		experts.first, w.expertGraphs = len(w.expertGraphs), append(w.expertGraphs, experts.Graphs...)
		w.experts[n.Op.(graph.Delegated).Index], all = experts, append(all, experts)
	}
	return all, nil
}

// Package addnorm is a feature for Jacquard, in a module of its own. A transformer
// adds to its residual and then normalises the sum, twice in each layer. This does
// both in one node, so that a row is normalised while it is still in the cache.
package addnorm

import (
	_ "embed" // for feature.hcl

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

// Name is the feature's, in the matrix and on the command line.
const Name = "add_norm"

//go:embed feature.hcl
var block string

// Feature is what a program passes to jacquard.WithPlugins.
type Feature struct{}

// Spec implements plugin.Feature.
func (Feature) Spec() plugin.Spec {
	return plugin.Spec{
		Name:       Name,
		Exact:      true,
		Phases:     graph.AllPhases,
		Revision:   1,
		Order:      50, // ahead of the built-in fusions, which want the same nodes
		DisableEnv: "ADD_NORM_DISABLE",
		Kernels:    []plugin.Kernel{cpu.For(compile)},
		Matrix:     block,
	}
}

// addNorm takes two terms, and gives their sum and the normalised sum.
type addNorm struct{ norm graph.RMSNorm }

func (addNorm) Kind() string { return Name }

// Rewrite implements plugin.Feature.
func (Feature) Rewrite(g *graph.Graph, _ plugin.Params) {
	for _, n := range g.Nodes {
		if norm, ok := n.Op.(graph.RMSNorm); ok {
			if _, add, ok := graph.Match[graph.Add](n.In[0]); ok {
				g.Replace(addNorm{norm}, add.In, add.Out[0], n.Out[0])
			}
		}
	}
}

// compile runs once for each node, as the model opens. Only the job runs for each token.
func compile(c *cpu.Compiler, op addNorm, n *graph.Node) []cpu.Job {
	a, b := c.Floats(n.In[0]), c.Floats(n.In[1])
	sum, normed := c.Floats(n.Out[0]), c.Floats(n.Out[1])
	add, norm := c.Add(n.Out[0].Width), c.Norm(op.norm)
	return []cpu.Job{c.EachRow(n.Out[0], func(_ *cpu.Worker, row int) {
		add(sum.Row(row), a.Row(row), b.Row(row))
		norm(normed.Row(row), sum.Row(row))
	})}
}

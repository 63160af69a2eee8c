// Package farprefetch asks for weights long before decode reads them.
//
// The plain product prefetches into the first-level cache, which can wait for only a
// few lines at once. Where memory is far, that and not its bandwidth sets the pace.
// This feature asks the second-level cache, which can wait for more.
package farprefetch

import (
	"fmt"

	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

const name = "far_prefetch"

type feature struct{}

// New returns the feature far_prefetch.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	return plugin.Spec{
		Name:       name,
		Exact:      true,
		Phases:     graph.Decode,
		Revision:   1,
		DisableEnv: "JACQUARD_DISABLE_FAR_PREFETCH",
		Params:     plugin.Params{"distance": 16384},
		Requires:   requires,
		Kernels:    []plugin.Kernel{cpu.ForProduct(compile), cpu.ForProduct(compileExperts)},
		Idle:       "no matrix is quantised",
	}
}

func requires(device capabilities.Device, _ *capabilities.Model, _ capabilities.Run) error {
	if tier := cpu.Tier(device.Arch); tier != cpu.AVX2 && tier != cpu.AVXVNNI && tier != cpu.AVX512 {
		return fmt.Errorf("only the %s, %s and %s kernels have it", cpu.AVX2, cpu.AVXVNNI, cpu.AVX512)
	}
	return nil
}

// product is a graph.MatMul of Int8 rows that prefetches distance bytes ahead.
type product struct {
	matrix   *graph.Weight
	distance int
}

func (product) Kind() string            { return name }
func (p product) Weight() *graph.Weight { return p.matrix }
func (p product) String() string        { return p.matrix.Name }

// expertProduct is the same for a graph.ExpertMatMul.
type expertProduct struct {
	experts  *graph.Weight
	distance int
}

func (expertProduct) Kind() string           { return name + "_experts" }
func (p expertProduct) Stack() *graph.Weight { return p.experts }
func (p expertProduct) String() string       { return p.experts.Name }

// Rewrite leaves float weights alone, whose products were slower with it.
func (feature) Rewrite(g *graph.Graph, params plugin.Params) {
	for _, n := range g.Nodes {
		var op graph.Op
		switch plain := n.Op.(type) {
		case graph.MatMul:
			op = product{plain.Matrix, params.Int("distance")}
		case graph.ExpertMatMul:
			op = expertProduct{plain.Experts, params.Int("distance")}
		}
		if op != nil && n.In[0].Format == graph.Int8 {
			g.Replace(op, n.In, n.Out...)
		}
	}
}

func compile(c *cpu.Compiler, op product, in []*graph.Value) *cpu.Product {
	return c.PrefetchingProduct(op.matrix, op.distance, in...)
}

func compileExperts(c *cpu.Compiler, op expertProduct, in []*graph.Value) *cpu.Product {
	return c.PrefetchingProduct(op.experts, op.distance, in...)
}

// Package halfproduct multiplies weights on a GPU's matrix unit in fast prefill.
//
// The plain graph takes int8 dot products, and scales the sum of every run. This feature
// widens both sides to binary16 with their scales applied, so that the unit can add up a
// whole row by itself. That rounding makes it approximate.
package halfproduct

import (
	"embed"
	"slices"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

//go:embed kernels
var sources embed.FS

const (
	name = "half_product"
	// A work group of half_tile.k takes that many rows and tokens, and a row goes by in chunks of that many elements.
	tileRows, tileItems, chunk = 128, 64, 128
)

type feature struct{}

// New returns the feature half_product.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	kernels := slices.Concat(gpu.ForProduct(describe).Everywhere(), gpu.ForProduct(describeExperts).Everywhere())
	forCUDA := gpu.ForProduct(describeForCUDA)
	forCUDA.API = "cuda"
	kernels[slices.IndexFunc(kernels, func(k plugin.Kernel) bool { return k.Backend() == forCUDA.API })] = forCUDA
	return plugin.Spec{
		Name:       name,
		Phases:     graph.FastPrefill,
		Revision:   3,
		DisableEnv: "JACQUARD_DISABLE_HALF_PRODUCT",
		Kernels:    kernels,
		Idle:       "no matrix has a type that it takes",
		Requires: func(device capabilities.Device, _ *capabilities.Model, _ capabilities.Run) error {
			return gpu.CheckUnit(device)
		},
		// A rounding to binary16 errs by at most 0.05%, and a term has four. The rest is for sums that nearly cancel.
		Tolerance: func(plugin.Params, int) float64 { return 0.01 },
	}
}

// product is a graph.MatMul.
type product struct{ matrix *graph.Weight }

func (product) Kind() string            { return name }
func (p product) Weight() *graph.Weight { return p.matrix }
func (p product) String() string        { return p.matrix.Name }

// expertProduct is a graph.ExpertMatMul.
type expertProduct struct{ experts *graph.Weight }

func (expertProduct) Kind() string           { return name + "_experts" }
func (p expertProduct) Stack() *graph.Weight { return p.experts }
func (p expertProduct) String() string       { return p.experts.Name }

func (feature) Rewrite(g *graph.Graph, _ plugin.Params) {
	for _, n := range g.Nodes {
		switch op := n.Op.(type) {
		case graph.MatMul:
			if takes(n, op.Matrix.Type) {
				g.Replace(product{op.Matrix}, n.In, n.Out...)
			}
		case graph.ExpertMatMul:
			if takes(n, op.Experts.Type) {
				g.Replace(expertProduct{op.Experts}, n.In, n.Out...)
			}
		}
	}
}

// takes leaves out F32, which a file keeps for what must not be rounded, and the rotated types, which have tq4_mmq.
func takes(n *graph.Node, typ dtype.Type) bool {
	return n.Out[0].Domain == graph.PerToken && typ != dtype.F32 && !typ.Rotated() && typ.Quantized() == (n.In[0].Format == graph.Int8)
}

func describe(op product) gpu.Product              { return gpu.Product{Weight: op.matrix}.InHalves() }
func describeExperts(op expertProduct) gpu.Product { return gpu.Product{Weight: op.experts}.InHalves() }

func program(file, variant string) gpu.Program {
	return gpu.Program{Library: gpu.Library{Files: sources, Folder: "kernels"}, File: file, Variant: variant}
}

// describeForCUDA knows which thread holds which weight, and so spares quantised ones the way through shared memory.
// Only the general kernel scales MXFP4's rows into range.
func describeForCUDA(op product) gpu.Product {
	if !op.matrix.Type.Quantized() || op.matrix.Type == dtype.MXFP4 {
		return describe(op)
	}
	return gpu.Product{
		Weight: op.matrix, Tile: program("half_tile", op.matrix.Type.String()), TileRows: tileRows, TileItems: tileItems, Prepare: widen,
	}
}

// widen is the launch that gives half_tile.k its items. It reads whole tiles and chunks.
func widen(c *gpu.Compiler, x *graph.Value) (gpu.Launch, gpu.Args) {
	roundUp := func(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
	items := roundUp(c.Largest().Tokens, tileItems)
	widened := gpu.Args{"halves": c.Scratch(items * roundUp(x.Width, chunk) / 2), "item_scales": c.Scratch(items)}
	return gpu.Launch{
		Program: program("half_items", ""), Groups: gpu.EachRow(graph.PerToken, 1),
		Args: gpu.Args{"x_runs": c.Buffer(x), "runs": x.Width / 32}.With(widened),
	}, widened
}

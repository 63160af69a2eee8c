// Package halfproduct multiplies quantised weights on a GPU's matrix unit in fast prefill.
//
// The plain graph takes int8 dot products, and scales the sum of every run. This feature
// widens both sides to binary16 with their scales applied, so that the unit can add up a
// whole row by itself. That rounding makes it approximate.
package halfproduct

import (
	"embed"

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
	// A work group takes that many rows and tokens, and a row goes by in chunks of that many elements.
	tileRows, tileItems, chunk = 128, 64, 128
)

type feature struct{}

// New returns the feature half_product.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	kernel := gpu.ForProduct(describe)
	kernel.API = "cuda"
	return plugin.Spec{
		Name:       name,
		Phases:     graph.FastPrefill,
		Revision:   1,
		DisableEnv: "JACQUARD_DISABLE_HALF_PRODUCT",
		Kernels:    []plugin.Kernel{kernel},
		Idle:       "no dense matrix has a type that it takes",
		Requires: func(device capabilities.Device, _ *capabilities.Model, _ capabilities.Run) error {
			return program("half_items", "").BuiltFor(device)
		},
		// A rounding to binary16 errs by at most 0.05%, and a term has four. The rest is for sums that nearly cancel.
		Tolerance: func(plugin.Params, int) float64 { return 0.01 },
	}
}

// product is a graph.MatMul of Int8 rows.
type product struct{ matrix *graph.Weight }

func (product) Kind() string            { return name }
func (p product) Weight() *graph.Weight { return p.matrix }
func (p product) String() string        { return p.matrix.Name }

// Rewrite leaves out MXFP4, whose scales reach beyond binary16, and the rotated types, which have tq4_mmq.
func (feature) Rewrite(g *graph.Graph, _ plugin.Params) {
	for _, n := range g.Nodes {
		op, ok := n.Op.(graph.MatMul)
		if !ok || n.In[0].Format != graph.Int8 || n.Out[0].Domain != graph.PerToken {
			continue
		}
		if typ := op.Matrix.Type; typ != dtype.MXFP4 && !typ.Rotated() {
			g.Replace(product{op.Matrix}, n.In, n.Out...)
		}
	}
}

func program(file, variant string) gpu.Program {
	return gpu.Program{Library: gpu.Library{Files: sources, Folder: "kernels"}, File: file, Variant: variant}
}

func describe(op product) gpu.Product {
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

package tq4mmq

import (
	"embed"
	"fmt"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

//go:embed kernels
var sources embed.FS

const (
	// portable is the variant that needs no matrix unit.
	portable = "portable"
	// halves runs on any, in tiles of one shape. It alone rounds the scaled integers, and so has other bits.
	halves = "halves"
)

// tile chooses a GPU program: its variant, and how many of a matrix's rows a work group takes.
type tile struct {
	variant string
	rows    int
}

func tileOf(params plugin.Params) tile { return tile{params.Text("variant"), params.Int("tile_rows")} }

func (t tile) program() gpu.Program {
	return gpu.Program{Library: gpu.Library{Files: sources, Folder: "kernels"}, File: "mmq_" + t.variant, Variant: fmt.Sprintf("%s_%d", dtype.TQ41S, t.rows)}
}

func (t tile) product(weight *graph.Weight, step float32) gpu.Product {
	if t.variant == halves {
		return gpu.Product{Weight: weight, Step: step}.InHalves()
	}
	return gpu.Product{Weight: weight, Step: step, Tile: t.program(), TileRows: t.rows}
}

func describe(op product) gpu.Product              { return op.tile.product(op.matrix, op.step) }
func describeExperts(op expertProduct) gpu.Product { return op.tile.product(op.experts, op.step) }

// accepts asks the kernels' own sources what they are built for, so that no second list can disagree with them.
func accepts(device capabilities.Device, params plugin.Params) error {
	t := tileOf(params)
	if device.API == "cpu" && t.variant == portable {
		return nil // the CPU back end has its own tiles
	}
	if t.variant == halves {
		return gpu.CheckUnit(device)
	}
	if err := t.program().BuiltFor(device); err != nil {
		return fmt.Errorf("variant=%s with tile_rows=%d has no kernel here: %w", t.variant, t.rows, err)
	}
	return nil
}

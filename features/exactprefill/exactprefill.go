// Package exactprefill runs exact prefill in groups of tokens, so that a weight is
// read once for a group and not once for each token.
//
// It brings no kernel and changes no node. A group goes through the kernels that
// the back end has anyway, and is no wider than the back end guarantees.
package exactprefill

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

type feature struct{}

// New returns the feature exact_prefill_batch.
func New() plugin.Feature { return feature{} }

func (feature) Spec() plugin.Spec {
	return plugin.Spec{
		Name:       "exact_prefill_batch",
		Exact:      true,
		Phases:     graph.ExactPrefill,
		Revision:   1,
		DisableEnv: "JACQUARD_DISABLE_EXACT_PREFILL_BATCH",
		Params:     plugin.Params{"width": 4},
		Requires: func(_ capabilities.Device, model *capabilities.Model, _ capabilities.Run) error {
			if model != nil && model.Purpose != capabilities.PurposeGenerate {
				return errors.New("the model reads each text in one step")
			}
			return nil
		},
	}
}

func (feature) Rewrite(*graph.Graph, plugin.Params) {}

// Cut implements plugin.Cutter. The boundaries are those of every value that has a
// row for each block of positions, as a compressor's result does.
func (feature) Cut(g *graph.Graph, backend plugin.Backend, device capabilities.Device, params plugin.Params) plugin.Cut {
	batcher, ok := backend.(plugin.ExactBatcher)
	if !ok {
		return plugin.Cut{Width: 1, Narrowed: fmt.Sprintf("the %s back end guarantees no wider step", backend.Name())}
	}
	cut := plugin.Cut{Width: params.Int("width")}
	for _, n := range g.Nodes {
		if columns := batcher.ExactColumns(device, n.Op); columns < cut.Width {
			cut.Width = columns
			cut.Narrowed = fmt.Sprintf("the %s kernel for %s is exact for no more", backend.Name(), describe(n.Op))
		}
		for _, v := range n.Out {
			if block := v.Domain.Block(); block > 1 && !slices.Contains(cut.Blocks, block) {
				cut.Blocks = append(cut.Blocks, block)
			}
		}
	}
	return cut
}

func describe(op graph.Op) string {
	switch op := op.(type) {
	case graph.Product:
		return op.Weight().Type.String() + " matrices"
	case graph.ExpertProduct:
		return op.Stack().Type.String() + " experts"
	}
	return op.Kind()
}

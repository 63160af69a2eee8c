package crosscheck_test

import (
	"context"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// misreading is a back end on which any device but the reference takes one type's weights for zeros.
type misreading struct {
	plugin.Backend
	typ dtype.Type
}

const reference = "the reference"

func (b misreading) Open(ctx context.Context, config plugin.Config) (plugin.Executor, error) {
	for _, g := range config.Graphs {
		for _, n := range g.Nodes {
			if op, ok := n.Op.(graph.MatMul); ok && op.Matrix.Type == b.typ && config.Device.Name != reference {
				zeros := *op.Matrix
				zeros.Source = graph.Memory{Data: make([]byte, zeros.Rows()*zeros.RowBytes()), RowBytes: zeros.RowBytes()}
				n.Op = graph.MatMul{Matrix: &zeros}
			}
		}
	}
	return b.Backend.Open(ctx, config)
}

// A low-bit file may hold a type in one tensor of a late layer alone.
func TestADeviceIsCheckedOnEveryTypeThatAModelHolds(t *testing.T) {
	file := model(t, "llama-wide", dtype.Q40)
	held := map[string]dtype.Type{"blk.1.attn_k.weight": dtype.IQ1M, "blk.1.ffn_up.weight": dtype.NVFP4, "blk.1.ffn_down.weight": dtype.TQ10}
	for i, w := range file.Weights {
		if typ, ok := held[w.Name]; ok {
			file.Weights[i] = testmodel.RandomBlocks(w, typ)
		}
	}
	m, plan := prepare(t, file)
	processor, sound := m.Device, m.Registry.Backends()[0]
	processor.Name = reference
	for _, typ := range append(lo.Values(held), dtype.IQ3S) {
		m.Registry = registryWith(t, m, misreading{sound, typ})
		difference, err := crosscheck.CheckDevice(t.Context(), m, plan, processor)
		require.NoError(t, err)
		assert.Equal(t, slices.Contains(lo.Values(held), typ), difference != nil, typ)
	}
}

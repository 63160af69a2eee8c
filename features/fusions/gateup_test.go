package fusions_test

import (
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func TestGateUpTakesExpertsAndClampsAndKeepsEveryBit(t *testing.T) {
	for _, c := range []struct {
		model string
		typ   dtype.Type
	}{{"qwen3moe", dtype.Q40}, {"qwen3moe", dtype.TQ41S}, {"qwen3moe", dtype.F16}, {"deepseek4", dtype.Q80}, {"gemma4-experts", dtype.Q80}} {
		path := testmodel.GGUF(t, c.model, c.typ)
		want, _ := run(t, path, nil)
		got, ran := run(t, path, []string{"fuse_gate_up"})
		modeltest.RequireSameBits(t, want, got, c)
		assert.Equal(t, []string{"fuse_gate_up"}, ran, c)

		model, _ := modeltest.Open(t, path)
		d, _ := lo.Find(model.Plan().Decisions, func(d resolve.Decision) bool { return d.Feature == "fuse_gate_up" })
		assert.Subset(t, d.Nodes, []string{"1:expert_matmul(blk.1.ffn_gate_exps.weight)", "1:expert_matmul(blk.1.ffn_up_exps.weight)"}, c)
		assert.Equal(t, c.model == "deepseek4", slices.Contains(d.Nodes, "1:clamp"), c)
	}
}

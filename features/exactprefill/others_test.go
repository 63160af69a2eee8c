package exactprefill_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// rough is someone else's approximate feature, written with no thought of exact prefill.
type rough struct {
	phases graph.Phase
	wants  func(g *graph.Graph) bool
}

func (r rough) Spec() plugin.Spec { return plugin.Spec{Name: "rough", Phases: r.phases, Env: "ROUGH"} }

func (r rough) Rewrite(g *graph.Graph, _ plugin.Params) {
	for _, n := range g.Nodes {
		if _, ok := n.Op.(graph.SiLU); ok && r.wants(g) {
			g.Replace(graph.GELU{}, n.In, n.Out...)
		}
	}
}

func TestNoApproximateFeatureSetsItApartFromDecode(t *testing.T) {
	path, always := testmodel.GGUF(t, "llama", dtype.Q80), func(*graph.Graph) bool { return true }
	plain := decode(t, path, 20)
	for about, c := range map[string]struct {
		feature  rough
		inDecode bool
		reason   string
	}{
		"declared for decode":  {rough{graph.Decode, always}, true, "up to 8 tokens"},
		"declared for prefill": {rough{graph.ExactPrefill | graph.FastPrefill, always}, false, "up to 8 tokens"},
		"asks for the phase":   {rough{graph.AllPhases, func(g *graph.Graph) bool { return g.Phase == graph.Decode }}, true, "up to 8 tokens"},
		"for large steps":      {rough{graph.AllPhases, func(g *graph.Graph) bool { return g.AtLeast(6) }}, false, "5 tokens (narrowed, since rough"},
		"for small steps":      {rough{graph.AllPhases, func(g *graph.Graph) bool { return !g.AtLeast(3) }}, true, "2 tokens (narrowed, since rough"},
	} {
		options := []jacquard.Option{jacquard.WithPlugins(c.feature), jacquard.WithEnable("rough"), jacquard.WithoutSelfCheck()}
		want := decode(t, path, 20, options...)
		assert.Equal(t, c.inDecode, !slices.Equal(plain.logits, want.logits), about)
		model, session := modeltest.Open(t, path, append(options, exact, width(8))...)
		want.check(t, session, 0, 20, about)
		assert.Contains(t, decision(t, model.Plan()).Reason, c.reason, about)
	}
}

// blocks is someone else's feature that also has a say in the steps.
type blocks []int

func (blocks) Spec() plugin.Spec {
	return plugin.Spec{Name: "blocks", Exact: true, Phases: graph.ExactPrefill, Env: "BLOCKS"}
}

func (blocks) Rewrite(*graph.Graph, plugin.Params) {}

func (b blocks) Cut(*graph.Graph, plugin.Backend, capabilities.Device, plugin.Params) plugin.Cut {
	return plugin.Cut{Width: 50, Blocks: b}
}

func TestTheLimitsOfSeveralFeaturesAllHold(t *testing.T) {
	steps, reason := cutOf(t, testmodel.GGUF(t, "llama", dtype.Q80), limits{}, 5, 23,
		width(4), jacquard.WithPlugins(blocks{10, 7}), jacquard.WithEnable("blocks"))
	assert.Equal(t, []int{2, 3, 4, 4, 2, 1, 2}, steps)
	assert.Contains(t, reason, "up to 4 tokens, and never cross a multiple of 7 or 10")
}

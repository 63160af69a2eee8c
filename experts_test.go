package jacquard_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func onCard(card fakegpu.Card, more ...jacquard.Option) []jacquard.Option {
	return append(more, jacquard.WithEnvironment(nil), jacquard.WithPlugins(fake(card)), jacquard.WithDevice("fake"), jacquard.WithThreads(1))
}

func wanderOn(t *testing.T, s *jacquard.Session) []float32 {
	return wander(t, func(tokens []int32, from int, visit func(int, []float32)) error {
		return s.Evaluate(t.Context(), tokens, from, visit)
	})
}

func TestTheGPUHoldsNoExpertsThatStayOnTheCPU(t *testing.T) {
	path, gpu := testmodel.GGUF(t, "qwen35moe", dtype.Q80), &watched{Backend: fake(fakegpu.Hopper())}
	model, session := modeltest.Open(t, path, jacquard.WithPlugins(gpu), jacquard.WithDevice("fake"), jacquard.WithCPUExperts(3))
	_, whole := modeltest.Open(t, path)
	modeltest.RequireSameBits(t, wanderOn(t, whole), wanderOn(t, session))

	nodes := fmt.Sprint(gpu.graph.Nodes)
	assert.NotRegexp(t, `blk\.[012]\.ffn_\w+_exps`, nodes)
	for _, stays := range []string{"blk.3.ffn_down_exps", "blk.0.ffn_down_shexp", "blk.0.ffn_gate_inp", "0:embed"} {
		assert.Contains(t, nodes, stays)
	}
	plan := model.Plan()
	assert.Equal(t, []int{0, 3}, []int{plan.LastLayers, plan.CPUExperts})
	assert.Regexp(t, `(?s)blk\.0\.ffn_gate_exps.*blk\.2\.ffn_gate_exps`, fmt.Sprint(lo.Must(plan.Before.Explain("fuse_gate_up")).Decision.Nodes))
	assert.Positive(t, model.KernelCalls()["fuse_gate_up"], "the CPU's features act on its experts")

	tokens, end := modeltest.Tokens(40, 3), 8
	visit := func(int, []float32) {}
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		end++
		require.NoError(t, session.Evaluate(t.Context(), tokens[:end], end-1, visit))
	}))
}

func TestCPUExpertsGiveEveryResultsBits(t *testing.T) {
	path := testmodel.GGUF(t, "gemma4-experts", dtype.Q80)
	everything := modeltest.Taking(graph.Rows|graph.Mask, graph.Logits, graph.Hidden, graph.Pooled)
	whole := modeltest.Engine(t, path, everything, jacquard.WithPrefill("exact"))
	parted := modeltest.Engine(t, path, onCard(fakegpu.Hopper(), everything, jacquard.WithPrefill("exact"), jacquard.WithCPUExperts(2))...)
	for _, ranges := range [][]plugin.Range{nil, {{From: 3, To: 90}}} {
		in := engine.Input{Tokens: modeltest.Tokens(100, 1), Whole: ranges}
		for _, kind := range []graph.Result{graph.Logits, graph.Hidden, graph.Pooled} {
			if ranges != nil && kind == graph.Logits {
				in.Whole = []plugin.Range{{From: 3, To: 40}} // a step gives only so many logits
			}
			modeltest.RequireSameBits(t, modeltest.Cold(t, whole.Engine, in, kind), modeltest.Cold(t, parted.Engine, in, kind), kind)
		}
	}
}

// A head's own matrices stay in the file as experts do.
func TestExpertsInTheMappedFileKeepTheirBiasesAndBits(t *testing.T) {
	for _, name := range []string{"gpt-oss", "glm4-lite"} {
		path, mapped := testmodel.GGUF(t, name, dtype.Q40), jacquard.WithParam("cpu", "pack_percent", 0)
		require.Positive(t, lo.Must(jacquard.Estimate(t.Context(), path, mapped))[0].Mapped)
		_, packed := modeltest.Open(t, path)
		_, inFile := modeltest.Open(t, path, mapped)
		modeltest.RequireSameBits(t, wanderOn(t, packed), wanderOn(t, inFile), name)
	}
}

// The walk has forks, rewinds, evictions, and several sequences in a step.
func TestCPUExpertsAlwaysGiveAColdRunsLogits(t *testing.T) {
	for family, layers := range map[string]int{"qwen3moe": -1, "qwen35moe": 2, "deepseek4": -1, "gpt-oss": -1, "glm4-lite": -1} {
		t.Run(family, func(t *testing.T) {
			walk := modeltest.Walk{Seed: 7, Inputs: graph.Rows, Tokens: 400, Moves: 30}
			walk.Run(t, testmodel.GGUF(t, family, dtype.Q80), onCard(fakegpu.Hopper(), jacquard.WithGPULayers(layers), jacquard.WithCPUExperts(99))...)
		})
	}
}

func TestAStepThatEndsAmongCPUExpertsLosesNothing(t *testing.T) {
	path, tokens, card := testmodel.GGUF(t, "qwen35moe", dtype.Q80), modeltest.Tokens(50, 1), fakegpu.Hopper()
	var interrupt func()
	card.Touch = func(row plugin.Row) {
		// This is what goes to the CPU next.
		if interrupt != nil && row.Node.String() == "2:concat" && row.Value.Readers()[0].Op.Kind() == "delegated" {
			interrupt()
		}
	}
	_, session := modeltest.Open(t, path, onCard(card, jacquard.WithCPUExperts(4), jacquard.WithoutSelfCheck())...)
	_, whole := modeltest.Open(t, path)
	want, stale := modeltest.Logits(t, whole, tokens, 45), func(int, []float32) { t.Error("stale logits") }

	modeltest.Logits(t, session, tokens[:40], 39)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	interrupt = cancel
	require.ErrorIs(t, session.Evaluate(ctx, tokens, 49, stale), context.Canceled)
	interrupt = func() { panic(errors.New("a kernel's fault")) }
	require.ErrorContains(t, session.Evaluate(t.Context(), tokens, 49, stale), "a kernel's fault")
	interrupt = nil
	modeltest.RequireSameBits(t, want, modeltest.Logits(t, session, tokens, 45))
}

func TestASessionIsSavedForItsShareOfExperts(t *testing.T) {
	path, tokens := testmodel.GGUF(t, "qwen35moe", dtype.Q80), modeltest.Tokens(80, 1)
	for _, layers := range []int{-1, 3} {
		open := func(experts int) (*jacquard.Model, *jacquard.Session) {
			return modeltest.Open(t, path, onCard(fakegpu.Hopper(), jacquard.WithGPULayers(layers), jacquard.WithCPUExperts(experts))...)
		}
		model, session := open(2)
		modeltest.Logits(t, session, tokens[:70], 70)
		file := saved(t, session)
		modeltest.RequireSameBits(t, modeltest.Logits(t, session, tokens, 70), modeltest.Logits(t, lo.Must(model.LoadSession(file)), tokens, 70))

		other, _ := open(3)
		_, err := other.LoadSession(file)
		require.ErrorIs(t, err, jacquard.ErrForeignSession)
		assert.ErrorContains(t, err, "--n-cpu-moe")
	}
}

func TestCPUExpertsAtTheEdges(t *testing.T) {
	for _, c := range []struct {
		model, device         string
		layers, experts, want int
	}{
		{"qwen35moe", "hopper", -1, 0, 0},
		{"qwen35moe", "hopper", -1, 99, 4},
		{"qwen35moe", "hopper", 2, 2, 0}, // those layers are the CPU's anyway
		{"qwen35moe", "hopper", 2, 3, 3},
		{"qwen35moe", "hopper", 0, 3, 0},
		{"qwen35moe", "cpu", -1, 3, 0},
		{"llama", "hopper", -1, 3, 0},
	} {
		plan, err := jacquard.Resolve(testmodel.GGUF(t, c.model, dtype.Q80), jacquard.WithEnvironment(nil),
			jacquard.WithDevice(c.device), jacquard.WithGPULayers(c.layers), jacquard.WithCPUExperts(c.experts))
		require.NoError(t, err, c)
		assert.Equal(t, c.want, plan.CPUExperts, c)
		assert.Equal(t, c.want > 0 || c.layers > 0, plan.Before != nil, c)
	}
	_, err := jacquard.Resolve("llama", jacquard.WithEnvironment(nil), jacquard.WithCPUExperts(-1))
	assert.ErrorContains(t, err, "give 0 or more")
}

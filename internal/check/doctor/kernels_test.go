package doctor_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/check/doctor"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/planted"
	"github.com/jacquard/jacquard/internal/tokenizer"
)

// flawed is the CPU back end with a wrong bit in some tiers' kernel for SiLU. A fusion
// that takes that node has no such bit, and so differs from the plain graph by being right.
type flawed struct {
	plugin.Backend
	tiers []string
	past  int
}

func (b flawed) Open(ctx context.Context, config plugin.Config) (plugin.Executor, error) {
	executor, err := b.Backend.Open(ctx, config)
	if err == nil && slices.Contains(b.tiers, config.Device.Arch) {
		executor = flawedExecutor{executor, b.past}
	}
	return executor, err
}

type flawedExecutor struct {
	plugin.Executor
	past int
}

func (e flawedExecutor) Run(ctx context.Context, step plugin.Step) error {
	watch := step.Watch
	step.Watch = func(row plugin.Row) {
		if row.Node.Op.Kind() == "silu" {
			planted.FlipPast(e.past)(row.Position, row.Elements)
		}
		if watch != nil {
			watch(row)
		}
	}
	return e.Executor.Run(ctx, step)
}

// examine claims a processor with AVX-512. One that lacks it runs the best kernels that it has.
func examine(t *testing.T, backend flawed, depth int) *doctor.Report {
	var err error
	backend.Backend, err = cpu.New("")
	require.NoError(t, err)
	options := []jacquard.Option{jacquard.WithEnvironment(nil), jacquard.WithEnable("all"), jacquard.WithThreads(1), jacquard.WithDevice("avx512")}
	resolver, err := jacquard.NewResolver(options...)
	require.NoError(t, err)
	plan, err := jacquard.Resolve("llama", options...)
	require.NoError(t, err)

	plugins := []plugin.Plugin{backend, testmodel.Architecture("llama")}
	for _, f := range resolver.Registry().Features() {
		plugins = append(plugins, f)
	}
	c := doctor.Case{Model: crosscheck.Model{Device: plan.Device.Device}, Plan: plan, Depth: depth}
	c.Registry, err = plugin.NewRegistry(plugins...)
	require.NoError(t, err)
	c.File, err = testmodel.File("llama", dtype.Q80)
	require.NoError(t, err)
	c.Network, err = testmodel.Architecture("llama").Load(c.File)
	require.NoError(t, err)
	c.Words, err = tokenizer.New(c.File.Metadata)
	require.NoError(t, err)
	report, err := doctor.Examine(t.Context(), c)
	require.NoError(t, err)
	return report
}

func TestAFaultInAPlainKernelIsNoFeatures(t *testing.T) {
	for cure, c := range map[string]struct {
		flawed
		depth int
	}{
		"JACQUARD_CPU_ISA=generic": {flawed{tiers: []string{"avx512", "avx2"}, past: -1}, 40},
		"JACQUARD_CPU_ISA=avx2":    {flawed{tiers: []string{"avx512"}, past: 300}, 320},
	} {
		report := examine(t, c.flawed, c.depth)
		require.Len(t, report.Findings, 1, report)
		f := report.Findings[0]
		assert.Equal(t, doctor.KernelFault, f.Kind)
		assert.Empty(t, f.Feature)
		assert.Equal(t, "0:silu", f.Node)
		assert.Equal(t, c.past+1, f.Position)
		assert.Contains(t, f.Detail, "1 of ")
		assert.Equal(t, cure, f.Switch)
		assert.Contains(t, report.String(), cure)
	}
}

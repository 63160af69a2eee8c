package crosscheck_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/testkit/planted"
)

// spy is a back end that notes the operations in its graphs and those that ran, and spoils the results of one.
type spy struct {
	plugin.Backend
	spoiled string
	// calls has an entry for each operation, and floats marks those that write any.
	calls  map[string]int64
	floats map[string]bool
}

// on puts the spy in place of a model's back end.
func (s *spy) on(t *testing.T, m crosscheck.Model) crosscheck.Model {
	s.Backend, s.calls, s.floats = m.Registry.Backends()[0], map[string]int64{}, map[string]bool{}
	m.Registry = registryWith(t, m, s)
	return m
}

// registryWith has a model's features and architectures, and one back end.
func registryWith(t *testing.T, m crosscheck.Model, backend plugin.Backend) *plugin.Registry {
	plugins := []plugin.Plugin{backend}
	for _, p := range slices.Concat(lo.ToAnySlice(m.Registry.Features()), lo.ToAnySlice(m.Registry.Architectures())) {
		plugins = append(plugins, p)
	}
	registry, err := plugin.NewRegistry(plugins...)
	require.NoError(t, err)
	return registry
}

func (s *spy) Open(ctx context.Context, config plugin.Config) (plugin.Executor, error) {
	executor, err := s.Backend.Open(ctx, config)
	return spied{executor, s}, err
}

type spied struct {
	plugin.Executor
	*spy
}

func (e spied) Run(ctx context.Context, step plugin.Step) error {
	watch := step.Watch
	step.Watch = func(row plugin.Row) {
		if e.floats[row.Node.Op.Kind()] = true; row.Node.Op.Kind() == e.spoiled {
			planted.FlipPast(-1)(row.Position, row.Elements)
		}
		watch(row)
	}
	return e.Executor.Run(ctx, step)
}

func (e spied) Close() error {
	for kind, n := range e.Calls() {
		e.calls[kind] += n
	}
	return e.Executor.Close()
}

func TestTheSelfCheckRunsEveryKernelInThePlansGraphs(t *testing.T) {
	for _, name := range []string{"deepseek4", "qwen35", "qwen3moe", "gemma4"} {
		for _, prefill := range []string{"fast", "exact"} {
			m, plan := prepare(t, model(t, name, dtype.TQ41S), append(approximations, jacquard.WithPrefill(prefill))...)
			s := new(spy)
			_, err := crosscheck.SelfCheck(t.Context(), s.on(t, m), plan)
			require.NoError(t, err)
			require.NotEmpty(t, s.calls)
			assert.Empty(t, lo.PickByValues(s.calls, []int64{0}), "%s in %s prefill", name, prefill)
		}
	}
}

func TestAWrongBitInAnyFusionIsLaidToIt(t *testing.T) {
	m, plan := prepare(t, model(t, "deepseek4", dtype.Q80))
	sound := new(spy)
	_, err := crosscheck.SelfCheck(t.Context(), sound.on(t, m), plan)
	require.NoError(t, err)
	spoiled := 0
	for _, f := range m.Registry.Features() {
		spec := f.Spec()
		k, writes := lo.Find(spec.Kernels, func(k plugin.Kernel) bool { return sound.floats[k.Op()] })
		if !writes {
			continue
		}
		result, err := crosscheck.SelfCheck(t.Context(), (&spy{spoiled: k.Op()}).on(t, m), plan)
		require.NoError(t, err)
		assert.Equal(t, []string{spec.Name}, lo.Map(result.Faults, func(f crosscheck.Fault, _ int) string { return f.Feature }))
		spoiled++
	}
	assert.GreaterOrEqual(t, spoiled, 10, slices.Sorted(maps.Keys(sound.floats)))
}

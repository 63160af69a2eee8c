package trial_test

import (
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/crosscheck"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/load/trial"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// Auto never takes lavapipe, but a trial must find no fault with the real executor and kernels on it.
func TestSoundKernelsPass(t *testing.T) {
	testenv.Slow(t)
	assert.Zero(t, passOnLavapipe(t, "llama").SplitSpeedup)
	assert.InDelta(t, 2, passOnLavapipe(t, "qwen3moe").SplitSpeedup, 0)
}

// passOnLavapipe holds a trial by a clock on which the CPU takes twice as long.
func passOnLavapipe(t *testing.T, name string) resolve.DeviceTrial {
	path := testmodel.GGUF(t, name, dtype.Q80)
	options := []jacquard.Option{jacquard.WithEnvironment(nil), jacquard.WithPlugins(vulkan.New(testenv.Vulkan(t)))}
	model := modeltest.Engine(t, path, options...)
	resolver, err := jacquard.NewResolver(options...)
	require.NoError(t, err)
	plan, err := jacquard.Resolve(path, append(options, jacquard.WithDevice("vulkan"))...)
	require.NoError(t, err)
	now, tick := time.Time{}, time.Second
	result := trial.Run(t.Context(), trial.Subject{
		Model: crosscheck.Model{Registry: resolver.Registry(), Device: plan.Device.Device, File: model.File.File, Network: model.Network},
		GPU:   plan, CPU: model.Plan,
		Alive: func(task string) { tick = lo.Ternary(task == "timing cpu", 2*time.Second, time.Second) },
		Now:   func() time.Time { now = now.Add(tick); return now },
	})
	assert.InDelta(t, 2, result.Speedup, 0, result.Reason)
	assert.Empty(t, result.Fallbacks)
	return result
}

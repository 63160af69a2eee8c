package jacquard_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/gpus"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/load"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// share is a plan's LastLayers and CPUExperts.
type share [2]int

func (s share) options() []jacquard.Option {
	if s[0] == 0 {
		return []jacquard.Option{jacquard.WithCPUExperts(s[1])}
	}
	return []jacquard.Option{jacquard.WithGPULayers(s[0]), jacquard.WithCPUExperts(s[1])}
}

// withFree is a card with so many bytes, a short context, and no margin unless more gives one.
func withFree(bytes int64, more ...jacquard.Option) []jacquard.Option {
	card := hopper(func(c *fakegpu.Card) { c.Free = bytes })
	usual := []jacquard.Option{jacquard.WithContext(128), jacquard.WithBatch(8), jacquard.WithParam("gpu", "margin_mib", 0), jacquard.WithoutSelfCheck()}
	return onCard(card, append(usual, more...)...)
}

func needOf(t *testing.T, path string, s share, more ...jacquard.Option) int64 {
	needs, err := jacquard.Estimate(t.Context(), path, withFree(1, append(s.options(), more...)...)...)
	require.NoError(t, err)
	return needs[0].Weights + needs[0].Working + needs[0].Cache
}

func shareOf(t *testing.T, path string, options ...jacquard.Option) share {
	model, _ := modeltest.Open(t, path, options...)
	plan := model.Plan()
	return share{plan.LastLayers, plan.CPUExperts}
}

func TestAModelGivesUpExpertsAndThenLayersAtEachBoundary(t *testing.T) {
	for name, shares := range map[string][]share{
		"qwen35moe": {{}, {0, 1}, {0, 2}, {0, 3}, {0, 4}, {3, 4}, {2, 4}, {1, 4}},
		"gemma3":    {{}, {2, 0}, {1, 0}},
	} {
		path := testmodel.GGUF(t, name, dtype.F32)
		for i, want := range shares {
			need := needOf(t, path, want)
			assert.Equal(t, want, shareOf(t, path, withFree(need)...), name)
			if i+1 < len(shares) {
				assert.Equal(t, shares[i+1], shareOf(t, path, withFree(need-1)...), name)
				continue
			}
			_, err := jacquard.Open(t.Context(), path, withFree(need-1)...)
			require.ErrorIs(t, err, jacquard.ErrNoMemory)
			assert.Regexp(t, `the GPU's share needs \S+ MiB \(weights .*, and \S+ MiB is free`, err.Error())
			needs, err := jacquard.Estimate(t.Context(), path, withFree(need-1)...)
			require.NoError(t, err)
			assert.False(t, needs[0].Fits(1))
		}
	}
}

func TestFittingPartsNoLayersThatShareACache(t *testing.T) {
	path := testmodel.GGUF(t, "gemma4", dtype.F32)
	assert.Equal(t, share{4, 0}, shareOf(t, path, withFree(needOf(t, path, share{})-1)...))
	_, err := jacquard.Open(t.Context(), path, withFree(needOf(t, path, share{4, 0})-1)...)
	assert.ErrorIs(t, err, jacquard.ErrNoMemory)
}

func TestFittingLeavesTheMarginAndRoomForTheContext(t *testing.T) {
	path, margin := testmodel.GGUF(t, "qwen35moe", dtype.F32), jacquard.WithParam("gpu", "margin_mib", 1)
	whole, least := needOf(t, path, share{}), needOf(t, path, share{1, 4})
	require.Greater(t, whole, int64(1<<20))
	assert.Equal(t, share{}, shareOf(t, path, withFree(whole+1<<20, margin)...))
	assert.Equal(t, share{0, 1}, shareOf(t, path, withFree(whole+1<<20-1, margin)...))
	assert.Equal(t, share{1, 4}, shareOf(t, path, withFree(least, margin)...), "the margin alone refuses nothing")
	assert.NotEqual(t, share{}, shareOf(t, path, withFree(whole, jacquard.WithContext(512))...))

	// A context that is left open grows only into memory that is spare.
	open := []jacquard.Option{jacquard.WithContext(0), jacquard.WithMetadata("qwen35moe.context_length", uint32(1<<20)), margin}
	useful := needOf(t, path, share{}, jacquard.WithContext(4096))
	for free, want := range map[int64]share{useful + 1<<20 - 1: {0, 1}, useful + 1<<20: {}, 64 << 20: {}} {
		model, _ := modeltest.Open(t, path, withFree(free, open...)...)
		plan := model.Plan()
		assert.Equal(t, want, share{plan.LastLayers, plan.CPUExperts}, free)
		assert.Equal(t, free == 64<<20, plan.Run.Context > 4096, free)
	}
}

func TestAFittedModelSaysSoAndGivesTheSameLogits(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	_, whole := modeltest.Open(t, path, jacquard.WithBatch(8))
	want := wanderOn(t, whole)
	for s, words := range map[share]string{
		{0, 2}: "the CPU takes the routed experts of the first 2 of 4 layers; --n-cpu-moe 2 pins that",
		{3, 4}: "the CPU takes the first 1 of 4 layers and all routed experts; -ngl 3 --n-cpu-moe 4 pins that",
	} {
		var log bytes.Buffer
		// Here the GPU is chosen, and not named.
		options := append(withFree(needOf(t, path, s)), jacquard.WithDevice("auto"), admitting(t, "fake", "enabled = true"))
		model, session := modeltest.Open(t, path, append(slices.Clip(options), jacquard.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))...)
		assert.Contains(t, model.Plan().Fitted, words)
		assert.Equal(t, 1, strings.Count(log.String(), words))
		modeltest.RequireSameBits(t, want, wanderOn(t, session))

		foreseen, err := jacquard.Resolve(path, options...)
		require.NoError(t, err)
		assert.Equal(t, model.Plan().Fitted, foreseen.Fitted)
		needs, err := jacquard.Estimate(t.Context(), path, options...)
		require.NoError(t, err)
		require.Len(t, needs, 2)
		assert.True(t, needs[0].Fits(1))
		assert.Positive(t, needs[1].Mapped)
	}
}

func TestAGivenPlacementIsNeverChanged(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	free := needOf(t, path, share{0, 3})
	for i, given := range []jacquard.Option{jacquard.WithGPULayers(-1), jacquard.WithGPULayers(99), jacquard.WithCPUExperts(0), jacquard.WithCPUExperts(2)} {
		_, err := jacquard.Open(t.Context(), path, withFree(free, given)...)
		assert.ErrorIs(t, err, jacquard.ErrNoMemory, i)
	}
	assert.Equal(t, share{1, 0}, shareOf(t, path, withFree(1<<40, jacquard.WithGPULayers(1))...))
}

// smallHost is the CPU back end with so many bytes.
type smallHost struct {
	plugin.Backend
	bytes int64
}

func (h smallHost) Estimate(ctx context.Context, config plugin.Config) (plugin.Memory, error) {
	need, err := h.Backend.(plugin.Estimator).Estimate(ctx, config)
	need.Available = h.bytes
	return need, err
}

func withHost(bytes int64) jacquard.Option {
	return func(o *load.Options) {
		builtin := o.BuiltinPlugins
		o.BuiltinPlugins = func(env map[string]string) ([]plugin.Plugin, error) {
			plugins, err := builtin(env)
			for i, p := range plugins {
				if backend, ok := p.(plugin.Backend); ok && backend.Name() == "cpu" {
					plugins[i] = smallHost{backend, bytes}
				}
			}
			return plugins, err
		}
	}
}

func TestAShareThatTheHostCannotHoldIsRefusedWithItsSizes(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	free := needOf(t, path, share{2, 4})
	needs, err := jacquard.Estimate(t.Context(), path, withFree(free)...)
	require.NoError(t, err)
	host := needs[1].Weights + needs[1].Working + needs[1].Cache
	assert.Equal(t, share{2, 4}, shareOf(t, path, withFree(free, withHost(host))...))
	_, err = jacquard.Open(t.Context(), path, withFree(free, withHost(host-1))...)
	require.ErrorIs(t, err, jacquard.ErrNoMemory)
	assert.Regexp(t, `left to the cpu needs \S+ MiB \(weights .*may use \S+ MiB`, err.Error())
}

func TestResolveFitsADeviceThatIsOnlyDescribed(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	resolve := func(memory int) (share, error) {
		plan, err := jacquard.Resolve(path, jacquard.WithEnvironment(nil), jacquard.WithPlugins(gpus.All()...), jacquard.WithContext(64), jacquard.WithBatch(8),
			jacquard.WithDevice(fmt.Sprintf(`{"api": "cuda", "arch": "8.9", "memory": %d}`, memory)))
		if err != nil {
			return share{}, err
		}
		return share{plan.LastLayers, plan.CPUExperts}, nil
	}
	for _, memory := range []int{0, 8 << 30} {
		got, err := resolve(memory)
		require.NoError(t, err)
		assert.Equal(t, share{}, got)
	}
	got, err := resolve(3 << 20)
	require.NoError(t, err)
	assert.Positive(t, got[1])
	_, err = resolve(1 << 10)
	assert.ErrorIs(t, err, jacquard.ErrNoMemory)
}

func TestAnIntegratedGPUAndTheHostDoNotEachCountTheSameMemory(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	free := needOf(t, path, share{0, 2})
	open := func(shared bool, host int64) (*jacquard.Model, error) {
		card := hopper(func(c *fakegpu.Card) { c.Free, c.Shared = free, shared })
		return jacquard.Open(t.Context(), path, onCard(card, withHost(host), jacquard.WithContext(128), jacquard.WithBatch(8), jacquard.WithThreads(1),
			jacquard.WithParam("gpu", "margin_mib", 0), jacquard.WithoutSelfCheck())...)
	}
	needs, err := jacquard.Estimate(t.Context(), path, withFree(free, jacquard.WithThreads(1))...)
	require.NoError(t, err)
	free = needs[0].Weights + needs[0].Working + needs[0].Cache
	both := free + needs[1].Weights + needs[1].Working + needs[1].Cache
	for _, c := range []struct {
		shared  bool
		host    int64
		experts int
	}{{false, both - 1, 2}, {true, both, 2}, {true, both - 1, 3}} {
		model, err := open(c.shared, c.host)
		require.NoError(t, err)
		assert.Equal(t, c.experts, model.Plan().CPUExperts, c)
		require.NoError(t, model.Close())
	}
	_, err = open(true, both-free)
	assert.ErrorContains(t, err, "is free in the memory that both use")
}

// Each visit creates and destroys a context in CUDA.
func TestPlacingAModelOpensTheGPUThreeTimes(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	for _, free := range []int64{needOf(t, path, share{0, 3}, jacquard.WithContext(4096)), 64 << 20} {
		backend := fake(hopper(func(c *fakegpu.Card) { c.Free = free }))
		model, _ := modeltest.Open(t, path, jacquard.WithPlugins(backend), jacquard.WithDevice("fake"), jacquard.WithoutSelfCheck(), jacquard.WithContext(0),
			jacquard.WithBatch(8), jacquard.WithParam("gpu", "margin_mib", 0), jacquard.WithMetadata("qwen35moe.context_length", uint32(1<<20)))
		assert.True(t, model.Plan().CPUExperts > 0 || model.Plan().Run.Context > 4096)
		assert.EqualValues(t, 3, backend.Visits.Load(), "to ask, to confirm and to load, with %d bytes free", free)
	}
}

func TestAContextThatGrewForAGPUIsNotLeftToTheCPU(t *testing.T) {
	path := testmodel.GGUF(t, "qwen35moe", dtype.F32)
	contextOn := func(options ...jacquard.Option) int {
		model, _ := modeltest.Open(t, path, append(options, withHost(64<<20), jacquard.WithContext(0), jacquard.WithoutSelfCheck(),
			jacquard.WithMetadata("qwen35moe.context_length", uint32(1<<20)))...)
		assert.Equal(t, "cpu", model.Plan().Device.API)
		return model.Plan().Run.Context
	}
	broken := fake(hopper(func(c *fakegpu.Card) { c.Free, c.Refusal = 1<<40, errors.New("it does not compile") }))
	assert.Equal(t, contextOn(), contextOn(jacquard.WithPlugins(broken), admitting(t, "fake", "enabled = true"), jacquard.WithDevice("auto")))
}

package cpu

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/cpu/internal/kernel"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
)

func TestAKernelThatFailsItsSelfCheckGivesWayToTheNextTier(t *testing.T) {
	for broken, want := range map[int]string{0: "avx512", 1: "avx2", 2: "portable"} {
		var log bytes.Buffer
		c := &Compiler{tiers: []Tier{AVX512, AVX2, Generic}, logger: slog.New(slog.NewTextHandler(&log, nil)), picked: map[string]any{}, passed: new(sync.Map)}
		version := func(name string, wrong bool) func() (string, float32) {
			if wrong {
				return func() (string, float32) { return name, 1.0000001 }
			}
			return func() (string, float32) { return name, 1 }
		}
		r := Routine[func() (string, float32)]{
			Name: "planted", Portable: version("portable", false),
			Fast: map[Tier]func() (string, float32){AVX512: version("avx512", broken > 0), AVX2: version("avx2", broken > 1)},
			Try: func(f func() (string, float32), trial *Trial) {
				_, x := f()
				trial.Record(x)
			},
		}
		for range 2 {
			name, _ := Pick(c, r)()
			assert.Equal(t, want, name)
		}
		assert.Equal(t, broken, strings.Count(log.String(), "kernel=planted"), "one warning for each that failed")
	}
}

func TestALimitCapsTheTier(t *testing.T) {
	all := []Tier{AVX512, AVX2, Generic}
	assert.Equal(t, all[1:], capped(all, AVX2))
	assert.Equal(t, all[1:], capped(all[1:], AVX512), "it never raises it")
	assert.Equal(t, all[1:], capped(all, AVXVNNI), "one that the processor skips")
	b, err := New(" Generic")
	require.NoError(t, err)
	devices, err := b.Probe()
	require.NoError(t, err)
	assert.Equal(t, "generic", devices[0].Arch)
}

func TestWhatDoesNotFitIsRefusedWithASettingThatDoes(t *testing.T) {
	const limit = 64 << 20
	b := backend{kernel.Tiers(), func() int64 { return limit }, new(sync.Map)}
	p := randomProblem(graph.KVCache{Heads: 8, HeadSize: 128}, 1, 1)
	config := p.config(t, "f16", "f16", 2, 1<<16)
	config.Run.Context = 1 << 20

	_, err := b.Open(t.Context(), config)
	require.ErrorContains(t, err, "cache 4.0 GiB for a context of 1048576")
	require.ErrorContains(t, err, "may use 64.0 MiB")
	_, cure, _ := strings.Cut(err.Error(), "; ")
	_, err = fmt.Sscanf(cure, "-c %d -b %d would fit", &config.Run.Context, &config.Run.Batch)
	require.NoError(t, err, cure)
	assert.Greater(t, config.Run.Context, 4096)

	e, err := b.Open(t.Context(), config)
	require.NoError(t, err)
	defer func() { require.NoError(t, e.Close()) }()
	// The last position takes every page before it.
	last := func(s plugin.Sequence) error {
		return e.Run(t.Context(), plugin.Step{Spans: []plugin.Span{{Sequence: s, Position: config.Run.Context - 1, Tokens: []int32{0}}}})
	}
	first, second := newSequence(t, e), newSequence(t, e)
	require.NoError(t, last(first))
	err = last(second)
	require.ErrorIs(t, err, plugin.ErrNoMemory)
	require.ErrorContains(t, err, "close a session")
	require.NoError(t, first.Close())
	require.NoError(t, last(second))
}

func TestStepsAreChecked(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 1, HeadSize: 16}, 1, 10)
	e, other := openConfig(t, p.config(t, "f16", "f16", 1, 4)), openConfig(t, p.config(t, "f16", "f16", 1, 4))
	s := newSequence(t, e)
	for want, bad := range map[string]plugin.Span{
		"above the limits": span(s, 0, 5),
		"do not fit":       span(s, 8, 11),
		"another model":    span(newSequence(t, other), 0, 1),
	} {
		assert.ErrorContains(t, e.Run(t.Context(), plugin.Step{Spans: []plugin.Span{bad}}), want)
	}
}

func TestAPanicWhileCountingTasksIsAnError(t *testing.T) {
	p := randomProblem(graph.KVCache{Heads: 1, HeadSize: 16}, 1, 1)
	config := configFor(t, p.config(t, "f16", "f16", 1, 1).Run, func(g *graph.Graph) *graph.Value {
		return g.Apply(selected{}, graph.Value{Width: 1})
	})
	config.Kernels = append(config.Kernels, For(func(*Compiler, selected, *graph.Node) []Job {
		return []Job{{Tasks: func(*Pass) int { panic("planted") }}}
	}))
	e := openConfig(t, config)
	assert.ErrorContains(t, e.Run(t.Context(), plugin.Step{Spans: []plugin.Span{span(newSequence(t, e), 0, 1)}}), "planted")
}

func TestLoadingCanBeCancelled(t *testing.T) {
	config := configFor(t, randomProblem(graph.KVCache{Heads: 1, HeadSize: 16}, 1, 1).config(t, "f16", "f16", 2, 1).Run, func(g *graph.Graph) *graph.Value {
		w := table("w", 4, make([]float32, 16))
		return g.MatMul(g.Embed(w), w)
	})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := backend{kernel.Tiers(), func() int64 { return 1 << 30 }, new(sync.Map)}.Open(ctx, config)
	assert.ErrorIs(t, err, context.Canceled)
}

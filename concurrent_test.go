package jacquard_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/cpu"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// unhurried is the CPU with steps that take a second of synctest's time, so that sequences are sure to meet.
type unhurried struct {
	plugin.Backend
	plugin.ExactBatcher
	t *testing.T
}

type unhurriedExecutor struct {
	plugin.Executor
	t *testing.T
}

func (u unhurried) Open(ctx context.Context, config plugin.Config) (plugin.Executor, error) {
	inner, err := u.Backend.Open(ctx, config)
	return unhurriedExecutor{inner, u.t}, err
}

func (u unhurriedExecutor) Run(ctx context.Context, step plugin.Step) error {
	time.Sleep(time.Second)
	err := u.Executor.Run(ctx, step)
	assert.NoError(u.t, err, "the engine would hide this, by trying each sequence alone")
	return err
}

// converse reads a prompt, decodes, goes back, and decodes again.
func converse(t *testing.T, e *engine.Engine, seed int) (all []float32) {
	sequence, n := lo.Must(e.NewSequence()), []int{3, 70, 9, 2, 41, 5, 13, 1, 6, 22}[seed]
	time.Sleep(time.Minute + time.Duration(seed)*time.Millisecond)
	tokens := modeltest.Tokens(n+12, uint64(seed))
	last := engine.Results{Last: 1, Visit: func(_ int, logits []float32) { all = append(all, logits...) }}
	for _, turn := range [][2]int{{n, n + 11}, {n + 4, n + 8}} {
		prompt, end := turn[0], turn[1]
		assert.NoError(t, sequence.Reuse(t.Context(), engine.Input{Tokens: tokens[:prompt]}, prompt-1))
		assert.NoError(t, sequence.Extend(t.Context(), engine.Prefill, engine.Input{Tokens: tokens[sequence.Len():prompt]}, last))
		for position := prompt; position < end; position++ {
			assert.NoError(t, sequence.Extend(t.Context(), engine.Decode, engine.Input{Tokens: tokens[position : position+1]}, last))
		}
	}
	return all
}

func TestNeighboursInAStepChangeNoBit(t *testing.T) {
	const streams = 10
	processor := lo.Must(cpu.New(""))
	plugins := []plugin.Plugin{unhurried{processor, processor.(plugin.ExactBatcher), t}}
	for _, f := range lo.Must(jacquard.NewResolver(jacquard.WithEnvironment(nil))).Registry().Features() {
		plugins = append(plugins, f)
	}
	for i, name := range testmodel.Names() {
		for _, prefill := range []string{"fast", "exact"} {
			// Only exact prefill is promised to be the same for TQ weights and sparse V.
			typ, values, enable := []dtype.Type{dtype.Q80, dtype.Q40, dtype.F16}[i%3], "f16", []string{"all"}
			if prefill == "exact" {
				typ, values, enable = dtype.TQ41S, "q8_0", []string{"all", "sparse_v"}
			}
			if name == "llama-odd" {
				typ, values = dtype.F16, "f16"
			}
			t.Run(name+"/"+prefill, func(t *testing.T) {
				file := lo.Must(testmodel.File(name, typ))
				family, _ := file.Metadata.String("general.architecture")
				network := lo.Must(testmodel.Architecture(family).Load(file))
				plan, err := jacquard.Resolve("", jacquard.WithEnvironment(nil), jacquard.WithEnable(enable...), jacquard.WithCacheTypes("", values),
					jacquard.WithThreads(1), jacquard.WithBatch(48), jacquard.WithContext(128), jacquard.WithPrefill(prefill))
				require.NoError(t, err)
				config := engine.Config{
					Network: network, Registry: lo.Must(plugin.NewRegistry(plugins...)), Plan: plan,
					Device: plan.Device.Device, Run: *plan.Run, Logger: slog.New(slog.DiscardHandler),
				}
				if i%2 == 0 {
					config.Split = &engine.Split{Layers: 1, Device: config.Device, Plan: plan}
				}
				synctest.Test(t, func(t *testing.T) {
					e := lo.Must(engine.Open(t.Context(), config))
					defer func() { require.NoError(t, e.Close()) }()
					var group sync.WaitGroup
					together := make([][]float32, streams)
					for seed := range streams {
						group.Go(func() { together[seed] = converse(t, e, seed) })
					}
					group.Wait()
					stats := e.Stats()
					assert.Greater(t, 2*stats.Sequences, 3*stats.Passes, "steps were shared")
					for seed := range streams {
						modeltest.RequireSameBits(t, converse(t, e, seed), together[seed], seed)
					}
				})
			})
		}
	}
}

func TestConcurrentRepliesWithCancellationsAreThoseMadeAlone(t *testing.T) {
	for _, name := range []string{"llama", "qwen35"} {
		model, alone := modeltest.Open(t, testmodel.GGUF(t, name, dtype.TQ41S), jacquard.WithPrefill("exact"), jacquard.WithParallel(6), jacquard.WithThreads(2))
		g := jacquard.Generation{MaxTokens: 24}
		prompts := lo.Times(16, func(i int) string {
			return fmt.Sprintf("Once upon a time %d, %s", i%5, strings.Repeat(fmt.Sprint(i, " "), 4*i))
		})
		want := lo.Map(prompts, func(prompt string, _ int) string {
			return lo.Must(jacquard.Collect(alone.Complete(t.Context(), prompt, g))).Text
		})
		var group sync.WaitGroup
		for i, prompt := range prompts {
			group.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				if i%2 == 0 {
					go cancel()
				}
				for range model.Complete(ctx, prompts[(i+3)%len(prompts)], g) {
					cancel()
				}
				cancel()
				got, err := jacquard.Collect(model.Complete(t.Context(), prompt, g))
				assert.NoError(t, err)
				assert.Equal(t, want[i], got.Text, "%s, prompt %d", name, i)
			})
		}
		group.Wait()
	}
}

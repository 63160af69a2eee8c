package gpu_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/vulkan"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func ignore(int, []float32) {}

func TestATokenIsRecordedOnceAndTakesOneWait(t *testing.T) {
	s, tokens := newSpy(t), modeltest.Tokens(20, 1)
	_, session := modeltest.Open(t, testmodel.GGUF(t, "llama", dtype.Q40), s.options()...)
	modeltest.Decoded(t, session, tokens[:6], 5)
	records, runs, end := s.records, s.runs, 6
	allocations := testing.AllocsPerRun(9, func() {
		end++
		if err := session.Evaluate(t.Context(), tokens[:end], end-1, ignore); err != nil {
			t.Fatal(err)
		}
	})
	assert.Zero(t, allocations)
	assert.Equal(t, records, s.records)
	assert.Equal(t, runs+10, s.runs)
}

// Parts then hold some of a matrix's rows, or some of a stack's experts.
func TestWeightsAreSplitToFitSmallBuffers(t *testing.T) {
	path, tokens := testmodel.GGUF(t, "qwen3moe", dtype.F32), modeltest.Tokens(11, 1)
	run := func(narrow func(*driver.Limits)) []float32 {
		s := newSpy(t)
		s.narrow = narrow
		_, session := modeltest.Open(t, path, s.options(jacquard.WithBatch(9), jacquard.WithContext(32), jacquard.WithEnable("all"))...)
		return append(modeltest.Logits(t, session, tokens[:9], 0), modeltest.Decoded(t, session, tokens, 9)...)
	}
	want := run(nil)
	for _, bytes := range []int{20 << 10, 60 << 10} {
		modeltest.RequireSameBits(t, want, run(func(l *driver.Limits) { l.MaxBuffer, l.MaxAllocation = bytes, 200<<10 }), bytes)
	}
}

func TestWhatDoesNotFitIsRefusedWithItsCure(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.F32)
	for want, narrow := range map[string]func(*driver.Limits){
		"is free; put fewer layers on the GPU (-ngl)": func(l *driver.Limits) { l.Free = 1 << 20 },
		"use a smaller context (-c)":                  func(l *driver.Limits) { l.MaxBuffer = 64 << 10 },
	} {
		s := newSpy(t)
		s.narrow = narrow
		_, err := jacquard.Open(t.Context(), path, s.options(jacquard.WithGPULayers(-1))...)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnEstimateAllocatesNothingAndIsWhatOpeningAsksFor(t *testing.T) {
	path, s := testmodel.GGUF(t, "llama", dtype.Q40), newSpy(t)
	s.fail = func(call string) error { return errors.New("an estimate must not " + call) }
	needs, err := jacquard.Estimate(t.Context(), path, s.options(jacquard.WithGPULayers(1))...)
	require.NoError(t, err)
	require.Len(t, needs, 2)
	assert.Equal(t, []string{"cuda:0", "cpu"}, []string{needs[0].Device, needs[1].Device})

	s.fail = nil
	for short, want := range []error{nil, jacquard.ErrNoMemory} {
		s.narrow = func(l *driver.Limits) { l.Free = needs[0].Weights + needs[0].Working + needs[0].Cache - int64(short) }
		model, err := jacquard.Open(t.Context(), path, s.options(jacquard.WithGPULayers(1))...)
		if require.ErrorIs(t, err, want); err == nil {
			require.NoError(t, model.Close())
		}
	}
}

func TestOpeningFailsCleanlyAtAnyCall(t *testing.T) {
	path, s := testmodel.GGUF(t, "llama", dtype.Q40), newSpy(t)
	for nth := 1; ; nth++ {
		left := nth
		s.fail = func(string) error {
			if left--; left == 0 {
				return driver.ErrOutOfMemory
			}
			return nil
		}
		model, err := jacquard.Open(t.Context(), path, s.options()...)
		if err == nil {
			require.NoError(t, model.Close())
			assert.Greater(t, nth, 4)
			return
		}
		require.ErrorContains(t, err, "out of memory")
		require.Zero(t, s.held)
	}
}

func failingOnce(call string, err error) func(string) error {
	return func(asked string) (result error) {
		if asked == call {
			result, err = err, nil
		}
		return result
	}
}

func TestAFailedStepGivesNoLogitsAndLosesNothing(t *testing.T) {
	s, tokens := newSpy(t), modeltest.Tokens(8, 1)
	_, session := modeltest.Open(t, testmodel.GGUF(t, "qwen35", dtype.F16), s.options(jacquard.WithPrefill("exact"))...)
	want := modeltest.Logits(t, session, tokens, 7)
	evaluate := func() error {
		return session.Evaluate(t.Context(), tokens, 7, func(int, []float32) { t.Error("logits came of a failed step") })
	}

	modeltest.Logits(t, session, tokens[:7], 0)
	s.fail = failingOnce("run", errors.New("a driver's error"))
	require.ErrorContains(t, evaluate(), "cuda: a driver's error")
	modeltest.RequireSameBits(t, want, modeltest.Logits(t, session, tokens, 7))

	s.fail = failingOnce("run", driver.ErrLost)
	for range 2 {
		require.ErrorContains(t, evaluate(), "the device was lost; open the model again")
	}
}

func TestAForkOutlivesItsParentsRewindingInEveryKindOfState(t *testing.T) {
	tokens := modeltest.Tokens(50, 1)
	for _, family := range []string{"llama", "qwen35", "deepseek4"} {
		model, session := modeltest.Open(t, testmodel.GGUF(t, family, dtype.F16), newSpy(t).options(jacquard.WithBatch(8), jacquard.WithContext(64))...)
		modeltest.Logits(t, session, tokens[:44], 44)
		fork, err := session.Fork()
		require.NoError(t, err)
		// Going back to 42 takes a checkpoint, where there is a recurrent state.
		want := append(modeltest.Logits(t, session, tokens[:46], 44), modeltest.Logits(t, session, tokens[:44], 42)...)
		modeltest.Logits(t, session, modeltest.Tokens(8, 2), 8)
		before := model.Stats().Tokens
		got := append(modeltest.Logits(t, fork, tokens[:46], 44), modeltest.Logits(t, fork, tokens[:44], 42)...)
		modeltest.RequireSameBits(t, want, got, family)
		assert.LessOrEqual(t, model.Stats().Tokens-before, int64(2+12), "%s: the fork read its tokens again", family)
	}
}

func TestEightRepliesAtOnceAreThoseMadeAlone(t *testing.T) {
	for _, family := range []string{"llama", "qwen35"} {
		model, alone := modeltest.Open(t, testmodel.GGUF(t, family, dtype.Q40), jacquard.WithEnvironment(nil), jacquard.WithPlugins(vulkan.New(testenv.Vulkan(t))),
			jacquard.WithDevice("vulkan"), jacquard.WithoutSelfCheck(), jacquard.WithParallel(8))
		prompts := lo.Times(8, func(i int) string { return strings.Repeat(fmt.Sprint(i, " "), 1+i) })
		g, got := jacquard.Generation{MaxTokens: 12, LogProbs: true, NoCache: true}, make([][]jacquard.LogProb, len(prompts))
		// Each prompt is read alone, since fast prefill turns on its neighbours. Then all go on together.
		var group sync.WaitGroup
		begun, together := make(chan struct{}), make(chan struct{})
		for i, prompt := range prompts {
			meet := sync.OnceFunc(func() { begun <- struct{}{}; <-together })
			group.Go(func() {
				for chunk, err := range model.Complete(t.Context(), prompt, g) {
					assert.NoError(t, err)
					got[i] = append(got[i], chunk.LogProbs...)
					meet()
				}
			})
			<-begun
		}
		close(together)
		group.Wait()
		assert.Greater(t, model.Stats().Sequences, model.Stats().Passes, "steps were shared")
		for i, prompt := range prompts {
			want, err := jacquard.Collect(alone.Complete(t.Context(), prompt, g))
			require.NoError(t, err)
			assert.Equal(t, want.LogProbs, got[i], "%s, prompt %d", family, i)
		}
	}
}

package jacquard_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/fakegpu"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func shortReply(t *testing.T, model *jacquard.Model) (string, error) {
	reply, err := jacquard.Collect(model.Complete(t.Context(), "Once", jacquard.Generation{MaxTokens: 4, NoCache: true}))
	return reply.Text, err
}

// copyOver writes into a file, as cp does. Each time is a second later, however coarse the file system's clock.
func copyOver(t *testing.T, path string, data []byte) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be cut")
	}
	before, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	require.NoError(t, os.Chtimes(path, time.Time{}, before.ModTime().Add(time.Second)))
}

func TestAModelIsUnhealthyWhileAFileThatItReadsIsNotAsItWas(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.F32) // its embedding is read from the file
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	other := slices.Clone(whole)
	slices.Reverse(other)
	model, _ := modeltest.Open(t, path)
	want, err := shortReply(t, model)
	require.NoError(t, err)

	for name, data := range map[string][]byte{"emptied": nil, "cut in half": whole[:len(whole)/2], "another model": other} {
		for _, askFirst := range []bool{false, true} {
			copyOver(t, path, data)
			if askFirst {
				assert.ErrorContains(t, model.Health(t.Context()), "cut short or changed", name)
			}
			_, err := shortReply(t, model)
			assert.ErrorContains(t, err, "cut short or changed", name)
			assert.Error(t, model.Health(t.Context()), name)

			copyOver(t, path, whole)
			assert.NoError(t, model.Health(t.Context()), name)
			got, err := shortReply(t, model)
			require.NoError(t, err, name)
			assert.Equal(t, want, got, name)
		}
	}

	require.NoError(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
	require.NoError(t, os.Rename(testmodel.GGUF(t, "qwen3", dtype.F32), path))
	passes := model.Stats().Passes
	assert.NoError(t, model.Health(t.Context()), "a file that is touched, or replaced by name, is as it was")
	assert.Equal(t, passes, model.Stats().Passes, "with no doubt there is no trial")

	require.NoError(t, model.Close())
	assert.ErrorIs(t, model.Health(t.Context()), jacquard.ErrClosed)
}

func TestAModelWithItsOwnCopyOfEveryWeightOutlivesItsFile(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.F32)
	model, _ := modeltest.Open(t, path, jacquard.WithQuant("q8_0", false))
	copyOver(t, path, nil)
	assert.NoError(t, model.Health(t.Context()))
	_, err := shortReply(t, model)
	assert.NoError(t, err)
}

func TestAModelThatGivesNoNumbersIsUnhealthy(t *testing.T) {
	model, _ := modeltest.Open(t, edited(t, func(f *plugin.File) {
		w := f.Weights[slices.IndexFunc(f.Weights, func(w *graph.Weight) bool { return w.Name == "blk.0.ffn_gate.weight" })]
		w.Source = graph.Memory{Data: bytes.Repeat([]byte{0xff}, w.Bytes()), RowBytes: w.RowBytes()}
	}))
	_, err := shortReply(t, model)
	require.Error(t, err)
	assert.ErrorContains(t, model.Health(t.Context()), "not finite")
}

func TestALostDeviceIsUnhealthyAndOneFailureIsNot(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	synctest.Test(t, func(t *testing.T) {
		var failures atomic.Int32
		card, lost := fakegpu.Hopper(), errors.New("the device was lost")
		card.Stepping = func() error {
			if failures.Add(-1) >= 0 {
				return lost
			}
			return nil
		}
		model, session := modeltest.Open(t, path, jacquard.WithParallel(1), jacquard.WithThreads(1), jacquard.WithDevice("fake"),
			jacquard.WithPlugins(&fakegpu.Backend{API: "fake", Cards: []fakegpu.Card{card}}))
		require.NoError(t, session.Close()) // or its cleanup would, from outside the bubble
		fail := func(times int32) {
			failures.Store(times)
			_, err := shortReply(t, model)
			require.ErrorIs(t, err, lost)
		}
		fail(1)
		assert.NoError(t, model.Health(t.Context()))

		fail(1)
		release := hold(t, model)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.NoError(t, model.Health(ctx), "a model that is too busy for a trial has not failed one")
		release()
		synctest.Wait()

		fail(1000)
		assert.ErrorIs(t, model.Health(t.Context()), lost)
		assert.ErrorIs(t, model.Health(t.Context()), lost)
	})
}

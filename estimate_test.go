package jacquard_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func estimate(t *testing.T, path string, options ...jacquard.Option) jacquard.Memory {
	needs, err := jacquard.Estimate(t.Context(), path, append(options, jacquard.WithEnvironment(nil))...)
	require.NoError(t, err)
	require.Len(t, needs, 1)
	return needs[0]
}

func TestAnEstimateFollowsTheFileAndTheSettings(t *testing.T) {
	path := testmodel.GGUF(t, "qwen3moe", dtype.Q80)
	small, large := estimate(t, path, jacquard.WithContext(1024), jacquard.WithBatch(8)), estimate(t, path, jacquard.WithContext(2048))
	assert.Equal(t, "cpu", small.Device)
	assert.Greater(t, large.Working, small.Working)

	experts := lo.Filter(lo.Must(testmodel.File("qwen3moe", dtype.Q80)).Weights, func(w *graph.Weight, _ int) bool { return len(w.Shape) == 3 })
	assert.EqualValues(t, lo.SumBy(experts, (*graph.Weight).Bytes), small.Mapped)
	assert.Positive(t, small.Weights)
	assert.Less(t, small.Weights+small.Mapped, lo.Must(os.Stat(path)).Size()*6/5)

	facts := lo.Must(jacquard.Resolve(path, jacquard.WithEnvironment(nil))).Model
	const halfBytes = 2
	assert.EqualValues(t, 1024*facts.Layers*facts.KVHeads*facts.HeadSize*2*halfBytes, large.Cache-small.Cache)
}

func TestAnEstimateForeseesARefusal(t *testing.T) {
	path, huge := testmodel.GGUF(t, "llama", dtype.Q80), []jacquard.Option{jacquard.WithContext(1 << 24), jacquard.WithBatch(1 << 24), jacquard.WithThreads(1024)}
	assert.True(t, estimate(t, path).Fits(8))
	assert.False(t, estimate(t, path).Fits(1<<30))
	if need := estimate(t, path, huge...); need.Fits(1) {
		t.Skipf("this machine has room even for %+v", need)
	}
	_, err := jacquard.Open(t.Context(), path, append(huge, jacquard.WithEnvironment(nil))...)
	assert.ErrorIs(t, err, jacquard.ErrNoMemory)

	_, err = jacquard.Estimate(t.Context(), filepath.Join(t.TempDir(), "absent.gguf"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

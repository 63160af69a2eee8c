package jacquard_test

import (
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// profileOf reads some tokens in one step, and returns the work without its time.
func profileOf(t *testing.T, name string, tokens int, options ...jacquard.Option) (*jacquard.Model, map[string]plugin.Work) {
	model, err := jacquard.Open(t.Context(), testmodel.GGUF(t, name, dtype.Q80), append(options, jacquard.WithEnvironment(nil))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	session, err := model.NewSession()
	require.NoError(t, err)
	require.NoError(t, session.Evaluate(t.Context(), make([]int32, tokens), 0, func(int, []float32) {}))
	return model, lo.MapValues(model.Profile(), func(w plugin.Work, _ string) plugin.Work { return w.Minus(plugin.Work{Time: w.Time}) })
}

func totalOf(profile map[string]plugin.Work) plugin.Work {
	return lo.Reduce(lo.Values(profile), func(sum, w plugin.Work, _ int) plugin.Work { return sum.Plus(w) }, plugin.Work{})
}

func TestAProfileCountsWhatTheFileImplies(t *testing.T) {
	for name, tokens := range map[string]int64{"llama": 7, "qwen3moe": 1} {
		// Where far_prefetch is on, the head's product bears its name.
		model, profile := profileOf(t, name, int(tokens), jacquard.WithProfile(), jacquard.WithDisable("far_prefetch"))
		facts, file := model.Facts(), lo.Must(testmodel.File(name, dtype.Q80))
		const halfBytes = 2
		attention := plugin.Work{
			Bytes:  tokens * int64(facts.Layers*facts.KVHeads*facts.HeadSize*2*halfBytes),
			Floats: tokens * (tokens + 1) / 2 * int64(facts.Layers*facts.Heads*facts.HeadSize*2),
		}
		assert.Equal(t, attention, profile["attend"], name)

		bytes, multiplyAdds := attention.Bytes, attention.Floats
		for _, w := range file.Weights {
			stacked, rows := w.Stack()
			if stacked > 1 {
				used, _ := file.Metadata.Int(name + ".expert_used_count")
				rows *= used
			}
			if len(w.Shape) > 1 && strings.HasPrefix(w.Name, "blk.") {
				bytes, multiplyAdds = bytes+int64(rows*w.RowBytes()), multiplyAdds+tokens*int64(rows*w.Cols())
			}
		}
		head := profile["matmul (logits)"]
		assert.Equal(t, tokens*int64(facts.Vocabulary*file.Weights[0].Cols()), head.Integers, name)
		layers := totalOf(profile).Minus(head)
		assert.Equal(t, [2]int64{bytes, multiplyAdds}, [2]int64{layers.Bytes, layers.Integers + layers.Floats}, name)

		_, plain := profileOf(t, name, int(tokens), jacquard.WithProfile(), jacquard.WithDisable("all"))
		assert.NotEqual(t, plain, profile)
		assert.Equal(t, totalOf(plain), totalOf(profile), "fusing moves work, and neither makes nor loses any")
		_, prefetching := profileOf(t, name, int(tokens), jacquard.WithProfile(), jacquard.WithEnable("far_prefetch"))
		assert.Equal(t, totalOf(plain), totalOf(prefetching), name)
	}
}

func TestThereIsNoProfileUnlessAskedFor(t *testing.T) {
	_, profile := profileOf(t, "llama", 3)
	assert.Empty(t, profile)
}

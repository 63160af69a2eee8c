package tests

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// longDeepSeek names the logits of a prompt that ends two blocks of 128, and outruns the window's ring.
const longDeepSeek, longDeepSeekTokens = "deepseek4-long", 300

func TestRecordedLogitsAreCurrentForDeepSeek(t *testing.T) {
	if !*update {
		testenv.Slow(t)
	}
	folder, tokens := testmodel.Folder(t, "deepseek4"), randomTokens(longDeepSeekTokens)
	want := transformers(t, tokens, folder)[0]
	assertRecorded(t, longDeepSeek, want)
	for _, step := range []int{len(tokens), 1} {
		want.check(t, logits(t, open(t, folder), tokens, step), fmt.Sprint(step, " at a time"))
	}
}

func deepSeekDistance(t *testing.T, m *jacquard.Model, step int) float64 {
	t.Helper()
	return distance(t, readFloats(t, recording(longDeepSeek)), sample(logits(t, m, randomTokens(longDeepSeekTokens), step)))
}

func TestDeepSeekAgreesWithRecordedLogits(t *testing.T) {
	path := testmodel.GGUF(t, "deepseek4", dtype.F32)
	for _, options := range [][]jacquard.Option{nil, {jacquard.WithDisable("all")}, {jacquard.WithPrefill("exact")}} {
		m := open(t, path, options...)
		for _, step := range []int{longDeepSeekTokens, 23, 1} {
			assert.InDelta(t, 0, deepSeekDistance(t, m, step), floatTolerance, step)
		}
	}
}

func TestDeepSeekToleranceCatchesPlantedMistakes(t *testing.T) {
	for key, value := range map[string]any{
		"attention.sliding_window":             uint32(17),
		"attention.indexer.top_k":              uint32(9),
		"attention.compress_rope_freq_base":    float32(150000),
		"rope.freq_base":                       float32(10100),
		"rope.scaling.factor":                  float32(15),
		"hyper_connection.sinkhorn_iterations": uint32(3),
		"hyper_connection.epsilon":             float32(1e-3),
		"expert_weights_scale":                 float32(1.49),
		"swiglu_clamp_exp":                     float32(1.55),
		"swiglu_clamp_shexp":                   float32(1.55),
	} {
		path := rewrite(t, "deepseek4", func(f *plugin.File) { f.Metadata["deepseek4."+key] = value })
		assert.Greater(t, deepSeekDistance(t, open(t, path), longDeepSeekTokens), 10*floatTolerance, key)
	}
}

// No oracle here rounds, so the kernels are tested on blocks, and this only shows that they take part.
func TestDeepSeekRoundsUnlessItIsAReference(t *testing.T) {
	const key = "deepseek4.attention.rounding"
	tokens := randomTokens(longDeepSeekTokens)
	saved := func(typ dtype.Type) string {
		file, err := testmodel.File("deepseek4", typ)
		assert.NoError(t, err)
		delete(file.Metadata, key)
		return save(t, file)
	}
	assert.InDelta(t, 0, deepSeekDistance(t, open(t, saved(dtype.F32)), len(tokens)), floatTolerance)
	assert.InDelta(t, 0, deepSeekDistance(t, open(t, saved(dtype.BF16), jacquard.WithMetadata(key, false)), len(tokens)), floatTolerance)

	rounding := open(t, saved(dtype.BF16))
	// FP8 is off by up to 1/16, and FP4 changes which rows are chosen. The logits are of size 1 to 4.
	assert.InDelta(t, 1.1, deepSeekDistance(t, rounding, len(tokens)), 1)
	assert.True(t, slices.Equal(logits(t, rounding, tokens, len(tokens)), logits(t, rounding, tokens, 1)))
}

package exactprefill_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

func TestNoGroupCrossesACompressorsBoundary(t *testing.T) {
	path := testmodel.GGUF(t, "deepseek4", dtype.Q80)
	for tokens, want := range map[int][]int{2: {2, 2, 2, 2, 1}, 3: {2, 3, 1, 3}, 4: {2, 4, 3}, 64: {2, 4, 3}} {
		steps, reason := cutOf(t, path, limits{}, 6, 15, width(tokens))
		assert.Equal(t, want, steps, "width %d", tokens)
		assert.Contains(t, reason, "never cross a multiple of 4 or 128")
		assert.Equal(t, tokens > 4, strings.Contains(reason, "4 tokens (narrowed"), reason)
	}
	steps, _ := cutOf(t, path, limits{}, 6, 15, jacquard.WithPrefill("fast"))
	assert.Equal(t, []int{9}, steps, "fast prefill")
}

// Each prompt follows a request that departed from it, and left the compressors half full.
func TestPromptsStartAndEndAtEveryOffsetOfTheLongBlock(t *testing.T) {
	const block = 128
	path := testmodel.GGUF(t, "deepseek4", dtype.Q80)
	for _, rounding := range []bool{true, false} {
		options := []jacquard.Option{jacquard.WithThreads(1), jacquard.WithMetadata("deepseek4.attention.rounding", rounding)}
		want := decode(t, path, 2*block+16, options...)
		_, session := modeltest.Open(t, path, append(options, exact)...)
		for start := block; start <= 2*block; start++ {
			modeltest.Logits(t, session, slices.Concat(want.tokens[:start], modeltest.Tokens(3, 2)), start+3)
			want.check(t, session, start, start+6, "rounding", rounding)
		}
	}
}

package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestExactPrefillHasTheHashOfABatchOfOne(t *testing.T) {
	type scored struct {
		Hash  string           `json:"logits_sha256"`
		Calls map[string]int64 `json:"kernel_calls"`
	}
	// Fast prefill multiplies these weights in another way.
	common := []string{"perplexity", "-m", testmodel.GGUF(t, "llama", dtype.TQ31S), "-f", "-", "-c", "33", "--chunks", "2"}
	score := func(args ...string) scored {
		return linesOf[scored](t, strings.Repeat("The quick brown fox. ", 9), append(common, args...)...)[0]
	}
	want := score("-b", "1").Hash
	assert.NotEqual(t, want, score().Hash)
	for width, groups := range map[string]int64{"": 2, "1": 0, "4": 16, "0": 8} {
		t.Setenv("LUCE_MMVQ_MAX_NCOLS", width)
		got := score("--prefill", "exact")
		assert.Equal(t, want, got.Hash, width)
		assert.Equal(t, groups, got.Calls["exact_prefill_batch"], width)
	}
}

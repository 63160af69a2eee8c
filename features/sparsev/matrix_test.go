package sparsev_test

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// Admitted is what the rules say, whether or not this build has the device's back end.
func TestTheMatrixRows(t *testing.T) {
	for _, c := range []struct {
		feature, device, model, values string
		admitted                       bool
		status                         string
	}{
		{"sparse_v", "m5", "llama", "turbo3", true, "reported"},
		{"sparse_v", "m5", "llama", "f16", false, "untested"},
		{"sparse_v", "m1", "llama", "q8_0", false, "untested"},
		{"sparse_v", "m4", "llama", "q8_0", false, "untested"},
		{"sparse_v", "ampere", "llama", "q8_0", false, "regressed"},
		{"sparse_v", "ada", "llama", "q8_0", false, "regressed"},
		{"sparse_v", "ice_lake", "llama", "q8_0", false, "regressed"},
		{"sparse_v_tau", "hopper", "gemma4", "q8_0", true, "reported"},
		{"sparse_v_tau", "hopper", "gemma4", "bf16", false, "untested"},
		{"sparse_v_tau", "hopper", testmodel.GGUF(t, "gpt-oss", dtype.F32), "q8_0", false, "untested"},
		{"sparse_v_tau", "hopper", "qwen3", "q8_0", false, "untested"},
		{"sparse_v_tau", "hopper", "deepseek4", "q8_0", false, "untested"},
		{"sparse_v_tau", "rdna3", "gemma4", "q8_0", false, "untested"},
		{"sparse_v_tau", "avx2", "gemma4", "q8_0", false, "untested"},
	} {
		plan, err := jacquard.Resolve(c.model, env(), jacquard.WithDevice(c.device), jacquard.WithCacheTypes("", c.values))
		require.NoError(t, err)
		d, found := lo.Find(plan.Decisions, func(d resolve.Decision) bool { return d.Feature == c.feature })
		require.True(t, found)
		assert.Equal(t, &c.admitted, d.Admitted, c)
		assert.EqualValues(t, c.status, d.Status, c)
	}
}

package sparsev_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/floattest"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

const depth, steps = 600, 4

func env(pairs ...string) jacquard.Option {
	vars := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		vars[pairs[i]] = pairs[i+1]
	}
	return jacquard.WithEnvironment(vars)
}

// decode takes a few steps on a model with two layers of a window of 32 and one full layer.
func decode(t *testing.T, cache string, options ...jacquard.Option) ([]float32, *jacquard.Model) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "qwen3-window", dtype.F16), append(options, jacquard.WithCacheTypes("", cache))...)
	return modeltest.Decoded(t, session, modeltest.Tokens(depth+steps, 1), depth), model
}

func TestCountersAndKernelCalls(t *testing.T) {
	_, model := decode(t, "q8_0", env("TURBO_SPARSE_V_TAU", "1"), jacquard.WithParam("sparse_v_tau", "sink", 0), jacquard.WithParam("sparse_v_tau", "recent", 0))
	const keyHeads, group, layers = 2, 2, 3
	seen := int64(keyHeads * (2*32*steps + (depth+1+depth+steps)*steps/2))
	assert.Equal(t, seen, model.Counters()["v_rows_seen"], "decode alone is counted")
	// At 1 each query head keeps just its peak, and those that share rows may share that too.
	read := seen - model.Counters()["v_rows_skipped"]
	assert.GreaterOrEqual(t, read, int64(keyHeads*layers*steps))
	assert.LessOrEqual(t, read, int64(group*keyHeads*layers*steps))
	assert.EqualValues(t, layers*steps, model.KernelCalls()["sparse_v_tau"])
}

func TestSinkAndRecentAreAlwaysRead(t *testing.T) {
	_, model := decode(t, "q8_0", env("TURBO_SPARSE_V_TAU", "1"), jacquard.WithParam("sparse_v_tau", "sink", 300), jacquard.WithParam("sparse_v_tau", "recent", 100))
	// The windows are all recent. In the full layer each of two query heads may add its peak.
	const keyHeads, exempt = 2, 2*32 + 300 + 100
	read := model.Counters()["v_rows_seen"] - model.Counters()["v_rows_skipped"]
	assert.InDelta(t, keyHeads*steps*(exempt+1), read, keyHeads*steps)
}

func TestWithNothingSkippedTheBitsAreThePlainGraphs(t *testing.T) {
	plain, _ := decode(t, "turbo3")
	for name, options := range map[string][]jacquard.Option{
		"all recent": {env("TURBO_SPARSE_V_TAU", "0.5"), jacquard.WithParam("sparse_v_tau", "recent", 1000)},
		"all sink":   {env("TURBO_SPARSE_V_TAU", "0.5"), jacquard.WithParam("sparse_v_tau", "sink", 1000), jacquard.WithThreads(1)},
	} {
		got, model := decode(t, "turbo3", options...)
		modeltest.RequireSameBits(t, plain, got, name)
		assert.Positive(t, model.Counters()["v_rows_seen"], name)
		assert.Zero(t, model.Counters()["v_rows_skipped"], name)
	}
}

func TestWhatIsSkippedDoesNotDependOnThreads(t *testing.T) {
	for _, cache := range []string{"q8_0", "q4_0", "turbo2"} {
		want, one := decode(t, cache, env("TURBO_SPARSE_V_TAU", "0.05"), jacquard.WithThreads(1))
		got, three := decode(t, cache, env("TURBO_SPARSE_V_TAU", "0.05"), jacquard.WithThreads(3))
		modeltest.RequireSameBits(t, want, got, cache)
		assert.Equal(t, one.Counters(), three.Counters())
		assert.Positive(t, one.Counters()["v_rows_skipped"])
	}
}

func TestExactPrefillSkipsWhatDecodeSkips(t *testing.T) {
	model, session := modeltest.Open(t, testmodel.GGUF(t, "qwen3", dtype.F16),
		env("TURBO_SPARSE_V_TAU", "0.2"), jacquard.WithCacheTypes("", "q8_0"), jacquard.WithPrefill("exact"))
	tokens := modeltest.Tokens(120, 1)
	modeltest.RequireSameBits(t, modeltest.Decoded(t, session, tokens, 0), modeltest.Logits(t, session, tokens, 0))
	assert.Positive(t, model.Counters()["v_rows_skipped"])
}

func TestALowerThresholdSkipsLessAndErrsLess(t *testing.T) {
	plain, _ := decode(t, "q8_0")
	lastSkipped, lastError := int64(0), 0.0
	for _, options := range [][]jacquard.Option{
		{env("TURBO_SPARSE_V", "1"), jacquard.WithParam("sparse_v", "threshold", 0.01)},
		{env("TURBO_SPARSE_V_TAU", "0.05")},
		{env("TURBO_SPARSE_V_TAU", "0.2")},
	} {
		got, model := decode(t, "q8_0", options...)
		skipped, wrong := model.Counters()["v_rows_skipped"], floattest.RelativeError(plain, got)
		assert.Greater(t, skipped, lastSkipped)
		assert.Greater(t, wrong, lastError)
		lastSkipped, lastError = skipped, wrong
	}
}

func TestFloatValuesAndRollbacksGiveThePlainGraph(t *testing.T) {
	for _, c := range []struct {
		cache  string
		option jacquard.Option
	}{
		{"f16", env("TURBO_SPARSE_V", "1", "TURBO_SPARSE_V_TAU", "0.5")},
		{"q8_0", env("TURBO_SPARSE_V", "0", "TURBO_SPARSE_V_TAU", "0.5")},
		{"q8_0", env("TURBO_SPARSE_V_TAU", "0")},
	} {
		plain, _ := decode(t, c.cache, jacquard.WithDisable("all"))
		got, model := decode(t, c.cache, c.option)
		modeltest.RequireSameBits(t, plain, got, c.cache)
		assert.Zero(t, model.KernelCalls()["sparse_v_tau"])
	}
}

func TestARuleThatEngagesTauWarnsOnceAndYieldsToTheUser(t *testing.T) {
	overlay := filepath.Join(t.TempDir(), "overlay.hcl")
	require.NoError(t, os.WriteFile(overlay, []byte(`feature "sparse_v_tau" {
  rule "here" {
    models   = ["iswa"]
    enabled  = true
    announce = true
  }
}`), 0o600))
	open := func(option jacquard.Option) (tau any, log string) {
		var buffer bytes.Buffer
		_, model := decode(t, "q8_0", option, jacquard.WithOverlay(overlay), jacquard.WithLogger(slog.New(slog.NewTextHandler(&buffer, nil))))
		params, _ := model.Plan().Active("sparse_v_tau")
		return params["tau"], buffer.String()
	}
	before := os.Environ()
	for range 2 { // for each model, not once for the process
		tau, log := open(env())
		assert.Equal(t, 0.05, tau)
		assert.Equal(t, 1, strings.Count(log, "level=WARN"), log)
		assert.Contains(t, log, "TURBO_SPARSE_V_TAU")
	}
	tau, log := open(env("TURBO_SPARSE_V_TAU", "0.01"))
	assert.Equal(t, 0.01, tau)
	assert.Empty(t, log)
	assert.Equal(t, before, os.Environ())
}

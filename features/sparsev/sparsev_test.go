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

func TestOnlyFullAttentionIsSampledAndCounted(t *testing.T) {
	_, model := decode(t, "q8_0", env("TURBO_SPARSE_V_TAU", "0.5"))
	const keyHeads = 2
	assert.EqualValues(t, keyHeads*(depth+1+depth+steps)*steps/2, model.Counters()["v_rows_seen"], "decode alone is counted")
	assert.Positive(t, model.Counters()["v_rows_skipped"])
	assert.EqualValues(t, steps, model.KernelCalls()["sparse_v_tau"])
}

func TestSinkAndRecentAreAlwaysRead(t *testing.T) {
	read := func(sink, recent int) int64 {
		_, model := decode(t, "q8_0", env("TURBO_SPARSE_V_TAU", "1"), jacquard.WithParam("sparse_v_tau", "spread", 1),
			jacquard.WithParam("sparse_v_tau", "sink", sink), jacquard.WithParam("sparse_v_tau", "recent", recent))
		return model.Counters()["v_rows_seen"] - model.Counters()["v_rows_skipped"]
	}
	const keyHeads = 2
	assert.Less(t, read(0, 0), int64(keyHeads*steps*100))
	assert.GreaterOrEqual(t, read(300, 100), int64(keyHeads*steps*400))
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

func TestRowsAreSkippedBesideSinksAndInALatentCache(t *testing.T) {
	tokens := modeltest.Tokens(204, 1)
	for _, name := range []string{"gpt-oss", "glm4-lite"} {
		run := func(options ...jacquard.Option) ([]float32, int64) {
			model, session := modeltest.Open(t, testmodel.GGUF(t, name, dtype.F16), append(options, jacquard.WithCacheTypes("q8_0", "q8_0"))...)
			return modeltest.Decoded(t, session, tokens, 200), model.Counters()["v_rows_skipped"]
		}
		plain, _ := run(jacquard.WithDisable("all"))
		_, skipped := run(env("TURBO_SPARSE_V_TAU", "0.5"))
		assert.Positive(t, skipped, name)
		whole, _ := run(env("TURBO_SPARSE_V_TAU", "0.5"), jacquard.WithParam("sparse_v_tau", "recent", 1000))
		modeltest.RequireSameBits(t, plain, whole, name)
	}
}

func TestALowerTauSkipsLessAndErrsLess(t *testing.T) {
	plain, _ := decode(t, "q8_0")
	lastSkipped, lastError := int64(0), 0.0
	for _, tau := range []string{"0.01", "0.05", "0.5"} {
		got, model := decode(t, "q8_0", env("TURBO_SPARSE_V_TAU", tau))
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

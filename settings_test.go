package jacquard_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/modeltest"
)

// firstMatrix has no settings and no guards.
const firstMatrix = "tests/testdata/release1/matrix.hcl"

func hclFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mine.hcl")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func settingsOf(t *testing.T, plan *resolve.Plan, name string) resolve.Decision {
	t.Helper()
	d, ok := lo.Find(plan.Settings, func(d resolve.Decision) bool { return d.Feature == name })
	require.True(t, ok, name)
	return d
}

func TestTheMatrixChoosesWhatARunLeavesOpen(t *testing.T) {
	for _, c := range []struct {
		model      string
		batch      int
		k, v, want string
	}{
		{"qwen3", 0, "", "", "128 by default, f16 f16 by default"},
		{"qwen3moe", 0, "", "Q8_0", "512 by matrix experts, f16 q8_0 by default"},
		{"qwen3moe", 7, "", "turbo3", "7 by option experts, q8_0 turbo3 by matrix turbo_values"},
		{"qwen3", 700, "f16", "turbo2", "600 by option, f16 turbo2 by option turbo_values"},
		{"qwen2", 0, "q4_0", "turbo4", "128 by default, q4_0 turbo4 by option turbo_values"},
	} {
		for _, file := range []string{"", firstMatrix} {
			model, _ := modeltest.Open(t, testmodel.GGUF(t, c.model, dtype.Q80), jacquard.WithMatrix(file),
				jacquard.WithContext(600), jacquard.WithBatch(c.batch), jacquard.WithCacheTypes(c.k, c.v))
			by := func(name string) string {
				d := settingsOf(t, model.Plan(), name)
				return string(d.DecidedBy) + lo.Ternary(d.Rule == "", "", " "+d.Rule)
			}
			run := model.Settings()
			assert.Equal(t, c.want, fmt.Sprintf("%d by %s, %s %s by %s", run.Batch, by("batch"), run.CacheTypeK, run.CacheTypeV, by("cache")), file)
			assert.Equal(t, run, *model.Plan().Run)
		}
	}
}

func TestRulesAndSwitchesChangeTheSettings(t *testing.T) {
	overlay := jacquard.WithOverlay(hclFile(t, `
settings "batch" {
  rule "big" {
    devices = ["hopper"]
    params  = { tokens = 2048 }
  }
}
settings "cache" {
  rule "small" { params = { keys = "q8_0", values = "turbo4" } }
}
settings "threads" {
  rule "one" { params = { most = 1 } }
}`))
	for want, options := range map[string][]jacquard.Option{
		"2048 q8_0 turbo4 1": {jacquard.WithDevice("hopper")},
		"128 q8_0 turbo4 1":  {jacquard.WithDevice("ada"), jacquard.WithMatrix(firstMatrix)},
		"64 q8_0 turbo4 1":   {jacquard.WithDevice("hopper"), jacquard.WithParam("batch", "tokens", 64), jacquard.WithDisable("all")},
		"32 f16 turbo4 3": {
			jacquard.WithParam("batch", "tokens", 64), jacquard.WithBatch(32), jacquard.WithCacheTypes("f16", ""), jacquard.WithThreads(3),
		},
	} {
		plan, err := jacquard.Resolve("qwen3", append(options, overlay, jacquard.WithEnvironment(nil))...)
		require.NoError(t, err, want)
		assert.Equal(t, want, fmt.Sprint(plan.Run.Batch, " ", plan.Run.CacheTypeK, " ", plan.Run.CacheTypeV, " ", plan.Run.Threads))
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	param := func(block, name, body string) jacquard.Option {
		return jacquard.WithOverlay(hclFile(t, fmt.Sprintf("settings %q {\nparam %q {\n%s\n}\n}", block, name, body)))
	}
	for want, option := range map[string]jacquard.Option{
		"must be one of 48, 72, 96, 132": jacquard.WithParam("cpu", "tile_tokens", 144),
		`unknown feature "cpu"`:          jacquard.WithDisable("cpu"),
		`"cpus"`:                         param("cpus", "prefetch", "default = 512"),
		`"prefech"`:                      param("cpu", "prefech", "default = 512"),
		"cannot engage":                  param("cpu", "prefetch", "engages = true"),
		"multiple of 12 from 12 to 132":  param("cpu", "tile_tokens", "values = [144]\ndefault = 144"),
		"multiple of 256":                param("cpu", "tile_columns", "values = [288]\ndefault = 288"),
		"a batch of 0":                   param("batch", "tokens", "min = 0\ndefault = 0"),
		"q9":                             param("cache", "values", `default = "q9"`),
		"never off":                      jacquard.WithOverlay(hclFile(t, "settings \"cpu\" {\nrule \"off\" { enabled = false }\n}")),
	} {
		_, err := jacquard.Open(t.Context(), path, option, jacquard.WithEnvironment(nil))
		assert.ErrorContains(t, err, want)
		_, err = jacquard.Resolve(path, option, jacquard.WithEnvironment(nil))
		assert.ErrorContains(t, err, want)
	}
}

func TestKeysThatRuinAModelAreRefusedAndNeverReplaced(t *testing.T) {
	admit := jacquard.WithOverlay(hclFile(t, `guard "key_cache" {
  rule "measured" {
    when    = run.cache_type_k == "turbo4"
    enabled = true
  }
}`))
	for _, name := range []string{"llama", "qwen2"} { // the second has seven query heads to a key head
		path := testmodel.GGUF(t, name, dtype.F16)
		for _, keys := range []jacquard.Option{
			jacquard.WithCacheTypes("turbo2", "turbo2"), jacquard.WithCacheTypes("Turbo3", ""), jacquard.WithCacheTypes("turbo4", "q8_0"),
			jacquard.WithParam("cache", "keys", "turbo3"),
		} {
			for _, file := range []string{"", firstMatrix} {
				options := []jacquard.Option{keys, jacquard.WithMatrix(file), jacquard.WithEnvironment(nil), jacquard.WithDisable("all")}
				_, refusal := jacquard.Open(t.Context(), path, options...)
				require.Error(t, refusal)
				assert.Regexp(t, `rule turbo_keys .*KL divergence of 0\.\d+.*--cache-type-k q8_0.*guard "key_cache"`, refusal.Error())
				for _, model := range []string{path, "llama", ""} {
					_, err := jacquard.Resolve(model, options...)
					assert.EqualError(t, err, refusal.Error())
				}
				_, err := jacquard.Estimate(t.Context(), path, options...)
				assert.EqualError(t, err, refusal.Error())
			}
		}
		model, _ := modeltest.Open(t, path, admit, jacquard.WithCacheTypes("turbo4", "turbo3"))
		assert.Equal(t, "turbo4", model.Settings().CacheTypeK)
		assert.Equal(t, resolve.ByOverlay, model.Plan().Guards[0].DecidedBy)
		_, err := jacquard.Resolve(path, admit, jacquard.WithCacheTypes("turbo3", ""))
		assert.ErrorContains(t, err, "turbo_keys")
	}
}

// The settings reach the back end: its workers' memory grows with the columns in hand.
func TestTheCPUBackEndReadsItsSettings(t *testing.T) {
	working := func(columns int) int64 {
		memory, err := jacquard.Estimate(t.Context(), testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithParam("cpu", "tile_columns", columns))
		require.NoError(t, err)
		return memory[0].Working
	}
	assert.Greater(t, working(1024), working(256))
}

// wideModel has rows that are longer than the widest tile, and no multiple of it.
func wideModel(t *testing.T, architecture, weights string) string {
	t.Helper()
	file, err := testmodel.Like(capabilities.Model{Architecture: architecture, Width: 1280, WeightTypes: []string{weights}})
	require.NoError(t, err)
	for key, value := range lo.Must(testmodel.File(architecture, dtype.F16)).Metadata {
		if strings.HasPrefix(key, "tokenizer.") {
			file.Metadata[key] = value
		}
	}
	path := filepath.Join(t.TempDir(), "wide.gguf")
	require.NoError(t, testmodel.Write(t.Context(), path, file))
	return path
}

// Every allowed value is tried, each in seeded company of the others.
func TestTheCPUSettingsChangeNoBit(t *testing.T) {
	const from = 140
	tokens := modeltest.Tokens(143, 3)
	params := lo.Must(lo.Must(jacquard.Resolve("", jacquard.WithDevice("cpu"))).Explain("cpu")).Params
	rounds := lo.Max(lo.Map(params, func(p resolve.Setting, _ int) int { return len(p.Values) }))
	random := rand.New(rand.NewPCG(15, 15))
	paths := map[string]string{"every type": everyType(t, false)}
	for _, weights := range []string{"q4_1", "q8_0", "q6_k", "iq2_xxs", "tq4_1s", "f16", "f32"} {
		paths["dense "+weights], paths["experts "+weights] = wideModel(t, "llama", weights), wideModel(t, "qwen3moe", weights)
	}
	paths["expanded"] = paths["experts tq4_1s"]
	for name, path := range paths {
		options := []jacquard.Option{jacquard.WithBatch(from), jacquard.WithThreads(2), jacquard.WithoutSelfCheck()}
		if name == "expanded" {
			options = append(options, jacquard.WithDisable("all"))
		}
		logits := func(more ...jacquard.Option) []float32 {
			_, session := modeltest.Open(t, path, append(more, options...)...)
			return modeltest.Decoded(t, session, tokens, from)
		}
		want, starts := logits(), lo.Times(len(params), func(int) int { return random.IntN(rounds) })
		for round := range rounds {
			var set []jacquard.Option
			var how []any
			for i, p := range params {
				values := p.Values
				if len(values) == 0 { // a range, whose 0 turns something off
					values = []any{0, 20}
				}
				value := values[(starts[i]+round)%len(values)]
				set, how = append(set, jacquard.WithParam("cpu", p.Name, value)), append(how, p.Name, value)
			}
			modeltest.RequireSameBits(t, want, logits(set...), fmt.Sprintln(name, how))
		}
	}
}

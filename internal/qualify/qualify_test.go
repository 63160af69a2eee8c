package qualify

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/engine"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/matrix/matrixedit"
	"github.com/jacquard/jacquard/internal/testkit/planted"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// costs is a clock by which a step takes 10 ms, and each call of these kernels so much more.
func costs(kernels map[string]time.Duration) func(*engine.Engine) time.Time {
	return func(e *engine.Engine) (now time.Time) {
		now = now.Add(10 * time.Millisecond * time.Duration(e.OperationCalls()[graph.Embed{}.Kind()]))
		for name, calls := range e.KernelCalls() {
			now = now.Add(kernels[name] * time.Duration(calls))
		}
		return now
	}
}

// tiny qualifies features on a tiny Llama, at a small depth, with the planted ones built in.
func tiny(t *testing.T, features ...string) Config {
	return Config{
		Model: testmodel.GGUF(t, "llama", dtype.Q80), Features: features, Depth: MinDepth, Prompt: 8, Budget: time.Hour,
		Options: []jacquard.Option{jacquard.WithEnvironment(nil), jacquard.WithThreads(1), jacquard.WithPlugins(planted.All()...)},
		// The slow one has two kernel calls in a step.
		clock: costs(map[string]time.Duration{planted.Slow: 500 * time.Microsecond}),
	}
}

func run(t *testing.T, config Config, options ...jacquard.Option) (*Report, map[string]*Result) {
	t.Helper()
	config.Options = append(config.Options, options...)
	report, err := Run(t.Context(), config)
	require.NoError(t, err)
	return report, lo.KeyBy(report.Results, func(r *Result) string { return r.Feature })
}

func verdicts(results map[string]*Result) map[string]Verdict {
	return lo.MapValues(results, func(r *Result, _ string) Verdict { return r.Verdict })
}

// statuses gives what a report would record.
func statuses(report *Report) map[string]matrix.Status {
	return lo.SliceToMap(report.Findings(func(*Result) string { return "" }), func(f matrixedit.Finding) (string, matrix.Status) {
		return f.Feature, f.Status
	})
}

func overlay(t *testing.T, text string) jacquard.Option {
	path := filepath.Join(t.TempDir(), "overlay.hcl")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return jacquard.WithOverlay(path)
}

func TestPlantedFeaturesGetTheirVerdicts(t *testing.T) {
	config := tiny(t, planted.Bit, planted.Late, planted.Slow, planted.Never, planted.Sound)
	config.Depth = DefaultDepth
	// No variable may make the arms alike.
	report, results := run(t, config, jacquard.WithEnvironment(map[string]string{"JACQUARD_ENABLE": planted.Slow, "JACQUARD_DISABLE_PLANTED_BIT": "1"}))
	assert.Equal(t, map[string]Verdict{
		planted.Bit: Wrong, planted.Late: Wrong, planted.Slow: Slower, planted.Never: NotExercised, planted.Sound: Neutral,
	}, verdicts(results))
	assert.Equal(t, map[string]matrix.Status{
		planted.Bit: matrix.Regressed, planted.Late: matrix.Regressed, planted.Slow: matrix.Regressed, planted.Sound: matrix.Verified,
	}, statuses(report))
	assert.Contains(t, results[planted.Late].Note, fmt.Sprint("position ", planted.LateFrom+1))

	slow := results[planted.Slow]
	assert.InDelta(t, 1/1.1, slow.Speed.Decode.Ratio, 1e-9)
	assert.InDelta(t, 1/1.1, slow.Speed.Prefill.Ratio, 1e-9)
	assert.Equal(t, &Arm{Features: []string{}}, slow.Off)
	assert.Equal(t, []string{planted.Slow}, slow.On.Features)
	assert.Positive(t, min(slow.On.DecodeCalls, slow.On.PrefillCalls))

	file, err := os.ReadFile(config.Model)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(file)), report.Model.SHA256)
}

// variant is a planted feature that declares something else, and acts only where acts says.
type variant struct {
	plugin.Feature
	edit func(*plugin.Spec)
	acts func(*graph.Graph) bool
}

func (v variant) Spec() plugin.Spec {
	spec := v.Feature.Spec()
	if v.edit != nil {
		v.edit(&spec)
	}
	return spec
}

func (v variant) Rewrite(g *graph.Graph, params plugin.Params) {
	if v.acts == nil || v.acts(g) {
		v.Feature.Rewrite(g, params)
	}
}

func with(t *testing.T, name string, plugins ...plugin.Plugin) Config {
	config := tiny(t, name)
	config.Options = append(config.Options[:2], jacquard.WithPlugins(plugins...))
	return config
}

func TestAFaultIsFoundInWhicheverStepItHides(t *testing.T) {
	for where, acts := range map[string]func(*graph.Graph) bool{
		"decode":      func(g *graph.Graph) bool { return g.Phase == graph.Decode },
		"small steps": func(g *graph.Graph) bool { return g.Phase == graph.FastPrefill && !g.AtLeast(3) },
		"whole batch": func(g *graph.Graph) bool { return g.Phase == graph.FastPrefill && g.AtLeast(128) },
	} {
		_, results := run(t, with(t, planted.Bit, variant{Feature: planted.New(planted.Bit), acts: acts}))
		assert.Equal(t, Wrong, results[planted.Bit].Verdict, where)
	}
}

func TestWhatWasNotTimedIsNotNeutral(t *testing.T) {
	wide := func(g *graph.Graph) bool { return g.Phase == graph.Decode || g.AtLeast(16) }
	_, results := run(t, with(t, planted.Sound, variant{Feature: planted.New(planted.Sound), acts: wide}))
	assert.Equal(t, Inconclusive, results[planted.Sound].Verdict)
	assert.Contains(t, results[planted.Sound].Note, "-p")
}

// twoFaced is sound alone and in the prefill mode that was asked for, and wrong where wrong says.
type twoFaced struct{ wrong func(*graph.Graph) bool }

func (twoFaced) Spec() plugin.Spec {
	spec := planted.New(planted.Sound).Spec()
	spec.Kernels = append(spec.Kernels, planted.New(planted.Bit).Spec().Kernels...)
	return spec
}

func (f twoFaced) Rewrite(g *graph.Graph, params plugin.Params) {
	planted.New(lo.Ternary(f.wrong(g), planted.Bit, planted.Sound)).Rewrite(g, params)
}

func TestAFaultInCompanyOrInTheOtherPrefillIsFound(t *testing.T) {
	for note, wrong := range map[string]func(*graph.Graph) bool{
		"exact prefill": func(g *graph.Graph) bool { return g.Phase == graph.ExactPrefill },
		"fast prefill": func(g *graph.Graph) bool {
			return lo.SomeBy(g.Nodes, func(n *graph.Node) bool { return n.Op.Kind() == "fuse_residual" })
		},
	} {
		config := with(t, planted.Sound, twoFaced{wrong})
		config.Features = append(config.Features, "fuse_residual")
		_, results := run(t, config, overlay(t, `feature "fuse_residual" {`+"\n"+`rule "on" { enabled = true }`+"\n}"))
		assert.Equal(t, map[string]Verdict{planted.Sound: Wrong, "fuse_residual": Neutral}, verdicts(results))
		assert.Contains(t, results[planted.Sound].Note, note)
	}
}

func TestFeaturesThatGateTheSameWorkAreOneGroup(t *testing.T) {
	needs := func(name string) func(*plugin.Spec) { return func(s *plugin.Spec) { s.Needs = []string{name} } }
	_, results := run(t, with(t, planted.Sound, variant{Feature: planted.New(planted.Sound), edit: needs(planted.Slow)}, planted.New(planted.Slow)))
	assert.Equal(t, map[string]Verdict{planted.Sound: Slower, planted.Slow: Slower}, verdicts(results))
	assert.Equal(t, []string{planted.Slow, planted.Sound}, results[planted.Sound].Group)
	assert.Same(t, results[planted.Slow].Speed, results[planted.Sound].Speed)

	_, results = run(t, with(t, planted.Sound, variant{Feature: planted.New(planted.Sound), edit: needs(planted.Bit)}, planted.New(planted.Bit)))
	assert.Equal(t, map[string]Verdict{planted.Sound: Inconclusive, planted.Bit: Wrong}, verdicts(results))
}

func TestApproximateFeaturesAreHeldToTheMatrixsBounds(t *testing.T) {
	const loose = "min_top_token_agreement = 0\nmax_perplexity_change = 1\nmin_needles_found = 0\n"
	for _, c := range []struct {
		feature, quant, bounds string
		option                 jacquard.Option
		want                   Verdict
		note                   string
	}{
		{"tq4_mmq", "tq4_1s", loose, jacquard.WithBatch(0), Neutral, ""},
		{"tq4_mmq", "tq4_1s", loose + "max_kl_divergence = 1e-12", jacquard.WithBatch(0), Wrong, "max_kl_divergence"},
		{"sparse_v_tau", "", "", jacquard.WithParam("sparse_v_tau", "tau", 0.9), Wrong, "max_kl_divergence"},
		// A random model's attention is too flat for any row to be this light.
		{"sparse_v", "", "", jacquard.WithParam("sparse_v", "threshold", 1e-20), NotExercised, "approximated nothing"},
		{"sparse_v", "", "", jacquard.WithCacheTypes("", "f16"), NotExercised, "quantised V cache"},
	} {
		config := tiny(t, c.feature)
		config.Model, config.Quant = testmodel.GGUF(t, "llama", dtype.BF16), c.quant
		_, results := run(t, config, jacquard.WithCacheTypes("", "q8_0"), c.option, overlay(t, fmt.Sprintf("feature %q {\nbounds {\n%s\n}\n}", c.feature, c.bounds)))
		assert.Equal(t, c.want, results[c.feature].Verdict, c)
		assert.Contains(t, results[c.feature].Note, c.note)
	}

	report, results := run(t, with(t, planted.Bit, variant{Feature: planted.New(planted.Bit), edit: func(s *plugin.Spec) { s.Exact = false }}))
	assert.Contains(t, results[planted.Bit].Note, "lacks max_kl_divergence")
	assert.Empty(t, statuses(report))
}

func TestASweepFindsTheBestValue(t *testing.T) {
	config := tiny(t)
	config.Sweep = &Sweep{"exact_prefill_batch", "width", []string{"2", "8", "1", "4"}}
	report, _ := run(t, config)
	assert.Equal(t, []Verdict{Faster, Faster, NotExercised, Faster}, lo.Map(report.Results, func(r *Result, _ int) Verdict { return r.Verdict }))
	assert.Equal(t, "exact_prefill_batch.width=8", report.Best)
	assert.Empty(t, report.Tied)
	findings := report.Findings(func(*Result) string { return "" })
	require.Len(t, findings, 1)
	assert.Equal(t, plugin.Params{"width": 8}, findings[0].Params)
}

func TestEveryProfileEarnsExactnessAlone(t *testing.T) {
	resolver, err := jacquard.NewResolver(jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	for name, profile := range resolver.Matrix().Profiles() {
		config := tiny(t, planted.Sound, "tq4_mmq")
		config.Model = name
		report, results := run(t, config)
		assert.Equal(t, map[string]Verdict{planted.Sound: Inconclusive, "tq4_mmq": NotExercised}, verdicts(results), name)
		assert.Equal(t, map[string]matrix.Status{planted.Sound: matrix.Untested}, statuses(report), name)
		random := report.Model.Model
		assert.Equal(t, []bool{profile.Experts > 0, profile.SlidingLayers > 0, profile.FullLayers > 0}, []bool{random.Experts > 0, random.SlidingLayers > 0, random.FullLayers > 0}, name)
		assert.Contains(t, report.Untimed, "exactness only")
	}
}

func TestAnEmulatorIsNeverVerified(t *testing.T) {
	s, err := openSubject(t.Context(), tiny(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, s.close()) }()
	s.plan.Device.Emulated = true
	report := &Report{Untimed: s.untimed()}
	require.NoError(t, s.qualify(t.Context(), report, []string{planted.Sound}, 1))
	assert.Equal(t, map[string]matrix.Status{planted.Sound: matrix.Untested}, statuses(report))
}

// BenchmarkQualify is the whole command on a real model, by the real clock.
func BenchmarkQualify(b *testing.B) {
	for name, features := range map[string][]string{"all": nil, "planted": {planted.Slow, planted.Sound}} {
		b.Run(name, func(b *testing.B) {
			config := Config{Model: testenv.RealGGUF(b), Features: features, Depth: DefaultDepth, Budget: DefaultBudget}
			config.Options = []jacquard.Option{jacquard.WithEnvironment(nil), jacquard.WithCacheTypes("", "q8_0")}
			for _, name := range features {
				config.Options = append(config.Options, jacquard.WithPlugins(planted.New(name)))
			}
			for b.Loop() {
				report, err := Run(b.Context(), config)
				require.NoError(b, err)
				b.Log(strings.Join(lo.Map(report.Results, func(r *Result, _ int) string { return fmt.Sprint(r.Feature, " ", r.Verdict, " ", r.Speed) }), "; "))
				if features != nil {
					assert.Equal(b, Slower, report.Results[0].Verdict)
				}
			}
		})
	}
}

package qualify

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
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
)

// step is long, so that a process has few rounds.
const step = time.Second

// costs is a clock by which a step takes that long, and each call of these kernels so much more.
func costs(kernels map[string]time.Duration) func(*engine.Engine) time.Time {
	return func(e *engine.Engine) (now time.Time) {
		now = now.Add(step * time.Duration(e.OperationCalls()[graph.Embed{}.Kind()]))
		for name, calls := range e.KernelCalls() {
			now = now.Add(kernels[name] * time.Duration(calls))
		}
		return now
	}
}

// inProcess does a timing process's job here, by a clock that tells the time from the work done.
func inProcess(options []jacquard.Option, clock func(*engine.Engine) time.Time) func(context.Context, string) error {
	return func(ctx context.Context, file string) error {
		return timeJob(ctx, file, options, func(string) {}, clock)
	}
}

// tiny qualifies features on a tiny Llama, at a small depth, with the planted ones built in.
func tiny(t *testing.T, features ...string) Config {
	return Config{
		Model: testmodel.GGUF(t, "llama", dtype.Q80), Features: features, Depth: MinDepth, Prompt: 8, Budget: time.Hour,
		Options: []jacquard.Option{jacquard.WithEnvironment(nil), jacquard.WithThreads(1), jacquard.WithPlugins(planted.All()...)},
	}
}

// slow has two kernel calls in a step, which make it a tenth longer.
var slow = map[string]time.Duration{planted.Slow: step / 20}

func judged(t *testing.T, config Config, options ...jacquard.Option) (*Report, map[string]*Result) {
	t.Helper()
	config.Options = append(config.Options, options...)
	if config.Spawn == nil {
		config.Spawn = inProcess(config.Options, costs(slow))
	}
	report, err := Run(t.Context(), config)
	require.NoError(t, err)
	require.Empty(t, report.Failure)
	return report, lo.KeyBy(report.Results, func(r *Result) string { return r.Feature })
}

func verdicts(results map[string]*Result) map[string]Verdict {
	return lo.MapValues(results, func(r *Result, _ string) Verdict { return r.Verdict })
}

func ratios(r *Result) []float64 {
	return lo.Map(r.Speed.Paces, func(p Pace, _ int) float64 { return p.Ratio })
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
	report, results := judged(t, config, jacquard.WithEnvironment(map[string]string{"JACQUARD_ENABLE": planted.Slow, "JACQUARD_DISABLE_PLANTED_BIT": "1"}))
	assert.Equal(t, map[string]Verdict{
		planted.Bit: Wrong, planted.Late: Wrong, planted.Slow: Slower, planted.Never: NotExercised, planted.Sound: Neutral,
	}, verdicts(results))
	assert.Equal(t, map[string]matrix.Status{
		planted.Bit: matrix.Regressed, planted.Late: matrix.Regressed, planted.Slow: matrix.Regressed, planted.Sound: matrix.Verified,
	}, statuses(report))
	assert.Contains(t, results[planted.Late].Note, fmt.Sprint("position ", planted.LateFrom+1))

	slow := results[planted.Slow]
	assert.InDeltaSlice(t, []float64{1 / 1.1, 1 / 1.1}, ratios(slow), 1e-9)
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
		_, results := judged(t, with(t, planted.Bit, variant{Feature: planted.New(planted.Bit), acts: acts}))
		assert.Equal(t, Wrong, results[planted.Bit].Verdict, where)
	}
}

func TestWhatWasNotTimedIsNotNeutral(t *testing.T) {
	wide := func(g *graph.Graph) bool { return g.Phase == graph.Decode || g.AtLeast(16) }
	_, results := judged(t, with(t, planted.Sound, variant{Feature: planted.New(planted.Sound), acts: wide}))
	assert.Equal(t, NoVerdict, results[planted.Sound].Verdict)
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
		_, results := judged(t, config, overlay(t, `feature "fuse_residual" {`+"\n"+`rule "on" { enabled = true }`+"\n}"))
		assert.Equal(t, map[string]Verdict{planted.Sound: Wrong, "fuse_residual": Neutral}, verdicts(results))
		assert.Contains(t, results[planted.Sound].Note, note)
	}
}

func TestAFeatureIsJudgedWithinThePlan(t *testing.T) {
	for _, c := range []struct {
		enable []string
		want   float64
	}{{nil, 1 / 1.5}, {[]string{planted.Slow}, 1.1 / 1.6}, {[]string{planted.Slow, planted.Sound}, 1.1 / 1.6}} {
		config := tiny(t, planted.Sound)
		config.Enable = c.enable
		config.Spawn = inProcess(config.Options, costs(lo.Assign(slow, map[string]time.Duration{planted.Sound: step / 2})))
		_, results := judged(t, config)
		assert.InDeltaSlice(t, []float64{c.want, c.want}, ratios(results[planted.Sound]), 1e-9, c.enable)
	}
}

func TestAFeatureThatThePlanLeavesIdleGetsNoStatus(t *testing.T) {
	alone := func(g *graph.Graph) bool {
		return !lo.SomeBy(g.Nodes, func(n *graph.Node) bool { return n.Op.Kind() == planted.Slow })
	}
	config := with(t, planted.Sound, variant{Feature: planted.New(planted.Sound), acts: alone}, planted.New(planted.Slow))
	config.Enable = []string{planted.Slow}
	report, results := judged(t, config)
	assert.Equal(t, NotExercised, results[planted.Sound].Verdict)
	assert.Contains(t, results[planted.Sound].Note, "in this plan")
	assert.Equal(t, map[string]matrix.Status{planted.Sound: matrix.Untested}, statuses(report))
}

func TestFeaturesThatNeedOneAnother(t *testing.T) {
	const user, need = planted.Sound, planted.Slow
	needs := func(name string) func(*plugin.Spec) { return func(s *plugin.Spec) { s.Needs = []string{name} } }
	for name, c := range map[string]struct {
		on                 []string
		userCost, needCost time.Duration
		user, need         Verdict
	}{
		"it brings its need's loss":   {nil, 0, step / 20, Slower, Slower},
		"it repays its need's loss":   {nil, -step / 2, step / 20, Faster, Faster},
		"its need is on anyway":       {[]string{need}, 0, step / 20, Neutral, Slower},
		"its need is not to blame":    {[]string{need, user}, step / 2, 0, Slower, NoVerdict},
		"its need is worth it for it": {[]string{need, user}, -step / 2, step / 20, Faster, Faster},
	} {
		config := with(t, user, variant{Feature: planted.New(user), edit: needs(need)}, planted.New(need))
		config.Enable, config.Spawn = c.on, inProcess(config.Options, costs(map[string]time.Duration{user: c.userCost, need: c.needCost}))
		_, results := judged(t, config)
		assert.Equal(t, map[string]Verdict{user: c.user, need: c.need}, verdicts(results), name)
	}

	_, results := judged(t, with(t, user, variant{Feature: planted.New(user), edit: needs(planted.Bit)}, planted.New(planted.Bit)))
	assert.Equal(t, map[string]Verdict{user: NoVerdict, planted.Bit: Wrong}, verdicts(results))
}

func TestADeepRunReadsItsPromptOnceAndLooksAtTheShallows(t *testing.T) {
	const depth = 2 * DefaultDepth
	decodes := func(s *plugin.Spec) { s.Phases = graph.Decode }
	config := with(t, planted.Sound, variant{Feature: planted.New(planted.Sound), edit: decodes})
	read, most := 0, int64(0)
	config.Depth, config.Disable = depth, []string{"all"}
	config.Progress = func(_ string, done, total int) {
		if done == 0 && total == depth-lap {
			read++
		}
	}
	clock := costs(map[string]time.Duration{planted.Sound: -step / 5})
	config.Spawn = inProcess(config.Options, func(e *engine.Engine) time.Time {
		most = max(most, e.Stats().Tokens)
		return clock(e)
	})
	report, results := judged(t, config)
	assert.Equal(t, 1, read)
	assert.Less(t, most, int64(depth/4), "the tokens that one process read")
	assert.Equal(t, Faster, results[planted.Sound].Verdict)
	evidence := report.Findings(func(*Result) string { return "" })[0].Evidence
	assert.Equal(t, map[string]float64{
		"depth": depth, "processes": leastProcesses,
		"decode_ratio": 1.25, "decode_control": 1, "shallow_decode_ratio": 1.25, "shallow_decode_control": 1,
	}, evidence.Figures)
	assert.Contains(t, evidence.Result, "decode at 2304 +25%")
	assert.Contains(t, evidence.Result, "A/A control over 10 processes")
}

func TestADeepApproximationNeedsNoTextAndReadsOnlyWhatItMust(t *testing.T) {
	const depth = 9000
	config, deep := tiny(t, "sparse_v_tau"), 0
	config.Depth, config.Budget = depth, 0
	config.Progress = func(_ string, done, total int) {
		if total > needlesDeepest && total-done > needlesDeepest-readAhead && done < readAhead {
			deep++
		}
	}
	report, results := judged(t, config, jacquard.WithCacheTypes("", "q8_0"), jacquard.WithParam("sparse_v_tau", "tau", 0.9))
	require.NotNil(t, results["sparse_v_tau"].Quality, results["sparse_v_tau"].Note)
	assert.True(t, report.Padded)
	assert.Equal(t, 2, deep, "the text, and the deepest needle")
}

func TestEveryKindOfStateCanBeTimed(t *testing.T) {
	// In DeepSeek-V4 one of the two calls comes only at every fourth position, and must not be left out as a stall.
	for name, want := range map[string]float64{"gemma3": 1 / 1.1, "qwen35": 1 / 1.1, "deepseek4": 1 / 1.0625} {
		config := tiny(t, planted.Slow)
		config.Model = testmodel.GGUF(t, name, dtype.Q80)
		_, results := judged(t, config)
		assert.InDelta(t, want, ratios(results[planted.Slow])[0], 1e-9, name)
		assert.True(t, lo.EveryBy(results[planted.Slow].Speed.Paces, Pace.loses), name)
	}
}

func TestWithNoWayToStartAProcessNothingIsTimed(t *testing.T) {
	report, err := Run(t.Context(), tiny(t, planted.Slow))
	require.NoError(t, err)
	assert.Contains(t, report.Untimed, "cli.Main")
	assert.Equal(t, map[string]matrix.Status{planted.Slow: matrix.Untested}, statuses(report))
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
		_, results := judged(t, config, jacquard.WithCacheTypes("", "q8_0"), c.option, overlay(t, fmt.Sprintf("feature %q {\nbounds {\n%s\n}\n}", c.feature, c.bounds)))
		assert.Equal(t, c.want, results[c.feature].Verdict, c)
		assert.Contains(t, results[c.feature].Note, c.note)
	}

	report, results := judged(t, with(t, planted.Bit, variant{Feature: planted.New(planted.Bit), edit: func(s *plugin.Spec) { s.Exact = false }}))
	assert.Contains(t, results[planted.Bit].Note, "lacks max_kl_divergence")
	assert.Empty(t, statuses(report))
}

func TestASweepFindsTheBestValue(t *testing.T) {
	config := tiny(t)
	config.Sweep = &Sweep{"exact_prefill_batch", "width", []string{"2", "8", "1", "4"}}
	report, _ := judged(t, config)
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
		report, results := judged(t, config)
		assert.Equal(t, map[string]Verdict{planted.Sound: NoVerdict, "tq4_mmq": NotExercised}, verdicts(results), name)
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
	require.NoError(t, s.qualify(t.Context(), report, []string{planted.Sound}))
	assert.Equal(t, map[string]matrix.Status{planted.Sound: matrix.Untested}, statuses(report))
}

func TestDraftersAreJudgedOnReplies(t *testing.T) {
	config := tiny(t, "spec_lookup", "spec_draft")
	config.Budget = 100 * step
	_, results := judged(t, config, jacquard.WithDraftModel(config.Model))
	require.Len(t, results, 2)
	for name, r := range results {
		assert.True(t, r.Correct, name)
		assert.Equal(t, 2*replyTokens, r.Compared, name)
		assert.Positive(t, r.On.DecodeCalls, name)
		assert.Zero(t, r.Off.DecodeCalls, name)
		assert.Equal(t, []phase{inCopying, inWriting}, lo.Map(r.Speed.Paces, func(p Pace, _ int) phase { return p.Phase }), name)
	}
}

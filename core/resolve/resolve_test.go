package resolve_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

func resolver(t *testing.T, overlays ...string) *resolve.Resolver {
	t.Helper()
	return resolve.New(matrixtest.Load(t, matrixtest.Text, overlays...), matrixtest.Registry(t, matrixtest.Plugins()...))
}

// request reads a question such as "m5 gemma4 q8_0 TURBO_SKIP=0 +skip -groups skip.threshold=1".
func request(r *resolve.Resolver, question string) resolve.Request {
	q := resolve.Request{Env: map[string]string{}, Run: &capabilities.Run{CacheTypeV: "f16", Prefill: "fast"}}
	for word := range strings.FieldsSeq(question) {
		name, value, assigns := strings.Cut(word, "=")
		device, isFamily := r.Matrix().Typical(word)
		model, isProfile := r.Matrix().Profiles()[word]
		switch {
		case isFamily:
			q.Device = device
		case isProfile:
			q.Model = &model
		case word[0] == '+':
			q.Enable = append(q.Enable, word[1:])
		case word[0] == '-':
			q.Disable = append(q.Disable, word[1:])
		case strings.Contains(name, "."):
			q.Set = append(q.Set, word)
		case assigns:
			q.Env[name] = value
		case word == "exact":
			q.Run.Prefill = word
		case word == "vulkan":
			q.Device.API = word
		default:
			q.Run.CacheTypeV = word
		}
	}
	return q
}

func plan(t *testing.T, r *resolve.Resolver, question string) *resolve.Plan {
	t.Helper()
	p, err := r.Plan(request(r, question))
	require.NoError(t, err, question)
	return p
}

func explain(t *testing.T, p *resolve.Plan, feature string) *resolve.Explanation {
	t.Helper()
	e, err := p.Explain(feature)
	require.NoError(t, err)
	return e
}

// brief gives a decision as "on matrix reported".
func brief(t *testing.T, p *resolve.Plan, feature string) string {
	t.Helper()
	d := explain(t, p, feature).Decision
	state := "open"
	if d.Enabled != nil {
		state = lo.Ternary(*d.Enabled, "on", "off")
	}
	_, active := p.Active(feature)
	assert.Equal(t, state == "on", active)
	return fmt.Sprintf("%s %s %s%s%s", state, d.DecidedBy, d.Status, lo.Ternary(d.Stale, " stale", ""), lo.Ternary(d.Idle, " idle", ""))
}

func TestDecisions(t *testing.T) {
	r := resolver(t)
	for _, c := range []struct{ feature, question, want, warning string }{
		{"skip", "m5 q8_0", "on matrix reported", ""},
		{"skip", "m5", "off requirement reported", ""},
		{"skip", "m5 q8_0 vulkan", "off requirement reported", ""},
		{"skip", "m4 q8_0", "off default untested", ""},
		{"skip", "ampere q8_0", "off matrix regressed", ""},
		{"skip", "ampere q8_0 TURBO_SKIP=Yes", "on env regressed", ""},
		{"skip", "m5 q8_0 TURBO_SKIP=0", "off env reported", ""},
		{"skip", "m5 q8_0 TURBO_SKIP=", "on matrix reported", ""},
		{"skip", "m4 TURBO_SKIP=1", "off requirement untested", "TURBO_SKIP=1 is refused (cannot run: the value cache is not quantised)"},
		{"skip", "m4 q8_0 TURBO_SKIP=0 +Sparse", "on option untested", "TURBO_SKIP=0 is overruled by --enable Sparse"},
		{"skip", "m4 q8_0 TURBO_SKIP=1 JACQUARD_DISABLE=groups,skip", "off env untested", "since off beats on"},
		{"skip", "m5 q8_0 +skip -all", "off option reported", "since off beats on"},
		{"skip", "m4 q8_0 skip.threshold=0.1", "off default untested", "has no effect"},
		{"skip", "m4 q8_0 JACQUARD_ENABLE=ALL", "off default untested", ""},
		{"groups", "m4 exact JACQUARD_ENABLE=ALL", "on env untested", ""},

		{"skip_tau", "hopper gemma4 q8_0", "on matrix untested", "approximate, so the output changes); TURBO_SKIP_TAU=0 turns it off"},
		{"skip_tau", "hopper llama q8_0", "off default untested", ""},
		{"skip_tau", "hopper gemma4", "off requirement untested", ""},
		{"skip_tau", "hopper q8_0", "open matrix untested", ""},
		{"skip_tau", "m3 q8_0", "off default untested", ""},
		{"skip_tau", "hopper gemma4 q8_0 TURBO_SKIP_TAU=0.1", "on env untested", ""},
		{"skip_tau", "hopper gemma4 q8_0 TURBO_SKIP_TAU=0", "off env untested", ""},
		{"skip_tau", "hopper gemma4 q8_0 TURBO_SKIP=0", "off env untested", ""},
		{"skip_tau", "hopper llama q8_0 TURBO_SKIP=1", "off default untested", ""},
		{"skip_tau", "hopper llama q8_0 TURBO_SKIP=0 TURBO_SKIP_TAU=0.1", "off env untested", "since off beats on"},

		{"fuse_rope", "m4", "on matrix untested", ""},
		{"fuse_rope", "m4 DS4_METAL_DISABLE_ROPE=0", "on matrix untested", ""},
		{"fuse_rope", "m4 DS4_METAL_DISABLE_M3_ROPE=on", "off env untested", ""},
		{"fuse_rope", "hopper +fuse_rope", "off requirement untested", "it has no kernel for cuda"},
		{"fuse_rope", "avx2 llama", "on matrix verified", ""},
		{"fuse_affine", "m4", "on matrix untested", ""},
		{"fuse_affine", "avx2", "open requirement untested", ""},
		{"fuse_affine", "m4 DS4_METAL_DISABLE_ROPE=1 +fuse_affine", "off requirement untested", "it needs fuse_rope, which is off"},

		{"groups", "rdna3 exact", "on matrix untested", ""},
		{"groups", "rdna3 exact LUCE_WIDTH=1", "off env untested", ""},
		{"groups", "rdna3 +groups", "on option untested idle", ""},
	} {
		p := plan(t, r, c.question)
		assert.Equal(t, c.want, brief(t, p, c.feature), "%s for %s", c.feature, c.question)
		warnings := lo.Filter(p.Warnings, func(w string, _ int) bool { return strings.HasPrefix(w, c.feature+": ") })
		if c.warning == "" {
			assert.Empty(t, warnings, c.question)
		} else if assert.Len(t, warnings, 1, c.question) {
			assert.Contains(t, warnings[0], c.warning)
		}
	}
}

func TestParameters(t *testing.T) {
	r := resolver(t, `feature "sparse" {
  param "epsilon" { default = 0.5 }
}`)
	for _, c := range []struct {
		feature, question string
		want              plugin.Params
	}{
		{"skip", "m5 q8_0", plugin.Params{"threshold": 0.5}},
		{"skip", "m5 q8_0 skip.threshold=0.25 SPARSE.Epsilon=1", plugin.Params{"threshold": 1.0}},
		{"skip_tau", "hopper gemma4 q8_0", plugin.Params{"tau": 0.05, "sink": 4}},
		{"skip_tau", "hopper llama q8_0 TURBO_SKIP_TAU=0.1", plugin.Params{"tau": 0.1, "sink": 0}},
		{"skip_tau", "hopper gemma4 q8_0 TURBO_SKIP_TAU=0.1 skip_tau.tau=0.2 skip_tau.sink=9", plugin.Params{"tau": 0.2, "sink": 9}},
		{"skip_tau", "hopper llama q8_0 TURBO_SKIP_TAU=0 +skip_tau", plugin.Params{"tau": 0.05, "sink": 0}},
		{"groups", "rdna3 exact", plugin.Params{"width": 4, "variant": "wmma", "padded": false}},
		{"groups", "m3 LUCE_WIDTH=0 groups.variant=WMMA groups.padded=on", plugin.Params{"width": 8, "variant": "wmma", "padded": true}},
	} {
		got, _ := plan(t, r, c.question).Active(c.feature)
		assert.Equal(t, c.want, got, c.question)
	}
}

func TestSwitchesThatCannotBeUnderstood(t *testing.T) {
	r := resolver(t)
	for question, want := range map[string]string{
		"TURBO_SKIP=2":                "TURBO_SKIP=2: the value must be 1 or 0, true or false, on or off, or yes or no",
		"DS4_METAL_DISABLE_ROPE=nope": "DS4_METAL_DISABLE_ROPE=nope: the value must be 1 or 0, true or false, on or off, or yes or no",
		"TURBO_SKIP_TAU=NaN":          "TURBO_SKIP_TAU=NaN: tau must be a number from 0.001 to 1",
		"TURBO_SKIP_TAU=0,05":         "TURBO_SKIP_TAU=0,05: tau must be a number from 0.001 to 1",
		"LUCE_WIDTH=2.5":              "LUCE_WIDTH=2.5: width must be a whole number, at least 1 (0 means 8)",
		"LUCE_WIDTH=-1":               "LUCE_WIDTH=-1: width must be a whole number, at least 1 (0 means 8)",
		"JACQUARD_DISABLE=skip,grups": `JACQUARD_DISABLE=skip,grups: unknown feature "grups". Did you mean "groups"?`,
		"groups.variant=mfma":         "--set groups.variant=mfma: variant must be one of portable, wmma",
		"groups.widht=2":              `--set groups.widht=2: groups has no parameter "widht". Did you mean "width"?`,
		"+skp LUCE_WIDTH=\x1b":        "--enable skp: unknown feature \"skp\". Did you mean \"skip\"?\n" + `LUCE_WIDTH=\x1b: width must be a whole number, at least 1 (0 means 8)`,
	} {
		_, err := r.Plan(request(r, "m3 "+question))
		assert.EqualError(t, err, want)
		assert.ErrorAs(t, err, new(*resolve.SwitchError))
	}
}

func TestMisspeltVariables(t *testing.T) {
	p := plan(t, resolver(t), "m3 TURBO_SKIP_TAO=1 JACQUARD_DISABLED=all DS4_METAL_DISABLE_ROEP=1 turbo_skip=1 LUCE_WIDHT=2 "+
		"TURBO_REMOTE_CACHE_KEY=secret JACQUARD_TEST_REQUIRE=all JACQUARD_CPU_ISA=avx2 PATH=/bin")
	assert.Equal(t, []string{
		"DS4_METAL_DISABLE_ROEP is set, but is not a switch of this build. Did you mean DS4_METAL_DISABLE_ROPE?",
		"JACQUARD_DISABLED is set, but is not a switch of this build. Did you mean JACQUARD_DISABLE?",
		"LUCE_WIDHT is set, but is not a switch of this build. Did you mean LUCE_WIDTH?",
		"TURBO_REMOTE_CACHE_KEY is set, but is not a switch of this build, so it has no effect",
		"TURBO_SKIP_TAO is set, but is not a switch of this build. Did you mean TURBO_SKIP_TAU?",
		"turbo_skip is set, but is not a switch of this build. Did you mean TURBO_SKIP?",
	}, p.Warnings)
}

func overlay(feature, arguments string) string {
	return fmt.Sprintf("feature %q {\nrule \"mine\" {\n%s\n}\n}\n", feature, strings.ReplaceAll(arguments, ";", "\n"))
}

func TestOverlays(t *testing.T) {
	on, off := overlay("skip", "enabled = true"), overlay("skip", "enabled = false")
	assert.Equal(t, "on overlay untested", brief(t, plan(t, resolver(t, on), "ampere q8_0"), "skip"))
	assert.Equal(t, "off overlay untested", brief(t, plan(t, resolver(t, off), "m5 q8_0"), "skip"))
	assert.Equal(t, "off env untested", brief(t, plan(t, resolver(t, on), "m5 q8_0 TURBO_SKIP=0"), "skip"))
	assert.Equal(t, "overlay2.hcl:2", explain(t, plan(t, resolver(t, on, on), "m5 q8_0"), "skip").Decision.Range)
	assert.Equal(t, "off overlay untested", brief(t, plan(t, resolver(t, on, off), "m5 q8_0"), "skip"))

	p := plan(t, resolver(t, off, on), "m5 q8_0")
	assert.Equal(t, "off overlay untested", brief(t, p, "skip"))
	assert.Equal(t, "loses to rule mine, since off beats on", explain(t, p, "skip").Rules[0].Outcome)
}

func TestAStaleOverlayLosesToARegression(t *testing.T) {
	measured := func(revision int) *resolve.Resolver {
		return resolver(t, overlay("skip", fmt.Sprintf(`enabled = true; status = "verified"; evidence { revision = %d }`, revision)))
	}
	assert.Equal(t, "on overlay verified", brief(t, plan(t, measured(2), "ampere q8_0"), "skip"))
	assert.Equal(t, "on overlay verified stale", brief(t, plan(t, measured(1), "hopper q8_0"), "skip"))

	p := plan(t, measured(1), "ampere llama q8_0")
	assert.Equal(t, "off matrix regressed", brief(t, p, "skip"))
	require.Len(t, p.Warnings, 1)
	assert.Contains(t, p.Warnings[0], "overlay1.hcl:2 is ignored")
}

func TestAMismatchStopsNothingElse(t *testing.T) {
	m := matrixtest.Load(t, matrixtest.Text, overlay("removed", "enabled = true; params = { n = 1 }"))
	unlisted := matrixtest.Feature{Name: "unlisted", Phases: 1, Env: "UNLISTED", Params: plugin.Params{"n": 3}}
	r := resolve.New(m, matrixtest.Registry(t, append(matrixtest.Plugins(), unlisted)...))
	p := plan(t, r, "m4")
	assert.Equal(t, "off requirement untested", brief(t, p, "removed"))
	assert.Equal(t, "off default untested", brief(t, p, "unlisted"))
	assert.Equal(t, "on matrix untested", brief(t, p, "fuse_rope"))
	require.Len(t, p.Warnings, 2)
	assert.Contains(t, p.Warnings[0], `"unlisted" has no block`)
	assert.Contains(t, p.Warnings[1], `overlay1.hcl:1: Feature "removed" is not in this build`)

	params, _ := plan(t, r, "m4 UNLISTED=1").Active("unlisted")
	assert.Equal(t, plugin.Params{"n": 3}, params)
}

func TestTheCodeOutranksTheMatrixOnRollbacksAndTypes(t *testing.T) {
	m := matrixtest.Load(t, matrixtest.Text, `feature "f" {
  env = "NO_F"
  param "x" { default = 2 }
  param "n" { default = "many" }
  rule "r" { enabled = true }
}`)
	f := matrixtest.Feature{Name: "f", Phases: 1, DisableEnv: "NO_F", Params: plugin.Params{"x": 0.5, "n": 3}}
	r := resolve.New(m, matrixtest.Registry(t, append(matrixtest.Plugins(), f)...))
	assert.Equal(t, "off env untested", brief(t, plan(t, r, "m4 NO_F=1"), "f"))
	params, _ := plan(t, r, "m4 NO_F=0").Active("f")
	assert.Equal(t, plugin.Params{"x": 2.0, "n": 3}, params)
}

func TestFeaturesThatNeedEachOtherAreOff(t *testing.T) {
	r := resolve.New(matrixtest.Load(t, matrixtest.Text), matrixtest.Registry(t, matrixtest.Backend("metal"),
		matrixtest.Feature{Name: "a", Needs: []string{"b"}}, matrixtest.Feature{Name: "b", Needs: []string{"a"}}))
	p := plan(t, r, "m4 +a,b")
	assert.Equal(t, "off requirement untested", brief(t, p, "a"))
	assert.Equal(t, "off requirement untested", brief(t, p, "b"))
}

func TestAFailedSelfCheck(t *testing.T) {
	before := plan(t, resolver(t), "m4 +fuse_rope")
	p := before.Without("fuse_rope", errors.New("row 3 differs"))
	assert.Equal(t, "off self_check untested", brief(t, p, "fuse_rope"))
	assert.Equal(t, "off requirement untested", brief(t, p, "fuse_affine"))
	assert.Contains(t, p.Warnings, "fuse_rope: off, since it failed its self-check: row 3 differs")
	assert.Equal(t, "on option untested", brief(t, before, "fuse_rope"))
}

func TestTook(t *testing.T) {
	p := plan(t, resolver(t), "m4")
	p.Took("fuse_rope", []string{"0:rope"})
	p.Took("fuse_affine", nil)
	assert.Equal(t, []string{"0:rope"}, explain(t, p, "fuse_rope").Decision.Nodes)
	assert.Equal(t, "on matrix untested", brief(t, p, "fuse_rope"))
	assert.Equal(t, "on matrix untested idle", brief(t, p, "fuse_affine"))
}

func TestAnOpenDecisionInJSON(t *testing.T) {
	text, err := json.Marshal(explain(t, plan(t, resolver(t), "hopper q8_0"), "skip_tau").Decision)
	require.NoError(t, err)
	assert.JSONEq(t, `{"feature": "skip_tau", "enabled": null, "idle": false, "status": "untested", "stale": false,
		"decided_by": "matrix", "rule": "nvidia_iswa", "range": "base.hcl:110",
		"reason": "on if the model is iswa (model.sliding_layers > 0 && model.full_layers > 0); otherwise off",
		"admitted": null, "env": ["TURBO_SKIP", "TURBO_SKIP_TAU"], "reverse": "TURBO_SKIP_TAU=0", "params": {"tau": 0.05, "sink": 4}}`, string(text))
}

func TestExplainNamesTheValueThatFailed(t *testing.T) {
	e := explain(t, plan(t, resolver(t), "hopper llama q8_0 TURBO_SKIP=0 skip_tau.tau=0.2"), "skip_tau")
	assert.Equal(t, []matrix.Check{
		{Condition: "the device is nvidia", Holds: matrix.Yes, Because: []string{`device.vendor is "nvidia"`}},
		{Condition: "the model is iswa", Holds: matrix.No, Because: []string{"iswa needs model.sliding_layers > 0", "model.sliding_layers is 0"}},
		{Condition: "run.quantized_v", Holds: matrix.Yes, Because: []string{"run.quantized_v is true"}},
	}, e.Rules[0].Checks)
	assert.Equal(t, []resolve.Override{
		{Switch: "--set skip_tau.tau=0.2", Level: resolve.ByOption, Honoured: true, Outcome: "won"},
		{Switch: "TURBO_SKIP=0", Level: resolve.ByEnv, Outcome: "overruled by --set skip_tau.tau=0.2"},
	}, e.Overrides)
	assert.Equal(t, "--set skip_tau.tau=0.2", e.Params[0].From)
}

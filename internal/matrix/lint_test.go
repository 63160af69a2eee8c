package matrix_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

func TestLintPassesASoundMatrix(t *testing.T) {
	assert.Empty(t, matrixtest.Load(t, matrixtest.Text).Lint(matrixtest.Registry(t, matrixtest.Plugins()...)))
}

// lintRules lints a feature "f" that has a rule for each line, whose arguments are
// separated by ";", and returns "RULE check" for each finding.
func lintRules(t *testing.T, rules ...string) (found []string) {
	t.Helper()
	for i, rule := range rules {
		if !strings.Contains(rule, "enabled") {
			rules[i] += "; enabled = false"
		}
	}
	m := matrixtest.Load(t, matrixtest.Text+featureWith("f", rules))
	f := matrixtest.Feature{Name: "f", Env: "F", Revision: 1, Params: plugin.Params{"n": 1}, Kernels: matrixtest.Kernels("cpu", "metal")}
	for _, p := range m.Lint(matrixtest.Registry(t, append(matrixtest.Plugins(), f)...)) {
		found = append(found, strings.Split(p.Summary, `"`)[1]+" "+p.Check)
	}
	return found
}

func TestLintFindsRules(t *testing.T) {
	const qualified = `status = "verified"; enabled = true; evidence {; command = "jacquard qualify f"; revision = 1;` +
		`verdict = "faster"; date = "2026-01-01"; device = "M3"; model = "m.gguf"; model_sha256 = "00"; figures = { decode_ratio = 2 };` +
		`family = "m3"; backend = "metal"; model_type = "dense"; }`
	for name, c := range map[string]struct {
		rules []string
		want  []string
	}{
		"shadowed by a class":      {[]string{`devices = ["nvidia"]`, `devices = ["hopper"]`}, []string{"r2 shadowed"}},
		"an exception comes first": {[]string{`devices = ["hopper"]`, `devices = ["nvidia"]`}, nil},
		"shadowed by two together": {[]string{`when = run.quantized_v`, `when = !run.quantized_v`, `devices = ["m3"]`}, []string{"r3 shadowed"}},
		"shadowed by a range":      {[]string{`when = model.layers > 10`, `when = model.layers >= 32`}, []string{"r2 shadowed"}},
		"one value is left":        {[]string{`when = model.layers > 32`, `when = model.layers < 32`, `models = ["dense"]`}, nil},
		"shadowed through a type":  {[]string{`when = model.full_layers > 0`, `models = ["iswa"]`}, []string{"r2 shadowed"}},
		"the same sum twice":       {[]string{`when = model.heads / model.kv_heads > 6`, `when = model.heads/model.kv_heads>6`}, []string{"r2 shadowed"}},
		"a sum that may hold":      {[]string{`when = model.heads / model.kv_heads == 7`}, nil},
		"both prefill modes":       {[]string{`when = run.prefill == "fast"`, `when = run.prefill != "exact"`}, []string{"r2 shadowed"}},
		"a chip with no family":    {[]string{`devices = ["ampere", "hopper"]`, `devices = ["nvidia"]`}, nil},
		"another vendor":           {[]string{`devices = ["m3"]; when = device.vendor == "amd"`}, []string{"r1 unreachable"}},
		"another back end":         {[]string{`devices = ["m3"]; backends = ["cuda"]`}, []string{"r1 unreachable"}},
		"another architecture":     {[]string{`devices = ["rdna3"]; when = device.arch == "gfx90a"`}, []string{"r1 unreachable"}},
		"a contradiction":          {[]string{`models = ["dense"]; when = model.experts > 8`}, []string{"r1 unreachable"}},
		"reported with no source":  {[]string{`status = "reported"; evidence { result = "fast" }`}, []string{"r1 evidence"}},
		"regressed with no result": {[]string{`status = "regressed"`}, []string{"r1 evidence"}},
		"verified by hearsay":      {[]string{`status = "verified"; evidence { result = "fast" }`}, []string{"r1 evidence"}},
		"verified by a failure":    {[]string{`devices = ["m3"];` + strings.Replace(qualified, "faster", "slower", 1)}, []string{"r1 evidence"}},
		"verified on no one model": {[]string{`devices = ["m3"];` + strings.Replace(qualified, `model_sha256 = "00"`, "", 1)}, []string{"r1 evidence"}},
		"verified as measured":     {[]string{`devices = ["m3"]; backends = ["metal"]; models = ["dense"];` + qualified}, nil},
		"verified for a class":     {[]string{`devices = ["apple_pre_m5"]; backends = ["metal"]; models = ["dense"];` + qualified}, []string{"r1 wider"}},
		"verified for any driver":  {[]string{`devices = ["m3"]; models = ["dense"];` + qualified}, []string{"r1 wider"}},
		"verified for any model":   {[]string{`devices = ["m3"]; backends = ["metal"];` + qualified}, []string{"r1 wider"}},
		"no kernel":                {[]string{`devices = ["hopper"]; enabled = true`}, []string{"r1 kernel"}},
		"a back end not built":     {[]string{`devices = ["hopper"]; backends = ["vulkan"]; enabled = true`}, nil},
		"M4 is left out":           {[]string{`devices = ["m3", "m5"]; enabled = true`, ``}, []string{"f hole"}},
		"M4 is left by a class":    {[]string{`devices = ["m3", "apple_tensor"]; enabled = true`}, []string{"f hole"}},
		"M4 is named off":          {[]string{`devices = ["m3", "m5"]; enabled = true`, `devices = ["m4"]`}, nil},
	} {
		// Most of these rules say only off.
		found := slices.DeleteFunc(lintRules(t, c.rules...), func(s string) bool { return strings.HasSuffix(s, " redundant") })
		assert.ElementsMatch(t, c.want, found, name)
	}
}

func TestLintFindsFamiliesAndFeatures(t *testing.T) {
	const overlay = `
family "twin" {
  vendor = "amd"
  arch   = ["GFX1103"]              #> "rdna3" and "twin" overlap
}
family "max" {
  vendor = "apple"
  names  = ["Apple M4 Max"]         #> "m4" and "max" overlap
}
family "nine" {
  vendor = "amd"
  arch   = ["9.0"]
}
family "bare" { vendor = "amd" }    #> No device can be
family "typo" {                     #> Did you mean "nvidia"?
  vendor = "nvida"
  arch   = ["13.0"]
}
feature "skip" {
  rule "hides_the_matrix" { enabled = false }
}
feature "skipp" {}                  #> Did you mean "skip"? [unregistered]
feature "stuck" {}                  #> has no rollback
feature "renamed" { env = "OLD" }   #> Write: env = "NEW"
feature "shown" { env = "SHOWN" }   #> declares none
feature "typed" {                   #> wrong type #> "unbounded" of "typed" has no block #> reads no parameter "unread"
  env = "TYPED"
  param "n" { default = "four" }
  param "unread" { default = 1 }
}
`
	registry := matrixtest.Registry(t, append(matrixtest.Plugins(),
		matrixtest.Feature{Name: "stuck"}, matrixtest.Feature{Name: "renamed", Env: "NEW"}, matrixtest.Feature{Name: "shown"},
		matrixtest.Feature{Name: "typed", Env: "TYPED", Params: plugin.Params{"n": 4, "unbounded": 1}}, matrixtest.Feature{Name: "unlisted"})...)
	got := matrixtest.Load(t, matrixtest.Text, overlay).Lint(registry)
	assert.Equal(t, `Feature "unlisted" has no block`, got[0].Summary)
	expectMarked(t, overlay, got[1:])
}

func TestLintSaysWhenItGivesUp(t *testing.T) {
	// Each sum is free to hold or not. Every pair must have one that does, and some pair none.
	var pairs []string
	for i := range 30 {
		pairs = append(pairs, fmt.Sprintf("(model.heads + %d > 1 || model.width + %d > 1)", i, i))
	}
	all := strings.Join(pairs, " && ")
	m := matrixtest.Load(t, matrixtest.Text, "feature \"skip\" {\nrule \"hard\" {\nenabled = false\nwhen = "+all+" && !("+all+")\n}\n}")
	got := m.Lint(matrixtest.Registry(t, matrixtest.Plugins()...))
	assert.Len(t, got, 1)
	assert.Equal(t, "incomplete", got[0].Check)
}

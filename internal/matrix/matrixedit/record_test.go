package matrixedit

import (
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

// probe is a feature whose rules each test gives.
const probe = `feature "probe" {
  env = "PROBE"
  param "width" { default = 4 }
`

func probeRegistry(t *testing.T) *plugin.Registry {
	return matrixtest.Registry(t, append(matrixtest.Plugins(),
		matrixtest.Feature{Name: "probe", Exact: true, Revision: 2, Env: "PROBE", Params: plugin.Params{"width": 4}})...)
}

func finding(status matrix.Status, verdict string) Finding {
	return Finding{
		Feature: "probe", Status: status,
		Case: resolve.Request{
			Device: capabilities.Device{API: "cpu", Arch: "avx2"},
			Model:  &capabilities.Model{Architecture: "llama", FullLayers: 2},
			Run:    &capabilities.Run{CacheTypeV: "f16", Prefill: "fast", Threads: 2},
		},
		Evidence: matrix.Evidence{
			Verdict: verdict, Revision: 2, Date: "2026-01-01", Device: `A "${quoted}" processor`, Model: "m.gguf", ModelSHA256: "00",
			Command: "jacquard qualify -m m.gguf probe", Figures: map[string]float64{"decode_ratio": 1.04, "kl": 1e-7},
		},
	}
}

// record writes findings to the last source, and returns the sources as they then are.
func record(t *testing.T, sources []matrix.Source, findings ...Finding) []matrix.Source {
	t.Helper()
	last := len(sources) - 1
	for _, f := range findings {
		text, _, err := Record(sources, last, probeRegistry(t), f)
		require.NoError(t, err)
		sources = append(sources[:last:last], matrix.Source{Name: sources[last].Name, Text: text, Kind: sources[last].Kind})
	}
	m, err := matrix.Load(sources...)
	require.NoError(t, err)
	// A test's own rule may be one that changes nothing.
	assert.Empty(t, lo.Reject(m.Lint(probeRegistry(t)), func(p matrix.Problem, _ int) bool { return p.Summary == `Rule "old" changes no decision` }))
	return sources
}

func decide(t *testing.T, sources []matrix.Source, change func(*resolve.Request)) *resolve.Explanation {
	t.Helper()
	f := finding("", "")
	change(&f.Case)
	_, e, err := explain(sources, probeRegistry(t), f.Case, f.Feature)
	require.NoError(t, err)
	return e
}

func asMeasured(*resolve.Request) {}

func TestARecordedRuleLeavesOtherCasesAlone(t *testing.T) {
	base := matrixtest.Text + probe + `
  rule "crowded" {
    when    = run.threads > 8 || model.layers > 99
    enabled = false
  }
  rule "small_batches" {
    devices  = ["avx2"]
    when     = run.batch < 64
    enabled  = true
    announce = true
    params   = { width = 2 }
  }
}
`
	f := finding(matrix.Verified, "faster")
	f.Params = plugin.Params{"width": 2}
	for where, before := range map[string][]matrix.Source{"matrix": matrixtest.Sources(base), "overlay": matrixtest.Sources(base, "")} {
		after := record(t, before, f)
		e := decide(t, after, asMeasured)
		assert.Equal(t, "avx2_cpu_llama_dense", e.Decision.Rule, where)
		assert.Equal(t, matrix.Verified, e.Decision.Status, where)
		assert.Equal(t, f.Params, e.Decision.Params, where)
		for _, r := range e.Rules {
			if r.Counts {
				assert.True(t, r.Announce, where)
				assert.Equal(t, f.Evidence.Device, r.Evidence[0].Device, where)
				assert.Equal(t, f.Evidence.Figures, r.Evidence[0].Figures, where)
			}
		}
		for name, change := range map[string]func(*resolve.Request){
			"family":       func(r *resolve.Request) { r.Device = capabilities.Device{API: "cuda", Arch: "9.0"} },
			"architecture": func(r *resolve.Request) { r.Model.Architecture = "qwen3" },
			"experts":      func(r *resolve.Request) { r.Model.Experts = 8 },
			"threads":      func(r *resolve.Request) { r.Run.Threads = 16 },
			"batch":        func(r *resolve.Request) { r.Run.Batch = 128 },
		} {
			assert.Equal(t, decide(t, before, change).Decision.Rule, decide(t, after, change).Decision.Rule, "%s, another %s", where, name)
		}
	}
}

func TestNarrowerFindingsSurviveWiderOnesInAnyOrder(t *testing.T) {
	wide, windowed, pinned := finding(matrix.Verified, "faster"), finding(matrix.Regressed, "slower"), finding(matrix.Regressed, "wrong")
	windowed.Case.Model.SlidingLayers = 1
	pinned.Pinned, pinned.Case.Run.CacheTypeV = []string{"run.cache_type_v"}, "q8_0"
	for _, order := range [][]Finding{{wide, windowed, pinned}, {pinned, windowed, wide}, {windowed, wide, pinned, wide, windowed}} {
		sources := record(t, matrixtest.Sources(matrixtest.Text+probe+"}\n"), order...)
		for rule, f := range map[string]Finding{"avx2_cpu_llama_dense": wide, "avx2_cpu_llama_iswa_dense": windowed, "avx2_cpu_llama_dense_q8_0": pinned} {
			d := decide(t, sources, func(r *resolve.Request) { *r = f.Case }).Decision
			assert.Equal(t, []any{rule, f.Status, f.Status == matrix.Verified}, []any{d.Rule, d.Status, *d.Enabled})
		}
	}
}

func TestRecordReplacesItsOwnRuleAndKeepsComments(t *testing.T) {
	const overlay = "# Mine.\nfeature \"probe\" {\n  # About Hopper.\n  rule \"h\" {\n    devices = [\"hopper\"] # why\n    enabled = true\n  }\n}\n"
	base := matrixtest.Text + probe + "}\n"
	first := string(record(t, matrixtest.Sources(base, overlay), finding(matrix.Verified, "faster"))[1].Text)
	assert.True(t, strings.HasPrefix(first, strings.TrimSuffix(overlay, "}\n")), first)
	assert.Equal(t, first, string(record(t, matrixtest.Sources(base, first), finding(matrix.Verified, "faster"))[1].Text))

	noted := strings.NewReplacer("  rule \"avx2", "  # Above.\n  rule \"avx2", `["avx2"]`, `["avx2"] # Within.`).Replace(first)
	hidden := strings.Replace(noted, "  # About", "  rule \"later\" {\n    devices = [\"avx2\"]\n    enabled = true\n  }\n  # About", 1)
	for _, text := range []string{noted, hidden} {
		sources := record(t, matrixtest.Sources(base, text), finding(matrix.Regressed, "slower"))
		second := string(sources[1].Text)
		assert.Equal(t, matrix.Regressed, decide(t, sources, asMeasured).Decision.Status)
		assert.NotContains(t, second, "faster")
		for _, once := range []string{"# Mine.", "# About Hopper.", "# why", "  # Above.\n  rule \"avx2_cpu_llama_dense\" {\n    # Within.\n", "evidence"} {
			assert.Equal(t, 1, strings.Count(second, once), "%q in\n%s", once, second)
		}
	}
}

func TestExactnessAloneChangesNoDecision(t *testing.T) {
	evidence := func(revision string) string {
		return "\nevidence {\nsource = \"theirs\"\nresult = \"measured\"\nrevision = " + revision + "\n}"
	}
	for rule, want := range map[string]struct {
		status   matrix.Status
		enabled  bool
		evidence int
	}{
		"enabled = false":                                         {matrix.Untested, false, 1},
		"enabled = true\nparams = { width = 2 }":                  {matrix.Untested, true, 1},
		"enabled = true\nstatus = \"reported\"" + evidence("2"):   {matrix.Reported, true, 2},
		"enabled = false\nstatus = \"regressed\"" + evidence("1"): {matrix.Untested, false, 1},
		"enabled = false\nstatus = \"regressed\"" + evidence("2"): {matrix.Regressed, false, 0},
	} {
		before := matrixtest.Sources(matrixtest.Text+probe+"rule \"old\" {\n"+rule+"\n}\n}\n", "")
		after := record(t, before, finding(matrix.Untested, "exact"), finding(matrix.Untested, "exact"))
		d := decide(t, after, asMeasured).Decision
		assert.Equal(t, []any{want.status, want.enabled}, []any{d.Status, *d.Enabled}, rule)
		assert.Equal(t, decide(t, before, asMeasured).Decision.Params, d.Params, rule)
		assert.Equal(t, want.evidence, strings.Count(string(after[1].Text), "revision"), rule)
	}
}

func TestRecordNeedsAFamily(t *testing.T) {
	f := finding(matrix.Verified, "faster")
	f.Case.Device = capabilities.Device{API: "hip", Arch: "gfx1300"}
	_, _, err := Record(matrixtest.Sources(matrixtest.Text+probe+"}\n"), 0, probeRegistry(t), f)
	assert.ErrorContains(t, err, "resolve admit probe")
}

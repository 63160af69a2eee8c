package matrix_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/matrix"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

func problems(t *testing.T, overlay string) matrix.Problems {
	t.Helper()
	_, err := matrix.Load(matrixtest.Sources(matrixtest.Text, overlay)...)
	var list matrix.Problems
	require.ErrorAs(t, err, &list)
	return list
}

// expectMarked compares problems with the "#>" comments of their source.
func expectMarked(t *testing.T, source string, got matrix.Problems) {
	t.Helper()
	next := 0
	for i, line := range strings.Split(source, "\n") {
		for _, want := range strings.Split(line, "#> ")[1:] {
			require.Less(t, next, len(got), "line %d: no problem says %q\n%v", i+1, want, got)
			assert.Equal(t, i+1, got[next].Line, "%v", got[next])
			assert.Contains(t, fmt.Sprintf("%v [%s]", got[next], got[next].Check), strings.TrimSpace(want))
			next++
		}
	}
	assert.Empty(t, got[next:])
}

func TestEveryProblemIsReportedInOneRun(t *testing.T) {
	const source = `
formt = 1                                   #> Did you mean "format"?
famly "x" {}                                #> Did you mean "family"?
family "m3" { vendor = "amd" }              #> belongs to "apple"
family "gfx 13" { vendor = "amd" }          #> Invalid name
family "new" { arch = [9.0] }               #> Missing argument "vendor" #> text in quotes
family "new" { arch = "gfx13*" }            #> Duplicate family #> in full
family "m4" { pci_ids = ["0xzz"] }          #> such as "0x1002"
family "m5" { typical = {} }                #> is a block
family { }                                  #> needs one name
device_class "broken" { when = 1 + }        #> Invalid expression
device_class "open" { when = (true }        #> Unclosed (
device_class "a" { when = device.name == "M3" }          #> cannot read the product name
device_class "b" { when = model.layers > 1 }             #> Only device facts
device_class "c" { when = device.famly == "m3" }         #> Did you mean "device.family"?
device_class "d" { when = device.family == "rnda3" }     #> Did you mean "rdna3"?
device_class "e" { when = device.vendor == 3 }           #> a string is needed
device_class "f" { when = contain(["a"], device.api) }  #> Did you mean "contains"?
device_class "g" { when = [for x in [1]: x] }            #> Not allowed
device_class "h" { when = device.api }                   #> a bool is needed
device_class "ampere" { when = true }                    #> also a family
profile "p" { layer = 3 }                   #> Did you mean "layers"?
profile "q" { layers = -3 }                 #> 0 or more
feature "skip" {
  needs = ["fuse_rop"]                      #> Did you mean "fuse_rope"?
  env   = "NOT A NAME"                      #> Invalid variable
  param "threshold" { default = 2 }         #> from 0 to 1
  param "fresh" { min = 1 }                 #> Missing argument "default" #> is for numbers
  rule "one" {                              #> Missing argument "enabled"
    devices = ["rdna3", "broken", "open", "apple_tensr"]  #> Did you mean "apple_tensor"?
    models  = ["isw"]                       #> Did you mean "iswa"?
    status  = "verifed"                     #> Did you mean "verified"?
    when    = run.prefill == "exat"         #> Did you mean "exact"?
    params  = { treshold = 0.1 }            #> Did you mean "threshold"?
    evidence { family = "hoper" }           #> Did you mean "hopper"?
  }
  rule "two" {
    enabled = "perhaps"                     #> true or false
    devices = []                            #> Empty list
    params  = { epsilon = "small" }         #> must be a number
  }
}
feature "fuse_rope" { needs = ["fuse_affine"] }
feature "groups" { aliases = ["sparse"] }   #> is taken
feature "twice" {
  summary = "a" "b"                         #> Missing newline
  rule "r" {
    enabled = = true                        #> Invalid expression
  }
}
profile "twice" {
  layers = 1
  layers = 2                                #> already set at overlay1.hcl:
}
feature "all" {}                            #> cannot name a feature
feature "t" { summary = "${format}" }       #> Templates are not allowed
`
	got := problems(t, source)
	assert.Equal(t, "Features need each other", got[0].Summary)
	expectMarked(t, source, got[1:])
}

func TestAProblemShowsItsLine(t *testing.T) {
	assert.EqualError(t, problems(t, "feature \"skip\" {\r\n\trule \"é\" { enabled = true }\r\n\tenvv = \"X\" # \x1b[2J\r\n}"), `overlay1.hcl:2: Invalid name "é"
  2 |  rule "é" { enabled = true }
    |       ^^^
  A name has 1 to 64 letters, digits, "_", "." and "-".

overlay1.hcl:3: Unknown argument "envv"
  3 |  envv = "X" # \x1b[2J
    |  ^^^^
  Did you mean "env"?`)
}

func TestFormat(t *testing.T) {
	got := problems(t, "format = 3\nnovelty {}\n")
	require.Len(t, got, 1, "a newer file's other lines are not mistakes")
	assert.Contains(t, got[0].String(), "needs a newer Jacquard")

	_, err := matrix.Load(matrixtest.Sources("")...)
	assert.ErrorContains(t, err, `Missing argument "format"`)
}

func TestAnOverlayThatIsCutShortIsRefused(t *testing.T) {
	const overlay = "feature \"skip\" {\n  rule \"rollback\" {\n    enabled = false\n  }\n}"
	for n := 1; n < len(overlay); n++ {
		assert.Equal(t, "overlay1.hcl", problems(t, overlay[:n])[0].File, overlay[:n])
	}
}

func TestConditions(t *testing.T) {
	device := capabilities.Device{API: "hip", Arch: "gfx1103"}
	model := capabilities.Model{Architecture: "qwen2", Heads: 28, KVHeads: 4, WeightTypes: []string{"q8_0", "tq4_1s"}}
	for when, want := range map[string][2]matrix.Truth{ // with the model, and without
		`model.heads / model.kv_heads >= 7`:                      {matrix.Yes, matrix.Maybe},
		`model.experts / model.experts == 1`:                     {matrix.No, matrix.Maybe},
		`contains(model.weight_types, "TQ4_1S")`:                 {matrix.Yes, matrix.Maybe},
		`length(model.weight_types) == 1`:                        {matrix.No, matrix.Maybe},
		`!(Model.Architecture == "Qwen2")`:                       {matrix.No, matrix.Maybe},
		`model.heads > 1 && device.vendor == "apple"`:            {matrix.No, matrix.No},
		`model.heads > 99 || startswith(device.arch, "gfx11")`:   {matrix.Yes, matrix.Yes},
		`contains(["RDNA3", "m3"], device.family) && TRUE`:       {matrix.Yes, matrix.Yes},
		`device.has_tensor == false && run.threads > -1`:         {matrix.Maybe, matrix.Maybe},
		`!device.has_tensor && (device.api != "hip" || 1 == 2 )`: {matrix.No, matrix.No},
	} {
		m := matrixtest.Load(t, matrixtest.Text, "feature \"f\" {\nrule \"r\" {\nenabled = true\nwhen = "+when+"\n}\n}")
		rule := m.Feature("f").Rules[0]
		assert.Equal(t, want, [2]matrix.Truth{m.Facts(device, &model, nil).Meet(rule), m.Facts(device, nil, nil).Meet(rule)}, when)
	}
}

func TestFeaturesShareNamedBoundsAndAmendTheirOwn(t *testing.T) {
	const base = "format = 2\nbounds \"usual\" {\nmax_kl_divergence = 0.01\nmin_needles_found = 0.8\n}\n" +
		"feature \"a\" { bounds = \"usual\" }\nfeature \"b\" { bounds = \"usual\" }\n"
	m := matrixtest.Load(t, base, "feature \"a\" {\nbounds { max_kl_divergence = 0.5 }\n}")
	assert.Equal(t, map[string]float64{"max_kl_divergence": 0.5, "min_needles_found": 0.8}, m.Feature("a").Bounds)
	assert.Equal(t, map[string]float64{"max_kl_divergence": 0.01, "min_needles_found": 0.8}, m.Feature("b").Bounds)

	_, err := matrix.Load(matrixtest.Sources(base + `feature "c" { bounds = "usal" }`)...)
	assert.ErrorContains(t, err, `Did you mean "usual"?`)
}

func TestACopyOfTheMatrixHasTheBuiltInProfilesUnlessItTakesTheirNames(t *testing.T) {
	m, err := matrix.Load(matrix.Builtin("format = 2", nil).File("mine.hcl", []byte("format = 2\nprofile \"llama\" { layers = 3 }")))
	require.NoError(t, err)
	assert.Equal(t, capabilities.Model{Layers: 3, WeightTypes: []string{}}, m.Profiles()["llama"])
	assert.Equal(t, 128, m.Profiles()["gemma4"].Experts)
}

func TestWhatQualifyNeedsIsKept(t *testing.T) {
	m := matrixtest.Load(t, matrixtest.Text)
	assert.Equal(t, map[string]float64{"max_kl_divergence": 0.001, "min_top_token_agreement": 0.99}, m.Feature("Sparse").Bounds)
	rule := m.Feature("fuse_rope").Rules[0]
	assert.Equal(t, []matrix.Evidence{{
		Command: "jacquard qualify -m model.gguf fuse_rope", Revision: 1, Family: "avx2", Backend: "cpu", ModelType: "dense",
		Date: "2026-01-01", Device: "A processor", Model: "model.gguf", ModelSHA256: "00",
		Verdict: "faster", Figures: map[string]float64{"decode_ratio": 1.04},
	}}, rule.Evidence)
	assert.False(t, rule.Stale(1))
	assert.True(t, rule.Stale(2))
}

func TestAPluginsBlockGivesWayToTheMatrix(t *testing.T) {
	block := func(name string) matrix.Source {
		return matrix.Source{Name: name, Kind: matrix.Plugin, Text: fmt.Appendf(nil, "feature %q {\nrule \"own\" { enabled = true }\n}", name)}
	}
	m, err := matrix.Load(append(matrixtest.Sources(matrixtest.Text), block("skip"), block("outside"))...)
	require.NoError(t, err)
	assert.Equal(t, "tensor", m.Feature("skip").Rules[0].Name)
	assert.Equal(t, "outside:2", m.Feature("outside").Rules[0].Range)
}

func TestALargeFileKeepsItsLinesAndComments(t *testing.T) {
	hidden := "/*\n" + strings.Repeat("family [[[[ \"\n", 20_000) + "*/\n"
	var b strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&b, "feature \"f%d\" {\n  summary = <<-EOT\n    } ünï\n  EOT\n  rule \"r\" { enabled = true } # {\n}\n", i)
	}
	m := matrixtest.Load(t, "format = 1\n"+hidden+b.String())
	require.Len(t, m.Features(), 3000)
	for i, f := range m.Features() {
		require.Equal(t, fmt.Sprintf("} ünï base.hcl:%d", 20_003+6*i+5), f.Summary+" "+f.Rules[0].Range)
	}
}

// A refusal must come before the work: a token for each byte would take 400 MB.
func TestLimitsAreRefusedInLittleMemory(t *testing.T) {
	fill := func(unit string) string { return strings.Repeat(unit, (matrix.MaxBytes-100)/len(unit)) }
	when := func(e string) string { return `device_class "c" { when = ` + e + " }\n" }
	for name, c := range map[string]struct{ source, want string }{
		"size":        {strings.Repeat("#", matrix.MaxBytes+1), "is 4 MiB"},
		"brackets":    {when(fill("[")), "nesting is 64"},
		"parentheses": {when(strings.Repeat("(", 64) + "true" + strings.Repeat(")", 64)), "nesting is 64"},
		"blocks":      {fill(" a {\n"), "nesting is 64"},
		"negations":   {when(fill("!") + "true"), "1024 operators"},
		"choices":     {when(fill("true?1:")), "1024 operators"},
		"lines":       {when("(" + fill("1+\n ") + "1)"), "1024 operators"},
		"splats":      {when("a" + fill("[*]")), "1024 operators"},
		"mismatches":  {" a {\n" + fill(" b = {(((1})\n"), "Unclosed ("},
		"heredoc":     {"a = <<E\n" + fill(" x\n") + " E\n", "lines of a string"},
		"items":       {when("contains([" + fill("1,") + "1], 1)"), "16384 tokens"},
		"templates":   {when(fill(`"${`)), "Templates"},
		"comments":    {fill("/* "), "Unclosed comments"},
		"exponent":    {when("1e999999999 == 1"), "Invalid number"},
		"tiny":        {when("1e-999999999 == 1"), "Invalid number"},
		"digits":      {when(fill("9") + " == 1"), "Invalid number"},
		"arithmetic":  {when(strings.Repeat("1e-30 * ", 500) + "1 == 1"), "16 operations"},
		"loops":       {when(`length([for a in [1, 2] : [for b in [1, 2] : 1]]) > 0`), "Not allowed"},
		"noise":       {fill("a b c\n"), "stops after 200"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			got := problems(t, c.source)
			runtime.ReadMemStats(&after)
			assert.Contains(t, got.Error(), c.want)
			assert.Less(t, len(got.Error()), 100_000)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16*matrix.MaxBytes))
		})
	}
	matrixtest.Load(t, matrixtest.Text, when(strings.Repeat("(", 63)+"true"+strings.Repeat(")", 63)))
}

func FuzzLoad(f *testing.F) {
	f.Add(matrixtest.Text)
	f.Add("\xff\xfef\x00")
	f.Add("instruction_set v9 { big = [\"arm-41-d8?\"] }\nfamily v9 { arch = [sve] }\ndevice_class c { when = device.family != \"v9\" }")
	f.Add("settings cpu {\n rule r { devices = [avx2] }\n}\nguard g {\n cure = \"c\"\n rule r {\n enabled = false\n when = run.batch > 1\n }\n}")
	for part := range strings.SplitSeq(matrixtest.Text, "\n\n") {
		f.Add(part)
	}
	registry := matrixtest.Registry(f, matrixtest.Plugins()...)
	f.Fuzz(func(t *testing.T, overlay string) {
		m, err := matrix.Load(matrixtest.Sources(matrixtest.Text, overlay)...)
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		require.NotContains(t, m.Lint(registry).Error(), "\x1b")
		require.NotEmpty(t, matrix.Devices(m, m))
		require.NotEmpty(t, matrix.Runs(capabilities.Run{}, m))
	})
}

// A built-in source goes to HCL's parser whole, which makes that the oracle for
// parsing a statement at a time.
func FuzzStatements(f *testing.F) {
	f.Add("feature \"f\" { # a\n summary = <<E\n}\nE\n /* b\n*/ rule r {\n  enabled = true\n  when = (1 >\n 2)\n } // c\n}\n")
	f.Add("feature \"f\" {\n param n { default = 1 }\n rule r {\n enabled = true\n params = {\n n = 2\n }\n }\n}")
	f.Fuzz(func(t *testing.T, text string) {
		source := matrix.Source{Name: "f", Text: []byte(text), Kind: matrix.Overlay}
		apart, err := matrix.Load(source)
		if err != nil {
			return
		}
		source.Builtin = true
		whole, err := matrix.Load(source)
		require.NoError(t, err)
		require.Equal(t, whole.Families(), apart.Families())
		require.JSONEq(t, string(lo.Must(json.Marshal(whole.Features()))), string(lo.Must(json.Marshal(apart.Features()))))
	})
}

func TestUTF16WithNoMarkIsRefusedWithTheCure(t *testing.T) {
	for _, text := range []string{"#\x00 \x00a\x00", "\x00#\x00 \x00a"} {
		_, err := matrix.Load(matrix.Source{Name: "wide.hcl", Text: []byte(text)})
		assert.ErrorContains(t, err, "Save it as UTF-8")
	}
}

func TestReadFileStopsPastTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.hcl")
	require.NoError(t, os.WriteFile(path, make([]byte, matrix.MaxBytes+100), 0o600))
	data, err := matrix.ReadFile(path)
	require.NoError(t, err)
	assert.Len(t, data, matrix.MaxBytes+1)
}

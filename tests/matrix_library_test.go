package tests

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/matrixtest"
)

const matrixFile = "../matrix.hcl"

func saveText(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func loadText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func decisionOn(t *testing.T, plan *resolve.Plan, feature string) resolve.Decision {
	t.Helper()
	d, found := lo.Find(plan.Decisions, func(d resolve.Decision) bool { return d.Feature == feature })
	require.True(t, found, feature)
	return d
}

// graphSpy is a feature that writes down each graph that reaches it.
type graphSpy struct {
	order  int
	name   string
	graphs *[]string
}

func (s graphSpy) Spec() plugin.Spec {
	return plugin.Spec{Name: s.name, Order: s.order, Phases: graph.AllPhases}
}

func (s graphSpy) Rewrite(g *graph.Graph, _ plugin.Params) {
	*s.graphs = append(*s.graphs, strings.Join(lo.Map(g.Nodes, func(n *graph.Node, _ int) string { return n.String() }), " "))
}

func TestDisableAllGivesThePlainGraph(t *testing.T) {
	for _, name := range []string{"llama", "qwen2", "qwen3"} {
		for _, typ := range []dtype.Type{dtype.F16, dtype.Q40, dtype.TQ41S} {
			model := testmodel.GGUF(t, name, typ)
			// The first spy sees each graph as it was built, and the last as it will run.
			watch := func(env map[string]string) (built, run []string) {
				_, err := jacquard.Resolve(model, jacquard.WithEnvironment(env), jacquard.WithEnable("first", "last"),
					jacquard.WithPlugins(graphSpy{-1 << 20, "first", &built}, graphSpy{1 << 20, "last", &run}))
				require.NoError(t, err)
				require.NotEmpty(t, built)
				return built, run
			}
			built, run := watch(nil)
			assert.NotEqual(t, built, run, "%s in %s: the default plan must rewrite something", name, typ)
			built, run = watch(map[string]string{"JACQUARD_DISABLE": "all", "JACQUARD_ENABLE": "all", "GGML_TQ_MMQ": "1"})
			assert.Equal(t, built, run, "%s in %s", name, typ)
		}
	}
}

func TestTwoModelsKeepDifferentPlans(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.TQ41S)
	on := open(t, path, jacquard.WithEnvironment(nil), jacquard.WithParam("tq4_mmq", "min_batch", 2))
	off := open(t, path, jacquard.WithEnvironment(map[string]string{"JACQUARD_DISABLE": "all"}))
	later := open(t, path, jacquard.WithEnvironment(nil))
	for _, m := range []*jacquard.Model{off, on, later, off} {
		logits(t, m, tinyTokens()[:4], 4)
	}
	assert.Positive(t, on.KernelCalls()["tq4_mmq"])
	assert.Zero(t, later.KernelCalls()["tq4_mmq"], "four tokens are under its own min_batch")
	assert.Zero(t, lo.Sum(lo.Values(off.KernelCalls())))
	assert.Equal(t, 2, decisionOn(t, on.Plan(), "tq4_mmq").Params["min_batch"])
	assert.Equal(t, 8, decisionOn(t, later.Plan(), "tq4_mmq").Params["min_batch"])
}

func TestResolveForetellsOpenFromTheHeaderAlone(t *testing.T) {
	path := testmodel.GGUF(t, "llama", dtype.Q80)
	opened := open(t, path, jacquard.WithEnvironment(nil)).Plan()
	assert.True(t, decisionOn(t, opened, "tq4_mmq").Idle)
	assert.NotEmpty(t, decisionOn(t, opened, "fuse_qkv").Nodes)

	whole := loadText(t, path)
	foretold, err := jacquard.Resolve(saveText(t, filepath.Join(t.TempDir(), "half.gguf"), whole[:len(whole)/2]), jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	assert.Equal(t, opened.Decisions, foretold.Decisions)
}

func TestAnOutsideFeatureBringsItsBlockAndIsAnnounced(t *testing.T) {
	feature := matrixtest.Feature{Name: "outside", Phases: graph.Decode, Env: "OUTSIDE", Matrix: `feature "outside" {
  env = "OUTSIDE"
  rule "cpus" {
    devices  = ["cpu"]
    enabled  = true
    announce = true
  }
}`}
	var log bytes.Buffer
	m := open(t, testmodel.GGUF(t, "llama", dtype.Q80), jacquard.WithEnvironment(nil), jacquard.WithPlugins(feature),
		jacquard.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	logits(t, m, tinyTokens()[:4], 1)
	assert.Equal(t, "outside.hcl:3", decisionOn(t, m.Plan(), "outside").Range)
	assert.Len(t, regexp.MustCompile(`level=WARN .*OUTSIDE=0 turns it off`).FindAllString(log.String(), -1), 1)
}

func TestAMatrixGivesTheSamePlanHoweverItWasSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "saved.hcl")
	// With these back ends, the rules for GPUs decide too.
	options := []jacquard.Option{jacquard.WithMatrix(path), jacquard.WithEnvironment(nil), jacquard.WithCacheTypes("", "q8_0"),
		jacquard.WithPlugins(lo.Reject(matrixtest.Plugins(), func(p plugin.Plugin, _ int) bool {
			backend, ok := p.(matrixtest.Backend)
			return ok && isBuilt(t, string(backend))
		})...)}
	plans := func(text string) string {
		saveText(t, path, text)
		var all []*resolve.Plan
		for _, device := range []string{"avx2", "rdna3", "Apple M4 Max", "m5", "ampere"} {
			for _, model := range []string{"llama", "gemma4"} {
				plan, err := jacquard.Resolve(model, append(options, jacquard.WithDevice(device))...)
				require.NoError(t, err)
				all = append(all, plan)
			}
		}
		return string(lo.Must(json.Marshal(all)))
	}
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			return lo.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n")))
		}
	}
	for _, text := range []string{loadText(t, matrixFile), matrixtest.Text} {
		want := plans(text)
		require.Contains(t, want, `"status":"reported"`)
		for name, save := range map[string]func(string) string{
			"BOM":             func(s string) string { return "\ufeff" + s },
			"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
			"CR":              strings.NewReplacer("\n", "\r").Replace,
			"tabs":            strings.NewReplacer("  ", "\t").Replace,
			"no-break spaces": strings.NewReplacer("  ", "\u00a0 ").Replace,
			"UTF-16":          utf16(unicode.LittleEndian),
			"UTF-16BE":        utf16(unicode.BigEndian),
			"Windows-1252":    func(s string) string { return "# Gr\xf6\xdfe\n" + s[strings.IndexByte(s, '\n')+1:] },
			"other case": strings.NewReplacer(`"verified"`, `"Verified"`, `"reported"`, `"REPORTED"`, `["rdna3"]`, `["RDNA3"]`,
				`family "m4"`, `Family "M4"`, `"m3",`, `"M3",`, `"gfx1100"`, `"GFX1100"`, `== "apple"`, `== "Apple"`, "= true", "= True").Replace,
		} {
			require.NotEqual(t, text, save(text))
			assert.Equal(t, want, plans(save(text)), name)
		}
	}
}

func isBuilt(t *testing.T, backend string) bool {
	t.Helper()
	resolver, err := jacquard.NewResolver(jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	_, missing := resolver.Registry().Backend(backend)
	return missing == nil
}

func TestDiffFromTheLibrary(t *testing.T) {
	overlay := saveText(t, filepath.Join(t.TempDir(), "o.hcl"), `feature "fuse_qkv" {
  rule "no_experts" {
    devices = ["neon"]
    models  = ["moe"]
    enabled = false
  }
}`)
	before, err := jacquard.NewResolver(jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	after, err := jacquard.NewResolver(jacquard.WithEnvironment(nil), jacquard.WithOverlay(overlay))
	require.NoError(t, err)
	plan, err := jacquard.Resolve("", jacquard.WithEnvironment(nil))
	require.NoError(t, err)
	changes := resolve.Diff(before, after, *plan.Run)
	require.Len(t, changes, 1)
	assert.Equal(t, []string{"neon/cpu"}, changes[0].Devices)
	assert.Equal(t, []string{"deepseek4", "gemma4", "qwen3.6-tq4"}, changes[0].Profiles)
	assert.Equal(t, "on off", changes[0].Before.Admitted+" "+changes[0].After.Admitted)
}

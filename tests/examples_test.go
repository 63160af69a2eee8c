package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/qualify"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// outsider is a copy of an example, away from the checkout.
type outsider struct {
	t   *testing.T
	dir string
}

func copyExample(t *testing.T, name string) outsider {
	t.Helper()
	dir := filepath.Join(testenv.Root(t), "examples", name)
	path := decode[struct{ Module struct{ Path string } }](t, outsider{t, dir}.goTool("mod", "edit", "-json")).Module.Path
	require.False(t, under(path, module), "it could import our internal packages")
	return copyModule(t, dir, path)
}

// copyModule gives the copy our own requirements, which are all that Go is sure to have offline.
// .ci/run holds each example's go.mod to be tidy.
func copyModule(t *testing.T, dir, path string) outsider {
	t.Helper()
	root, o := testenv.Root(t), outsider{t, t.TempDir()}
	require.NoError(t, os.CopyFS(o.dir, os.DirFS(dir)))
	for _, file := range []string{"go.mod", "go.sum"} {
		require.NoError(t, os.WriteFile(filepath.Join(o.dir, file), lo.Must(os.ReadFile(filepath.Join(root, file))), 0o600))
	}
	o.goTool("mod", "edit", "-module", path, "-require", module+"@v0.0.0", "-replace", module+"="+root)
	return o
}

func (o outsider) run(env []string, program string, args ...string) []byte {
	o.t.Helper()
	cmd := exec.CommandContext(o.t.Context(), program, args...)
	cmd.Dir = o.dir
	cmd.Env = append(cmd.Environ(), env...)
	stdout, _ := execute(o.t, cmd)
	return stdout
}

func (o outsider) goTool(args ...string) []byte {
	o.t.Helper()
	return o.run([]string{"CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off", "GOFLAGS=-buildvcs=false -ldflags=-w"}, "go", args...)
}

func TestTheExamplePluginIsResolvedAndQualified(t *testing.T) {
	const name = "add_norm"
	o := copyExample(t, "plugin")
	assert.Contains(t, string(o.goTool("test", "-vet=off", "-v", ".")), "--- PASS: TestLogitsKeepTheirBits")
	o.goTool("build", "-o", "bin/", "./cmd/...")
	model, env := testmodel.GGUF(t, "llama", dtype.Q80), cleanHome(t)
	run := func(line string, more ...string) []byte {
		words := strings.Fields(line)
		for ; strings.Contains(words[0], "="); words = words[1:] {
			more = append(more, words[0])
		}
		return o.run(append(more, env...), filepath.Join(o.dir, "bin", words[0]), lo.Replace(words[1:], "MODEL", model, 1)...)
	}
	decision := func(line string) resolve.Decision {
		d, found := lo.Find(decode[resolve.Plan](t, run(line+" -m MODEL --json")).Decisions, func(d resolve.Decision) bool { return d.Feature == name })
		require.True(t, found, line)
		return d
	}
	for line, want := range map[string][2]any{
		"resolve":                       {false, resolve.ByDefault},
		"resolve --overlay overlay.hcl": {true, resolve.ByOverlay},
		"ADD_NORM_DISABLE=1 resolve --overlay overlay.hcl": {false, resolve.ByEnv},
	} {
		d := decision(line)
		assert.Equal(t, want, [2]any{*d.Enabled, d.DecidedBy}, line)
		assert.Equal(t, *d.Enabled, len(d.Nodes) > 0, line)
	}
	run("resolve lint --overlay overlay.hcl")

	// Beside the built-in features, and after the self-check.
	type score struct {
		Logits string           `json:"logits_sha256"`
		Calls  map[string]int64 `json:"kernel_calls"`
	}
	const scoring = "jacquard perplexity -m MODEL -f addnorm.go -c 64 --chunks 2 --json --overlay overlay.hcl"
	on, off := decode[score](t, run(scoring)), decode[score](t, run("ADD_NORM_DISABLE=1 "+scoring))
	assert.Equal(t, off.Logits, on.Logits)
	assert.Positive(t, on.Calls[name])
	assert.Zero(t, off.Calls[name])

	// With no budget nothing is timed, so the verdict cannot turn on the machine's load.
	results := decode[qualify.Report](t, run("jacquard qualify -m MODEL -d 128 --budget 0 --json --write "+name)).Results
	require.Len(t, results, 1)
	assert.True(t, results[0].Correct, results[0].Note)
	assert.Positive(t, min(results[0].On.DecodeCalls, results[0].On.PrefillCalls))
	assert.Zero(t, results[0].Off.DecodeCalls+results[0].Off.PrefillCalls)
	assert.Contains(t, string(run("resolve explain -m MODEL "+name)), "bit for bit", "the result is in the user's overlay")
}

func TestThePluginGuideQuotesTheExample(t *testing.T) {
	root := testenv.Root(t)
	guide := string(lo.Must(os.ReadFile(filepath.Join(root, "docs", "plugins.md"))))
	// A block's first line names its file, after the language.
	blocks := regexp.MustCompile("(?s)```(?:go|hcl) ?([^\n]*)\n(.*?)```").FindAllStringSubmatch(guide, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		source, err := os.ReadFile(filepath.Join(root, "examples", "plugin", block[1]))
		require.NoError(t, err, block[0])
		assert.Contains(t, string(source), block[2], "docs/plugins.md no longer matches %s", block[1])
	}
}

func TestTheAskExampleAnswersFromOurOwnDocs(t *testing.T) {
	testenv.Slow(t)
	o := copyModule(t, filepath.Join(testenv.Root(t), "examples", "ask"), "example.com/ask")
	answer, sources, _ := strings.Cut(string(o.goTool("run", ".", "-m", testenv.RealFolder(t),
		"-embedder", testenv.RealEncoder(t, "all-MiniLM-L6-v2"), "-reranker", testenv.RealEncoder(t, "ms-marco-MiniLM-L6-v2"),
		filepath.Join(testenv.Root(t), "docs"), "Which environment variable sets the server's API key?")), "Sources:")
	assert.Contains(t, answer, "JACQUARD_API_KEY")
	assert.Contains(t, sources, "serve.md: Who may call")
}

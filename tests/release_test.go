package tests

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
)

// These tests keep the promise of CONTRIBUTING.md. The README in this folder says where its files came from.
const release1 = "testdata/release1/"

func TestTheFirstReleasesPluginStillWorks(t *testing.T) {
	o := copyModule(t, release1+"examples/plugin", "example.com/addnorm")
	assert.Contains(t, string(o.goTool("test", "-vet=off", "-v", ".")), "--- PASS: TestLogitsKeepTheirBits")
	o.goTool("build", "-o", "bin/", "./cmd/...")
	why := o.run(cleanHome(t), filepath.Join(o.dir, "bin", "resolve"), "explain", "add_norm", "-m", "llama", "--device", "cpu", "--overlay", "overlay.hcl")
	assert.Contains(t, string(why), "cpu_dense")
}

func TestTheFirstReleasesProgramsStillRun(t *testing.T) {
	o := copyModule(t, release1, "example.com/release1")
	o.goTool("build", "-o", "bin/", "./examples/embed", "./docs")
	answer := o.run(cleanHome(t), filepath.Join(o.dir, "bin", "embed"), "model.gguf", "Why is the sky blue?")
	require.NotEmpty(t, strings.TrimSpace(string(answer)))

	// The README asks the same of a model from the hub, for which ours stands in, cached as that release did it.
	cache, model := t.TempDir(), lo.Must(os.ReadFile(release1+"model.gguf"))
	repo, commit := filepath.Join(cache, "models--HuggingFaceTB--SmolLM2-135M-Instruct"), strings.Repeat("1", 40)
	for name, content := range map[string][]byte{
		"refs/main": []byte(commit),
		fmt.Sprintf("blobs/%x", sha256.Sum256(model)): model,
		"snapshots/" + commit + "/model.gguf":         model,
	} {
		path := filepath.Join(repo, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	saveText(t, filepath.Join(o.dir, "mine.hcl"), "feature \"tq4_mmq\" {\n  rule \"off\" { enabled = false }\n}\n")
	printed := o.run(append(cleanHome(t), "HF_HUB_CACHE="+cache, "HF_HUB_OFFLINE=1"), filepath.Join(o.dir, "bin", "docs"))
	assert.Equal(t, "tq4_mmq true\ntrue true 0\n"+string(answer), string(printed)+"\n")
}

func TestTheFirstReleasesMatrixAndOverlayOpenWhole(t *testing.T) {
	t.Chdir(release1)
	var decisions, evidence []string
	for _, family := range []string{"avx2", "m3", "rdna3"} {
		plan, err := jacquard.Resolve("model.gguf", jacquard.WithEnvironment(nil), jacquard.WithDevice(family),
			jacquard.WithMatrix("matrix.hcl"), jacquard.WithOverlay("overlay.hcl"), jacquard.WithCacheTypes("", "q8_0"))
		require.NoError(t, err)
		for _, d := range plan.Decisions {
			if d.Rule != "" {
				decisions = append(decisions, fmt.Sprintln(family, d.Feature, d.Rule, d.Range, d.Status, *d.Admitted))
			}
			for _, rule := range lo.Must(plan.Explain(d.Feature)).Rules {
				for _, e := range rule.Evidence {
					evidence = append(evidence, e.Result)
				}
			}
		}
	}
	assert.ElementsMatch(t, lo.Compact(strings.SplitAfter(loadText(t, "decisions.txt"), "\n")), decisions)

	results := regexp.MustCompile(`result += "(.*)"`).FindAllStringSubmatch(loadText(t, "overlay.hcl"), -1)
	require.Len(t, results, 3)
	for _, result := range results {
		assert.Contains(t, evidence, result[1])
	}

	// An overlay outlives the matrix that it was written over.
	plan, err := jacquard.Resolve("model.gguf", jacquard.WithEnvironment(nil), jacquard.WithDevice("avx2"), jacquard.WithOverlay("overlay.hcl"))
	require.NoError(t, err)
	assert.Equal(t, "overlay.hcl:43", lo.Must(plan.Explain("tq4_mmq")).Decision.Range)
}

func TestTheFirstReleasesGGUFScoresAsItDid(t *testing.T) {
	const released = 681.9878
	got := perplexity(t, "-m", release1+"model.gguf", "-f", release1+"examples/plugin/addnorm.go", "-c", "64", "--chunks", "4",
		"--device", "cpu", "--disable", "all", "--no-overlay")
	// Instruction sets order their sums differently, which can move an 8-bit activation by a step.
	assert.InEpsilon(t, released, got, 0.005)
}

// cleanHome keeps a program from the overlay of whoever runs the tests.
func cleanHome(t *testing.T) []string {
	home := t.TempDir()
	return []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "AppData=" + home}
}

package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/core/resolve"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

func TestAdapterFlags(t *testing.T) {
	folder, model := filepath.Join(t.TempDir(), "adapter"), testmodel.GGUF(t, "llama", dtype.F16)
	require.NoError(t, os.CopyFS(folder, os.DirFS("../tests/testdata/adapters/llama")))
	file := filepath.Join(folder, "adapter.gguf")
	run := func(flags ...string) outcome {
		return jacquardWith(t, "", append([]string{"run", "-m", model, "--raw", "--temp", "0", "-n", "12", "loom"}, flags...)...)
	}
	reply := func(flags ...string) string {
		got := run(flags...)
		require.Equal(t, outcome{0, got.out, got.err}, got)
		return got.out
	}
	adapted := reply("--lora", folder)
	assert.NotEqual(t, reply(), adapted)
	assert.Equal(t, adapted, reply("--lora-scaled", file+":2,"+folder+":-1"))
	assert.Equal(t, adapted, reply("--lora", file, "-md", model), "a draft model takes none, and changes nothing")

	onHub(t, folder)
	assert.Equal(t, adapted, reply("--lora", "hf:o/r"))
	assert.Equal(t, adapted, reply("--lora-scaled", "hf:o/r/adapter.gguf:1"))

	for _, bad := range []string{file, file + ":NaN", ":1"} {
		assert.Contains(t, run("--lora-scaled", bad).err, "must have the form ADAPTER:SCALE")
	}
	assert.Contains(t, jacquardWith(t, "", "qualify", "-m", model, "--lora", file, "fuse_qkv").err, "leave out --lora")
	assertRefused(t, jacquardWith(t, "", "quantize", model, file, "q8_0", "--lora", file))
	assertRefused(t, jacquardWith(t, "", "perplexity", "-m", model, "-f", "cli.go", "--lora-scaled", file+":1", "--logits", file))

	onHub(t, filepath.Dir(model))
	assertOneLine(t, run("--lora", "hf:o/r"), "it is a model, and no adapter")
}

// The trial's process refuses a model whose tensors are not those that its parent saw.
func TestATrialHasTheAdapter(t *testing.T) {
	m, flags := newMachine(t, ""), []string{"--lora", "../tests/testdata/adapters/llama"}
	m.succeed("jacquard", slices.Concat(briefRun, flags)...)
	out, _ := m.succeed("resolve", append(flags, "--json")...)
	var plan resolve.Plan
	require.NoError(t, json.Unmarshal([]byte(out), &plan))
	assert.Positive(t, plan.Trials[0].Speedup, plan.Trials[0].Reason)
	assert.Equal(t, resolve.TrialDue, m.plan().Trials[0].Outcome, "the model alone has a verdict of its own")
}

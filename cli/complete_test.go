package cli_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/cli"
	"github.com/jacquard/jacquard/internal/testkit/planted"
)

// typed runs a command line whose words have single blanks between them, with a plugin.
func typed(t *testing.T, line string, before ...string) outcome {
	var out, err bytes.Buffer
	words := strings.Split(line, " ")
	command := map[string]cli.Command{"jacquard": cli.Jacquard, "resolve": cli.Resolve}[words[0]]
	status := command(t.Context(), append(before, words[1:]...), cli.IO{Out: &out, Err: &err}, planted.New(planted.Slow))
	return outcome{status, out.String(), err.String()}
}

func TestCompletionKnowsTheValuesOfFlagsAndArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "AppData", "HF_HUB_CACHE"} {
		t.Setenv(variable, t.TempDir())
	}
	require.NoError(t, os.Mkdir(filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--owner--a-model"), 0o755))
	require.NoError(t, os.Mkdir("gemma-folder", 0o755))
	for name, text := range map[string]string{
		"gemma.GGUF": "", "gemma.txt": "", "damaged.hcl": "family {",
		"mine.hcl": "format = 1\nfamily \"rdna9\" {\nvendor = \"amd\"\narch = [\"gfx1900\"]\n}\n",
	} {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	const words, files = cobra.ShellCompDirectiveNoFileComp, cobra.ShellCompDirectiveFilterFileExt
	for _, c := range []struct {
		line, want string
		how        cobra.ShellCompDirective
	}{
		{"jacquard qua", "qualify quantize", words},
		{"jacquard run --cache-type-v t", "turbo2 turbo3 turbo4", words},
		{"jacquard kl --base-cache-type-k q", "q8_0 q4_0", words},
		{"jacquard bench --quant tq", "tq4_1s tq3_1s", words},
		{"jacquard bench --prefill=e", "exact", words},
		{"jacquard run --device c", "cpu cuda", words},
		{"jacquard run --device rdna", "", words},
		{"jacquard run --enable a", "all", words},
		{"jacquard run --disable fuse_qkv,plant", "fuse_qkv,planted_slow", words},
		{"jacquard qualify --sweep plant", "planted_slow.percent=", words | cobra.ShellCompDirectiveNoSpace},
		{"jacquard qualify fuse_qkv sparse", "sparse_v sparse_v_tau", words},
		{"jacquard run -t ", "", words},
		{"jacquard run -f ", "", cobra.ShellCompDirectiveDefault},
		{"jacquard run -m gem", "gguf", files},
		{"jacquard run -m hf:", "hf:owner/a-model", words},
		{"jacquard qualify -m gem", "gemma4 gemma-folder/ gemma.GGUF", words},
		{"jacquard quantize in out q", "q8_0 q6_k q5_k_m q5_k_s q4_k_m q4_k_s q4_0", words},
		{"jacquard quantize in out q8_0 ", "", words},
		{"resolve -m deep", "deepseek4", words},
		{"resolve -m models/", "gguf", files},
		{"resolve --overlay ", "hcl", files},
		{"resolve --overlay mine.hcl --device rdna9", "rdna9", words},
		{"resolve --overlay damaged.hcl --device ", "", words},
		{"resolve admit tq4_mmq --device rdna2", "rdna2", words},
		{"resolve explain v", "vulkan", words},
		{"resolve grid --format m", "markdown", words},
		{"resolve grid -o ", "", cobra.ShellCompDirectiveDefault},
		{"resolve completion z", "zsh", words},
	} {
		got := typed(t, c.line, cobra.ShellCompNoDescRequestCmd)
		assert.Equal(t, strings.Fields(fmt.Sprintf("%s :%d", c.want, c.how)), strings.Fields(got.out), c.line)
	}
}

func TestBothCommandsHaveAVersionAndCompletionScripts(t *testing.T) {
	for _, name := range []string{"jacquard", "resolve"} {
		system := runtime.GOOS + "/" + runtime.GOARCH
		assert.Equal(t, outcome{0, fmt.Sprintf("%s (devel), %s, %s\n", name, runtime.Version(), system), ""}, typed(t, name+" --version"))
		assert.JSONEq(t, fmt.Sprintf(`{"version": "(devel)", "go": %q, "system": %q}`, runtime.Version(), system), typed(t, name+" --version --json").out)
		for _, shell := range []string{"bash", "zsh", "fish", "PowerShell"} {
			assert.Contains(t, typed(t, name+" completion "+shell).out, "# "+strings.ToLower(shell)+" completion")
		}
		for _, wrong := range []string{" completion", " completion csh", " help nothing"} {
			assert.Equal(t, 2, typed(t, name+wrong).status, wrong)
		}
	}
}

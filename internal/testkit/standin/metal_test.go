package standin

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// clangSays checks Metal texts with the nearest thing to Apple's compiler, which is also a clang.
func clangSays(t *testing.T, sources map[string]string) string {
	t.Helper()
	args := []string{
		"-fsyntax-only", "-x", "clcpp", "-cl-std=clc++2021", "-cl-no-stdinc", "--target=spir64", "-Xclang", "-cl-ext=-all,+cl_khr_fp16,+__opencl_c_generic_address_space",
		"-Itestdata/clang", "-Wno-everything", "-Werror=pre-c++17-compat", "-Werror=return-type",
	}
	folder := t.TempDir()
	for name, source := range sources {
		args = append(args, filepath.Join(folder, name))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(source), 0o644))
	}
	report, err := exec.CommandContext(t.Context(), testenv.LLVMTool(t, "clang"), args...).CombinedOutput()
	assert.Equal(t, err != nil, len(report) > 0, err)
	return string(report)
}

func TestClangAcceptsEveryMetalText(t *testing.T) {
	sources := map[string]string{}
	for _, p := range programs(t, nil) {
		if slices.Contains(p.Targets, shader.Metal) {
			sources[p.Name] = p.Source(shader.Metal)
		}
	}
	assert.Empty(t, clangSays(t, sources))

	for _, mistake := range [][3]string{
		{"threadgroup uint* passed;", "device uint* passed;", "from incompatible type"},
		{"device uint* word,", "threadgroup uint* word,", "no matching function for call to 'add_to'"},
		{"uint4 w = words[own];", "uint4 w = words[own]; uint half;", "cannot combine with previous"},
		{"inline float from_half", "uint calls;\ninline float from_half", "must reside in constant address space"},
	} {
		assert.Contains(t, clangSays(t, map[string]string{"probe": strings.Replace(sources["probe"], mistake[0], mistake[1], 1)}), mistake[2])
	}
}

package standin

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// The other planted bugs need a driver, and are in backends/internal/drivertest.
func TestVendorsHeadersCatchAWrongSignature(t *testing.T) {
	for _, c := range []struct{ file, headers, function string }{
		{"cuda.cc", filepath.Join(testenv.CUDA(t), "targets", "x86_64-linux", "include"), "cuMemAlloc(CUdeviceptr* address, "},
		{"hip.cc", filepath.Join(testenv.HIP(t), "include"), "hipMalloc(void** address, "},
	} {
		source, err := fs.ReadFile(ours("driver"), c.file)
		require.NoError(t, err)
		compile := exec.CommandContext(t.Context(), testenv.CXX(t), "-std=c++20", "-fsyntax-only", "-Wfatal-errors",
			"-Icxx/kernel", "-Icxx/runtime", "-Icxx/driver", "-isystem", c.headers, "-x", "c++", "-")
		compile.Stdin = strings.NewReader(strings.Replace(string(source), c.function+"size_t", c.function+"unsigned", 1))
		report, err := compile.CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(report), "conflicting declaration of C function")
	}
}

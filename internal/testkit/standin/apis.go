package standin

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// CUDA returns the path of a stand-in for libcuda: by default, that of CUDA 12.4 with a device of capability 8.9.
func CUDA(t testing.TB, options Options) string {
	t.Helper()
	if options.Archs == nil {
		options.Archs = []string{"8.9"}
	}
	options.Version = cmp.Or(options.Version, 12040)
	return Build(t, API{
		Library: "libcuda.so.1", Files: ours("driver"), Driver: "cuda.cc",
		Flags:  []string{"-isystem", filepath.Join(testenv.CUDA(t), "targets", "x86_64-linux", "include")},
		Kernel: computeKernel("cuda_builtins.h", shader.PTX, options.Layout), Wave: 32,
	}, options)
}

var matrixBuiltin = regexp.MustCompile(`__builtin_amdgcn_(mfma|wmma)|mma_m16n8k16`)

// HIP returns the path of a stand-in for libamdhip64: by default, that of HIP 6.3 with a gfx1100
// for a wave of 32, and a gfx90a for one of 64.
func HIP(t testing.TB, wave int, options Options) string {
	t.Helper()
	if options.Archs == nil {
		options.Archs = []string{map[int]string{32: "gfx1100", 64: "gfx90a:sramecc+:xnack-"}[wave]}
	}
	options.Version = cmp.Or(options.Version, 60342134)
	text := computeKernel("hip_builtins.h", "gfx90a", options.Layout) // every chip has the same text
	kernel := func(p *shader.Program) string {
		// Only a kernel that these could change is built apart for them.
		source := text(p)
		if slices.Contains(options.Archs, "gfx942") && strings.Contains(source, "__gfx942__") {
			source = "#define __gfx942__ 1\n" + source
		}
		if p.Unit && slices.ContainsFunc(options.Archs, func(arch string) bool { return strings.HasPrefix(arch, "gfx12") }) {
			source = "#define __GFX12__ 1\n" + source
		}
		return source
	}
	return Build(t, API{
		Library: "libamdhip64.so.6", Files: ours("driver"), Driver: "hip.cc",
		Flags:  []string{"-isystem", filepath.Join(testenv.HIP(t), "include")},
		Kernel: kernel, Wave: wave,
	}, options)
}

func computeKernel(builtins string, target shader.Target, layout Layout) func(*shader.Program) string {
	return func(p *shader.Program) string {
		source := fmt.Sprintf("#include %q\n%sSTANDIN_EXPORT(Arguments_%s, %[3]s)\n", builtins, p.Source(target), p.Name)
		if layout != AsDocumented && matrixBuiltin.MatchString(source) {
			return fmt.Sprintf("#define STANDIN_LAYOUT %s\n%s", layout, source)
		}
		return source
	}
}

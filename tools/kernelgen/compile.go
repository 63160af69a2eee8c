package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/jacquard/jacquard/internal/shader"
)

// compilers says where they are.
type compilers struct{ vulkan, cuda, clang string }

func (c compilers) glslc() string { return filepath.Join(c.vulkan, "bin", "glslc") }
func (c compilers) nvrtc() string { return filepath.Join(c.cuda, "lib", "libnvrtc.so.12") }

// flagsFor gives a compiler's flags. None may fuse a product and a sum unasked, or a
// fused kernel and the plain ones would round differently.
func flagsFor(p *shader.Program, target shader.Target) []string {
	switch target {
	case shader.PTX:
		return []string{fmt.Sprint("--gpu-architecture=compute_", p.Capability), "--fmad=false", "-default-device", "-w"}
	case shader.SPIRV:
		return []string{"-fshader-stage=compute", "--target-env=vulkan1.2", "-O", "-Werror"}
	}
	format := "-mcode-object-version=5"
	if target.Generic() {
		format = "-mcode-object-version=6"
	}
	// Only loops marked UNROLL are unrolled. The conditions of the others, once hoisted, overflow the scalar registers.
	// Nothing may be stripped: ROCm's loader finds kernels in .symtab.
	return []string{
		"-x", "hip", "-std=c++17", "--offload-arch=" + string(target), "--cuda-device-only", "--no-gpu-bundle-output",
		"-nogpuinc", "-nogpulib", "-O3", "-fno-unroll-loops", "-ffp-contract=off", format, "-fuse-cuid=none",
	}
}

// edits names what is done to a compiler's output. It is hashed with the flags, so reword it when that changes.
var edits = map[shader.Target]string{shader.PTX: ptxDeclared, shader.SPIRV: "NoContraction on all arithmetic"}

// version returns the release of a target's compiler, or "" if it is not installed.
func (c compilers) version(target shader.Target) string {
	program := c.clang
	switch target {
	case shader.PTX:
		return nvrtcVersion(c.nvrtc())
	case shader.SPIRV:
		program = c.glslc()
	}
	text, _ := exec.CommandContext(context.Background(), program, "--version").Output() // compiling reports the error
	return release.FindString(string(text))
}

var release = regexp.MustCompile(`\d+(\.\d+)+`)

const ptxDeclared = ".version 7.4"

// NVRTC declares its own version of PTX whatever the code uses, and any older driver then refuses it. We declare
// that of CUDA 11.4. ptxas holds code to its declared version, and the tests give it every kernel.
var (
	ptxVersion = regexp.MustCompile(`(?m)^\.version .*$`)
	// This hint, that part of a load goes unused, is newer than that.
	usedBytesHint = regexp.MustCompile(`(?m)^\s*\.pragma "used_bytes_mask \d+";\n`)
)

func (c compilers) compile(p *shader.Program, target shader.Target) ([]byte, error) {
	source, flags := p.Source(target), flagsFor(p, target)
	switch target {
	case shader.PTX:
		ptx, err := nvrtc(c.nvrtc(), source, flags...)
		return ptxVersion.ReplaceAll(usedBytesHint.ReplaceAll(ptx, nil), []byte(ptxDeclared)), err
	case shader.SPIRV:
		code, err := execute(source, c.glslc(), flags...)
		if err != nil {
			return nil, err
		}
		code = forbidContraction(code)
		validate := exec.CommandContext(context.Background(), filepath.Join(c.vulkan, "bin", "spirv-val"), "--target-env", "vulkan1.2", "-")
		validate.Stdin = strings.NewReader(string(code))
		if report, err := validate.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("spirv-val: %w\n%s", err, report)
		}
		return code, nil
	default:
		return execute(source, c.clang, flags...)
	}
}

// execute runs a compiler on a file of a fixed name, so that its result does not depend on where.
func execute(source, compiler string, flags ...string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "kernelgen")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(filepath.Join(dir, "source"), []byte(source), 0o644); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.Background(), compiler, append(flags, "source", "-o", "image")...)
	cmd.Dir = dir
	if report, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(compiler), err, withSourceLines(string(report), source))
	}
	return os.ReadFile(filepath.Join(dir, "image"))
}

// withSourceLines quotes the line of each message, since its number is one of the translated text.
func withSourceLines(report, source string) string {
	var b strings.Builder
	lines := strings.Split(source, "\n")
	for message := range strings.Lines(report) {
		b.WriteString(message)
		var number int
		if _, err := fmt.Sscanf(message, "source:%d: ", &number); err == nil && number >= 1 && number <= len(lines) {
			b.WriteString("    " + lines[number-1] + "\n")
		}
	}
	return b.String()
}

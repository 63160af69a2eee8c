package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
)

// hostInstructions lists this CPU's vector instructions that llama.cpp has
// kernels for, under its names.
func hostInstructions() []string {
	var names []string
	for name, has := range map[string]bool{
		"AVX":         cpu.X86.HasAVX,
		"AVX2":        cpu.X86.HasAVX2,
		"FMA":         cpu.X86.HasFMA,
		"AVX_VNNI":    cpu.X86.HasAVXVNNI && !cpu.X86.HasAVX512VNNI, // the wider form stands in for it
		"AVX512":      cpu.X86.HasAVX512F,
		"AVX512_VNNI": cpu.X86.HasAVX512VNNI,
		"NEON":        cpu.ARM64.HasASIMD,
		"DOTPROD":     cpu.ARM64.HasASIMDDP,
		"MATMUL_INT8": cpu.ARM64.HasI8MM,
	} {
		if has {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// checkNative refuses a llama.cpp that was built without some of the given
// instructions. Beating such a build would mean nothing.
func checkNative(ctx context.Context, llamaBench string, instructions []string) error {
	built, err := builtInstructions(ctx, llamaBench)
	if err != nil {
		return err
	}
	lacks := slices.DeleteFunc(slices.Clone(instructions), func(name string) bool { return slices.Contains(built, name) })
	if len(lacks) > 0 {
		return fmt.Errorf("%s was built without %s, which this CPU has, so it is no fair peer; use a build made here with GGML_NATIVE=ON",
			llamaBench, strings.Join(lacks, ", "))
	}
	return nil
}

var (
	systemInfo = regexp.MustCompile(`system_info:.*?\|(.*)`)
	enabled    = regexp.MustCompile(`(\w+) = 1\b`)
)

// beside finds another program of the same build.
func beside(llamaBench, name string) (string, error) {
	path, err := exec.LookPath(llamaBench)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err == nil {
		path, err = exec.LookPath(filepath.Dir(path) + string(filepath.Separator) + name)
	}
	if err != nil {
		return "", fmt.Errorf("the same build's %s must be beside it: %w", name, err)
	}
	return path, nil
}

// builtInstructions asks the llama-perplexity of the same build, because
// llama-bench does not say. It tells once it has loaded a model, so it gets a tiny one.
func builtInstructions(ctx context.Context, llamaBench string) ([]string, error) {
	if _, err := exec.LookPath(llamaBench); err != nil {
		return nil, fmt.Errorf("cannot find the peer: %w", err)
	}
	sibling, err := beside(llamaBench, "llama-perplexity")
	if err != nil {
		return nil, fmt.Errorf("llama-bench does not say which instructions it uses, so %w", err)
	}

	dir, err := os.MkdirTemp("", "peerbench")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	model := filepath.Join(dir, "probe.gguf")
	file, err := testmodel.File("llama", dtype.Q80)
	if err == nil {
		err = testmodel.Write(ctx, model, file)
	}
	if err != nil {
		return nil, err
	}

	probe := exec.CommandContext(ctx, sibling, "-v", "-m", model, "-t", "1", "-c", "16", "--chunks", "1", "-p", strings.Repeat("0123456789", 4))
	output, err := probe.CombinedOutput()
	line := systemInfo.FindSubmatch(output)
	if line == nil {
		if err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", sibling, err, lastLines(string(output)))
		}
		return nil, fmt.Errorf("%s printed no system_info line, so its instructions are unknown", sibling)
	}
	var built []string
	for _, match := range enabled.FindAllSubmatch(line[1], -1) {
		built = append(built, string(match[1]))
	}
	return built, nil
}

package tests

import (
	"bytes"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// qemu stops a program at an instruction that the emulated processor lacks.
func TestOtherProcessorsGenerateTheSameText(t *testing.T) {
	testenv.Slow(t)
	for arch, processors := range map[string][]string{
		"amd64": {
			"Opteron_G1",  // SSE2 alone
			"Nehalem",     // no AVX
			"SandyBridge", // AVX, but no AVX2, FMA or F16C
			"Haswell",
			"Haswell,-fma", // as hypervisors can present it
			"Haswell,-f16c",
			"Haswell,-bmi2",
		},
		"arm64": {"cortex-a53", "neoverse-n1"}, // without and with the dot product
	} {
		t.Run(arch, func(t *testing.T) {
			qemu := testenv.Qemu(t, arch)
			program := build(t, arch, static)
			for _, typ := range []dtype.Type{dtype.F16, dtype.Q40, dtype.TQ41S} {
				model := testmodel.GGUF(t, "llama", typ)
				generate := []string{"run", "-m", model, "--temp", "0", "-n", "6", "Why is the sky blue?"}
				score := []string{"perplexity", "--json", "-m", model, "-f", prose, "-c", "64", "--chunks", "2"}
				type result struct{ Perplexity float64 }
				wantText, wantScore := command(t, generate...), decode[result](t, command(t, score...))
				require.NotEmpty(t, bytes.TrimSpace(wantText))
				for _, processor := range processors {
					emulate := func(args []string) []byte {
						stdout, _ := execute(t, exec.CommandContext(t.Context(), qemu, append([]string{"-cpu", processor, program}, args...)...))
						return stdout
					}
					assert.Equal(t, string(wantText), string(emulate(generate)), "%s on %s", typ, processor)
					// Kernels order their sums differently, which can move an 8-bit activation by a step.
					assert.InEpsilon(t, wantScore.Perplexity, decode[result](t, emulate(score)).Perplexity, 0.005, "%s on %s", typ, processor)
				}
			}
		})
	}
}

func TestPeerbenchComparesTwoSetsOfFlags(t *testing.T) {
	stdout, _ := execute(t, exec.CommandContext(t.Context(), "go", "run", "-buildvcs=false", "../tools/peerbench",
		"--jacquard", build(t, runtime.GOARCH), "--peer-flags", "--disable tq4_mmq", "--json",
		"-m", testmodel.GGUF(t, "llama", dtype.TQ41S), "-p", "16", "-n", "2", "-d", "4", "-t", "1", "-r", "1", "--rounds", "1",
	))

	type side struct {
		Flags   string
		Samples []float64
	}
	type result struct {
		Prompt     int `json:"n_prompt"`
		Gen        int `json:"n_gen"`
		Ours, Peer side
		Ratio      struct{ Median float64 }
	}
	var results []result
	for line := range bytes.Lines(stdout) {
		results = append(results, decode[result](t, line))
	}
	require.Len(t, results, 2)
	assert.Equal(t, 16, results[0].Prompt)
	assert.Equal(t, 2, results[1].Gen)
	for _, r := range results {
		assert.Equal(t, "--disable tq4_mmq", r.Peer.Flags)
		require.Len(t, r.Ours.Samples, 2)
		assert.InEpsilon(t, (r.Ours.Samples[0]/r.Peer.Samples[0]+r.Ours.Samples[1]/r.Peer.Samples[1])/2, r.Ratio.Median, 1e-9)
	}
}

// The drivers make a program need a C library, which an emulator for another processor lacks.

//go:build !nogpu

package tq4mmq_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/amd"
	"github.com/jacquard/jacquard/backends/apple"
	"github.com/jacquard/jacquard/backends/nvidia"
	"github.com/jacquard/jacquard/core/resolve"
)

func decide(t *testing.T, device string, options ...jacquard.Option) resolve.Decision {
	t.Helper()
	plan, err := jacquard.Resolve("", append(options, jacquard.WithDevice(device),
		jacquard.WithEnvironment(map[string]string{}), jacquard.WithPlugins(amd.New(""), apple.New(""), nvidia.New("")))...)
	require.NoError(t, err)
	e, err := plan.Explain("tq4_mmq")
	require.NoError(t, err)
	return e.Decision
}

func TestNoRuleChoosesAMatrixUnitThatHasNeverRun(t *testing.T) {
	for _, device := range []string{"cdna2", "rdna2", "rdna3"} {
		d := decide(t, device)
		assert.Equal(t, new(true), d.Enabled, device)
		assert.Equal(t, "portable", d.Params["variant"], device)
	}
}

func TestAVariantOrShapeWithNoKernelIsRefusedWhenResolving(t *testing.T) {
	for _, c := range []struct {
		device, variant string
		rows            int
		refusal         string
	}{
		{"cdna2", "mfma", 256, ""},
		{"cdna3", "mfma", 64, ""},
		{"rdna3", "wmma", 128, ""},
		{"rdna3_5", "wmma", 256, ""},
		{"rdna4", "portable", 64, ""},
		{"ampere", "portable", 128, ""},
		{"m3", "portable", 64, ""},
		{"avx2", "portable", 256, ""},
		{"rdna2", "portable", 256, "tile_rows=256 has no kernel here: mmq_portable is built as TQ4_1S_64 and TQ4_1S_128"},
		{"rdna2", "wmma", 128, "mmq_wmma is built for gfx1100 and gfx1151 and gfx11-generic, not for hip on gfx1030"},
		{"rdna4", "wmma", 128, "not for hip on gfx1201"},
		{"rdna3", "mfma", 128, "mmq_mfma is built for gfx90a and gfx942, not for hip on gfx1100"},
		{"cdna2", "wmma", 128, "not for hip on gfx90a"},
		{"ampere", "mfma", 128, "not for cuda"},
		{"rdna4", "halves", 128, ""},
		{"ampere", "halves", 128, ""},
		{"m3", "halves", 128, ""},
		{"rdna2", "halves", 128, "hip on gfx1030 has no matrix unit"},
		{"turing", "halves", 128, "needs compute capability 8.0"},
		{`{"api": "metal", "no_matrix_unit": true}`, "halves", 128, "has no matrix unit"},
		{"avx2", "halves", 128, "has no matrix unit"},
		{"avx2", "wmma", 128, "not for cpu"},
	} {
		d := decide(t, c.device, jacquard.WithEnable("tq4_mmq"), jacquard.WithParam("tq4_mmq", "variant", c.variant), jacquard.WithParam("tq4_mmq", "tile_rows", c.rows))
		if assert.Equal(t, new(c.refusal == ""), d.Enabled, "%v: %s", c, d.Reason); c.refusal != "" {
			assert.Equal(t, resolve.ByRequirement, d.DecidedBy, c)
			assert.Contains(t, d.Reason, c.refusal)
		}
	}
}

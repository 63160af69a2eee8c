package tests

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard/core/dtype"
	"github.com/jacquard/jacquard/internal/check/testmodel"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

// The feature is idle on this model, so that the slow emulator runs no token.
func TestQualifyKnowsAnEmulator(t *testing.T) {
	type report struct {
		Device  struct{ Emulated bool }
		Untimed string
	}
	for arch, processor := range map[string]string{"amd64": "Haswell", "arm64": "neoverse-n1"} {
		t.Run(arch, func(t *testing.T) {
			qemu := testenv.Qemu(t, arch)
			stdout, _ := execute(t, exec.CommandContext(t.Context(), qemu, "-cpu", processor, build(t, arch, static),
				"qualify", "--json", "--no-overlay", "-m", testmodel.GGUF(t, "llama", dtype.Q80), "tq4_mmq"))
			got := decode[report](t, stdout)
			assert.True(t, got.Device.Emulated)
			assert.Contains(t, got.Untimed, "emulated")
		})
	}
}

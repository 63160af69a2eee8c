package vulkan

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/internal/drivertest"
	"github.com/jacquard/jacquard/internal/testkit/testenv"
)

func lavapipe(t *testing.T) loader {
	t.Helper()
	return loader(testenv.Vulkan(t))
}

func TestDriver(t *testing.T) { drivertest.Run(t, lavapipe(t)) }

// Lavapipe reads its width once, so each has a process of its own.
func TestSubgroupWidths(t *testing.T) {
	const variable = "LP_NATIVE_VECTOR_WIDTH"
	l := lavapipe(t)
	if bits := os.Getenv(variable); bits != "" {
		require.Equal(t, bits, strconv.Itoa(32*int(drivertest.Open(t, l).(*device).adapter.more.subgroupSize)))
		drivertest.Run(t, l)
		return
	}
	for _, width := range []int{4, 8, 16} {
		t.Setenv(variable, strconv.Itoa(32*width))
		output, err := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$").CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Contains(t, string(output), "--- PASS")
	}
}

func TestThousandsOfDispatches(t *testing.T) {
	device := drivertest.Open(t, lavapipe(t))
	probe := drivertest.NewProbe(t, device)
	commands := slices.Repeat(probe.Commands[:2], 2000)
	recording, err := device.Record(append(commands, probe.Commands[2:]...))
	require.NoError(t, err)
	defer recording.Free()
	probe.Check(t, recording, 0)
}

func TestRunDoesNotAllocate(t *testing.T) {
	device := drivertest.Open(t, lavapipe(t))
	recording, err := device.Record(drivertest.NewProbe(t, device).Commands)
	require.NoError(t, err)
	defer recording.Free()
	assert.Zero(t, testing.AllocsPerRun(10, func() { err = recording.Run() }))
	assert.NoError(t, err)
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	_, err := loader(absent).Probe()
	assert.ErrorContains(t, err, "cannot load "+absent)

	l := lavapipe(t)
	_, err = loader("libc.so.6").Probe()
	assert.ErrorContains(t, err, "libc.so.6 lacks vkGetInstanceProcAddr")
	_, err = l.Open(1)
	assert.EqualError(t, err, "there is no device vulkan:1: the last is vulkan:0")
	t.Setenv("VK_DRIVER_FILES", absent)
	_, err = l.Probe()
	assert.ErrorContains(t, err, "found no driver")
}

func TestProbe(t *testing.T) {
	devices, err := lavapipe(t).Probe()
	require.NoError(t, err)
	require.Len(t, devices, 1)
	d := devices[0]
	assert.Equal(t, "vulkan", d.API)
	assert.Contains(t, d.Name, "llvmpipe")
	assert.Contains(t, d.Driver, "Mesa")
	assert.EqualValues(t, 0x10005, d.VendorID)
	assert.Regexp(t, `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, d.UUID)
	assert.True(t, d.Emulated)
	assert.Positive(t, d.Memory)
}

// complaints keeps what would have failed a test.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

// This shows that the layer is loaded, follows what kernels touch, and is heard.
func TestAMissingBarrierFailsTheTest(t *testing.T) {
	heard := &complaints{}
	t.Run("planted", func(t *testing.T) {
		heard.TB = t
		l := loader(testenv.Vulkan(heard))
		device := drivertest.Open(t, l)
		commands := drivertest.NewProbe(t, device).Commands
		commands[2].Beside = true // it copies what the kernel before it writes
		recording, err := device.Record(commands)
		require.NoError(t, err)
		recording.Free()
		_, err = l.Probe() // a later instance must not wipe the message
		require.NoError(t, err)
	})
	if heard.Skipped() {
		t.Skip("needs lavapipe")
	}
	assert.Contains(t, heard.text, "SYNC-HAZARD-READ-AFTER-WRITE")
}

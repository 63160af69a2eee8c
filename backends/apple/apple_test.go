//go:build linux

package apple

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/drivertest"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

func TestDriver(t *testing.T) {
	for _, wave := range []int{32, 64} {
		for _, macOS := range []int{12, 26} {
			t.Run(fmt.Sprintf("wave %d, macOS %d", wave, macOS), func(t *testing.T) {
				drivertest.Run(t, metal(standin.Metal(t, wave, standin.Options{Version: macOS})))
			})
		}
	}
}

func probe(t *testing.T, macOS int, archs ...string) ([]capabilities.Device, error) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return metal(standin.Metal(t, 32, standin.Options{Version: macOS, Archs: append([]string{}, archs...)})).Probe()
}

func TestProbe(t *testing.T) {
	devices, err := probe(t, 26, "applegpu_g16s", "intelgpu_ivb_gt2r6", "applegpu_g17g")
	require.NoError(t, err)
	const software = "macOS Version 26.0 (stand-in)"
	assert.Equal(t, []capabilities.Device{
		{API: "metal", Name: "Apple M5", Arch: "applegpu_g17g", HasTensor: true, Driver: software, Emulated: true, Memory: 4 << 30},
		{API: "metal", Name: "Apple M4 Pro", Arch: "applegpu_g16s", Driver: software, Emulated: true, Memory: 4 << 30, Index: 1},
	}, devices)

	devices, err = probe(t, 13, "applegpu_g13g")
	require.NoError(t, err)
	assert.Equal(t, "Apple M1", devices[0].Name)
	assert.Empty(t, devices[0].Arch)
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	_, err := probe(t, 15)
	assert.ErrorContains(t, err, "no Metal device")
	_, err = probe(t, 12, "intelgpu_ivb_gt2r6")
	assert.ErrorContains(t, err, "which Intel HD Graphics 4000 cannot do")
	_, err = metal("").Probe()
	assert.EqualError(t, err, "only macOS has Metal")
	_, err = metal("libc.so.6").Probe()
	assert.ErrorContains(t, err, "libc.so.6 lacks objc_autoreleasePoolPop")

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, err = metal(standin.Metal(t, 32, standin.Options{})).Open(1)
	assert.EqualError(t, err, "there is no device metal:1: the last is metal:0")
}

// bench is a stand-in's device with the probe kernel recorded.
type bench struct {
	*device
	*drivertest.Probe
	library   string
	recording driver.Recording
}

func newBench(t *testing.T, options standin.Options) *bench {
	t.Helper()
	b := &bench{library: standin.Metal(t, 32, options)}
	b.device = drivertest.Open(t, metal(b.library)).(*device)
	b.Probe = drivertest.NewProbe(t, b.device)
	b.recording = b.record(t, b.Commands...)
	return b
}

func (b *bench) record(t *testing.T, commands ...driver.Command) driver.Recording {
	t.Helper()
	recording, err := b.Record(commands)
	require.NoError(t, err)
	t.Cleanup(recording.Free)
	return recording
}

func TestRunDoesNotAllocate(t *testing.T) {
	b := newBench(t, standin.Options{})
	var err error
	assert.Zero(t, testing.AllocsPerRun(10, func() { err = b.recording.Run() }))
	assert.NoError(t, err)
}

func TestARecordingKeepsWhatItNeeds(t *testing.T) {
	b := newBench(t, standin.Options{})
	for _, c := range b.Commands {
		clear(c.Params)
		clear(c.Buffers)
	}
	runtime.GC()
	b.Check(t, b.recording, 0)
}

// The stand-in runs what Metal may overlap in reverse, so each pair of commands here shows whether it was ordered.
func TestCommandsAreOrderedUnlessBeside(t *testing.T) {
	b := newBench(t, standin.Options{})
	upload, dispatch, downloads := b.Commands[0], b.Commands[1], b.Commands[2:]
	// Either of these would spoil the results if it ran after the command that follows it.
	spoil := driver.Copy(dispatch.Buffers[1].Slice(0, 256), dispatch.Buffers[0].Slice(0, 256))
	early := dispatch
	early.Params, early.Buffers = []uint32{dispatch.Params[0], dispatch.Params[1], 0}, slices.Clone(dispatch.Buffers)
	memory, err := b.Allocate(4)
	require.NoError(t, err)
	defer memory.Free()
	early.Buffers[2] = driver.Buffer{Memory: memory, Bytes: 4}
	b.Check(t, b.record(t, append([]driver.Command{spoil, upload, early, dispatch}, downloads...)...), 0)
}

func TestEveryFailureIsReportedAndLeavesNothing(t *testing.T) {
	b := newBench(t, standin.Options{})
	for nth, says := range []string{"no command buffer", "no encoder", "no encoder", "no encoder"} {
		standin.Inject(t, b.library, standin.Error, nth+1)
		assert.ErrorContains(t, b.recording.Run(), says)
	}
	program := probeProgram(t)
	for nth, says := range []string{"probe: program_source:1:1: error", "probe: Compiler encountered"} {
		standin.Inject(t, b.library, standin.Error, nth+1)
		_, err := b.Load(program.Interface, []byte(program.Source(shader.Metal)))
		assert.ErrorContains(t, err, says)
	}
	_, err := b.Load(shader.Interface{Name: "absent"}, nil)
	assert.ErrorContains(t, err, "absent: its source has no such function")
	_, err = b.Load(shader.Interface{Name: "probe", Threads: 1024}, []byte(program.Source(shader.Metal)))
	assert.ErrorContains(t, err, "it has 1024 threads, but the device allows it 512")
	standin.Inject(t, b.library, standin.Error, 1)
	_, err = metal(b.library).Open(0)
	assert.ErrorContains(t, err, "no command queue")
	b.Check(t, b.recording, 0)
}

func TestRunningOutOfMemory(t *testing.T) {
	b := newBench(t, standin.Options{Memory: 1 << 20})
	free := b.Limits().Free
	half, err := b.Allocate(1 << 19)
	require.NoError(t, err)
	defer half.Free()
	assert.Equal(t, free-1<<19, b.Limits().Free)
	_, err = b.Allocate(1 << 19)
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
	standin.Inject(t, b.library, standin.OutOfMemory, 1)
	_, _, err = b.AllocateHost(4)
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
	b.Check(t, b.recording, 0)
}

func TestALostDeviceStaysLost(t *testing.T) {
	b := newBench(t, standin.Options{})
	standin.Inject(t, b.library, standin.Lost, 1)
	for range 2 {
		err := b.recording.Run()
		assert.ErrorIs(t, err, driver.ErrLost)
		assert.ErrorContains(t, err, "prior/excessive GPU errors")
	}
}

func TestTheDeviceOutlivesACommandBufferThatWasOnlyEnded(t *testing.T) {
	for _, c := range []struct {
		standin.Ending
		want error
	}{
		{standin.Ending{}, driver.ErrTooLong},
		{standin.Ending{Code: 2, Text: "Caused GPU Timeout Error"}, driver.ErrTooLong},
		{standin.Ending{Code: 8, Text: "Insufficient Memory"}, driver.ErrOutOfMemory},
		{standin.Ending{Code: 1, Text: "Discarded (victim of GPU error/recovery) (00000005:kIOGPUCommandBufferCallbackErrorInnocentVictim)"}, nil},
		{standin.Ending{Code: 3, Text: "Caused GPU Address Fault Error"}, driver.ErrLost},
		{standin.Ending{Code: 11, Text: "The device was removed"}, driver.ErrLost},
	} {
		t.Run(c.Text, func(t *testing.T) {
			b := newBench(t, standin.Options{Ending: c.Ending})
			standin.Inject(t, b.library, standin.Ended, 1)
			err := b.recording.Run()
			require.ErrorContains(t, err, c.Text)
			for _, kind := range []error{driver.ErrTooLong, driver.ErrOutOfMemory, driver.ErrLost} {
				assert.Equal(t, errors.Is(c.want, kind), errors.Is(err, kind), kind)
			}
			if errors.Is(c.want, driver.ErrLost) {
				assert.Equal(t, err, b.recording.Run())
			} else {
				b.Check(t, b.recording, 0)
			}
		})
	}
}

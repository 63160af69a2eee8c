package drivertest

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

// StandIn returns a driver over a new stand-in library, and the library's path.
type StandIn func(*testing.T, standin.Options) (driver.Driver, string)

// Faults checks what a driver does when its library fails. The stand-in fails the test if anything leaks.
func Faults(t *testing.T, standIn StandIn) {
	t.Run("a replay waits once and allocates nothing", func(t *testing.T) {
		d, library := standIn(t, standin.Options{})
		_, recording := recordProbe(t, d)
		require.NoError(t, recording.Run())
		assert.Equal(t, 1, standin.Occasions(t, library, standin.Lost))
		assert.Zero(t, testing.AllocsPerRun(5, func() { _ = recording.Run() }))
	})
	t.Run("memory runs out and comes back", func(t *testing.T) {
		d, library := standIn(t, standin.Options{Memory: 1 << 20})
		device := Open(t, d)
		memory, err := device.Allocate(3 << 18)
		require.NoError(t, err)
		assert.EqualValues(t, 1<<18, device.Limits().Free)
		_, err = device.Allocate(1<<18 + 4)
		assert.ErrorIs(t, err, driver.ErrOutOfMemory)
		memory.Free()
		assert.EqualValues(t, 1<<20, device.Limits().Free)
		standin.Inject(t, library, standin.OutOfMemory, 1)
		_, _, err = device.AllocateHost(4)
		assert.ErrorIs(t, err, driver.ErrOutOfMemory)
	})
	t.Run("a lost device stays lost until it is opened again", func(t *testing.T) {
		d, library := standIn(t, standin.Options{})
		t.Run("lost", func(t *testing.T) {
			probe, recording := recordProbe(t, d)
			standin.Inject(t, library, standin.Lost, 2)
			probe.Check(t, recording, 0)
			assert.ErrorIs(t, recording.Run(), driver.ErrLost)
			assert.ErrorIs(t, recording.Run(), driver.ErrLost)
		})
		Run(t, d)
	})
	t.Run("the failure of any one call is reported", func(t *testing.T) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		d, library := standIn(t, standin.Options{})
		program, image := probeImage(t, d)
		whole := func() error {
			_, err := d.Probe()
			if err == nil {
				_, err = launch(d, program, image, 1<<15, [3]int{1, 1, 1}, 1, 1, 0)
			}
			return err
		}
		before := standin.Occasions(t, library, standin.Error)
		require.NoError(t, whole())
		calls := standin.Occasions(t, library, standin.Error) - before
		require.Greater(t, calls, 20)
		for n := 1; n <= calls; n++ {
			standin.Inject(t, library, standin.Error, n)
			err := whole()
			assert.Regexp(t, `\w+: unknown error \(error 999\)`, err, "call %d", n)
			assert.NotErrorIs(t, err, driver.ErrLost)
			// A wait that failed left its work undone, which is no fault of the driver's.
			if complaints := standin.Complaints(t, library); len(complaints) > 0 {
				assert.ErrorContains(t, err, "Synchronize", "call %d: %v", n, complaints)
			}
		}
	})
}

func recordProbe(t *testing.T, d driver.Driver) (*Probe, driver.Recording) {
	t.Helper()
	device := Open(t, d)
	probe := NewProbe(t, device)
	recording, err := device.Record(probe.Commands)
	require.NoError(t, err)
	t.Cleanup(recording.Free)
	return probe, recording
}

// launch opens a device, runs a kernel with the probe's three buffers, and frees all that it made. The buffers
// are one allocation, which starts as zeros. It returns a copy of that, made on the device and then to the host.
func launch(d driver.Driver, program shader.Interface, image []byte, bytes int, groups [3]int, params ...uint32) (result []byte, err error) {
	device, err := d.Open(0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	kernel, err := device.Load(program, image)
	if err != nil {
		return nil, err
	}
	staging, host, err := device.AllocateHost(bytes)
	if err != nil {
		return nil, err
	}
	defer staging.Free()
	clear(host)
	here := driver.Buffer{Memory: staging, Bytes: bytes}
	there, copied := here, here
	for _, b := range []*driver.Buffer{&there, &copied} {
		if b.Memory, err = device.Allocate(bytes); err != nil {
			return nil, err
		}
		defer b.Memory.Free()
	}
	recording, err := device.Record([]driver.Command{
		driver.Copy(here, there), {Kernel: kernel, Buffers: []driver.Buffer{there, there, there}, Params: params, Groups: groups},
		driver.Copy(there, copied), driver.Copy(copied, here),
	})
	if err != nil {
		return nil, err
	}
	defer recording.Free()
	err = recording.Run()
	return append(result, host...), err
}

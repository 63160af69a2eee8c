package drivertest

import (
	"encoding/binary"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

// planted has the probe's name and interface, so that a stand-in runs it when given the probe's image.
// Without a mistake, each thread writes its own number.
const planted = `threads 128;
input uint4 words;
output uint results, tally;
param uint mistake, zero;
param float unused;
shared uint passed[THREADS];

void run() {
  uint own = thread_id(), result = own, after = (own + 1u) % THREADS, before = (own + THREADS - 1u) % THREADS;
  if (mistake == 1u && own > 0u) result = passed[before] + 1u;
  passed[own] = own;
  if (mistake == 2u && after > 0u) result = passed[after] - 1u;
  if (mistake == 3u) result = own * uint(subgroup_sum(1.0f)) / 32u;
  if (mistake == 4u) results[own + 4u] = 0u;
  if (mistake == 5u) result += words[own / 4u + 1u].x * zero;
  if (mistake == 6u && own == 0u) results[THREADS + 1u] = 0u;
  if (mistake == 7u && own < 64u) sync();
  if (mistake == 8u && own % 2u == 0u) result += uint(subgroup_max(0.0f));
  if (mistake == 9u) result /= zero;
  if (mistake == 10u) result <<= 32u + zero;
  results[own] = result;
}
`

// Planted shows that a stand-in with a given wave size catches mistakes in kernels, and in the calls made through a driver.
func Planted(t *testing.T, wave int, standIn StandIn) {
	t.Run("in kernels", func(t *testing.T) { PlantInKernels(t, wave, standIn) })
	t.Run("in calls", func(t *testing.T) { plantInCalls(t, standIn) })
}

// PlantInKernels is the part of Planted that is the same for every API.
func PlantInKernels(t *testing.T, wave int, standIn StandIn) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	folders := []fs.FS{fstest.MapFS{"probe.k": {Data: []byte(planted)}}}
	outcomes := func(order standin.Order) func(mistake uint32, words, groups int) string {
		d, library := standIn(t, standin.Options{Folders: folders, Order: order})
		program, image := probeImage(t, d)
		if d.API() == string(shader.Metal) { // its stand-in runs no text but that which it is given
			programs, err := shader.Parse("probe", folders...)
			require.NoError(t, err)
			image = []byte(programs[0].Source(shader.Metal))
		}
		return func(mistake uint32, words, groups int) string {
			result, err := launch(d, program, image, 4*words, [3]int{groups, 1, 1}, mistake, 0, 0)
			if err != nil {
				assert.ErrorIs(t, err, driver.ErrLost)
				return strings.Join(standin.Complaints(t, library), "\n")
			}
			for i := range uint32(groupThreads) {
				if binary.LittleEndian.Uint32(result[4*i:]) != i {
					return "wrong"
				}
			}
			return "right"
		}
	}
	forward, backward, alternating := outcomes(standin.Forward), outcomes(standin.Backward), outcomes(standin.Alternating)
	const all = groupThreads
	for _, outcome := range []func(uint32, int, int) string{forward, backward, alternating} {
		assert.Equal(t, "right", outcome(0, all, 3))
	}

	// Each order hides one of two missing barriers.
	assert.Equal(t, []string{"right", "wrong"}, []string{forward(1, all, 1), backward(1, all, 1)})
	assert.Equal(t, []string{"wrong", "right"}, []string{forward(2, all, 1), backward(2, all, 1)})
	assert.ElementsMatch(t, []string{"right", "wrong"}, []string{alternating(2, all, 1), alternating(2, all, 1)})
	assert.Equal(t, "wrong", forward(2, all, 2), "the first group's shared memory must not reach the second")

	assert.Equal(t, map[int]string{32: "right", 64: "wrong"}[wave], forward(3, all, 1), "32 lanes are assumed")
	assert.Equal(t, "probe: in group 0,0,0 it reached outside its memory", forward(4, all, 1))
	assert.Contains(t, forward(5, all, 1), "it reached outside its memory", "a read")
	assert.Contains(t, forward(6, all+1, 1), "it wrote just past the end")
	assert.Contains(t, forward(7, all, 1), "only some subgroups reached a barrier")
	assert.Contains(t, forward(8, all, 1), "only some lanes of a subgroup")
	assert.Contains(t, forward(9, all, 1), "divided an integer by zero")
	assert.Contains(t, forward(10, all, 1), "out of range")
	assert.Equal(t, "right", forward(0, all, 1), "a fault leaves nothing behind")
	assert.Panics(t, func() { var d driver.Driver; _ = d.API() }, "Go still gets its own signals")
}

func plantInCalls(t *testing.T, standIn StandIn) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	d, library := standIn(t, standin.Options{})
	device, err := d.Open(0)
	require.NoError(t, err)
	caught := func(want string, err error) {
		t.Helper()
		assert.Error(t, err)
		assert.Contains(t, strings.Join(standin.Complaints(t, library), "\n"), want)
	}
	run := func(commands ...driver.Command) error {
		recording, err := device.Record(commands)
		if err != nil {
			return err
		}
		defer recording.Free()
		return recording.Run()
	}

	elsewhere := make(chan error)
	go func() {
		_, err := device.Allocate(4)
		elsewhere <- err
	}()
	caught("this thread has no current device", <-elsewhere)

	kernel, err := device.Load(probeImage(t, d))
	require.NoError(t, err)
	there, here := driver.Buffer{Bytes: 8}, driver.Buffer{Bytes: 8}
	there.Memory, err = device.Allocate(8)
	require.NoError(t, err)
	var host []byte
	here.Memory, host, err = device.AllocateHost(8)
	require.NoError(t, err)
	clear(host)
	require.NoError(t, run(driver.Copy(there, here)))
	assert.Equal(t, ^uint64(0), binary.LittleEndian.Uint64(host), "new memory is NaN bits")

	dispatch := func(buffer driver.Buffer, params, groups int) driver.Command {
		return driver.Command{Kernel: kernel, Buffers: []driver.Buffer{there, there, buffer}, Params: make([]uint32, params), Groups: [3]int{1, groups, 1}}
	}
	caught("probe takes 40 bytes of arguments, not 32", run(dispatch(there, 2, 1)))
	caught("a side of the grid", run(dispatch(there, 3, 0)))
	caught("a side of the grid", run(dispatch(there, 3, 65536)))
	caught("not within the driver's allocations", run(driver.Copy(driver.Buffer{Memory: there.Memory, Offset: 4, Bytes: 8}, here)))
	caught("overlaps itself", run(driver.Copy(there, there)))
	there.Memory.Free()
	there.Memory.Free()
	assert.Contains(t, strings.Join(standin.Complaints(t, library), "\n"), "no such allocation is live")
	caught("buffer 0 is not in live device memory", run(dispatch(there, 3, 1)))
	_ = device.Close() // it is lost by now
	assert.Contains(t, strings.Join(standin.Complaints(t, library), "\n"), "leaked 1 allocations and 0 handles")
}

// probeImage returns the probe as a driver's first device loads it.
func probeImage(t *testing.T, d driver.Driver) (shader.Interface, []byte) {
	t.Helper()
	device, err := d.Open(0)
	require.NoError(t, err)
	target := device.Limits().Target
	require.NoError(t, device.Close())
	return Image(t, target)
}

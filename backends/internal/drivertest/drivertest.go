// Package drivertest holds a driver to its interface, with one kernel that uses all of the dialect.
package drivertest

import (
	"embed"
	"encoding/binary"
	"io/fs"
	"math"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/gpu/kernels"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/internal/quant"
	"github.com/jacquard/jacquard/internal/shader"
)

//go:embed kernels
var files embed.FS

// The probe's grid, and the words that each thread reads and writes.
const (
	across, down, deep, groupThreads = 2, 3, 2, 128
	threads                          = across * down * deep * groupThreads
	inWords, outWords                = 4, 8
	factor                           = float32(1.0003)
)

// Probe is the kernel, loaded on a device, with its memory.
type Probe struct {
	// Commands copy the inputs to the device, run the kernel, and copy its results back.
	Commands []driver.Command
	in, out  []byte
}

// Open opens a driver's first device for the length of a test, which it locks to its thread.
func Open(t *testing.T, d driver.Driver) driver.Device {
	t.Helper()
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	device, err := d.Open(0)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Close()) })
	return device
}

// Image returns the probe as it is built for a target.
func Image(t *testing.T, target shader.Target) (shader.Interface, []byte) {
	t.Helper()
	folder, err := fs.Sub(files, "kernels")
	require.NoError(t, err)
	programs, err := shader.Parse("probe", folder, kernels.Files)
	require.NoError(t, err)
	archive, err := shader.ReadArchive(folder, "probe")
	require.NoError(t, err)
	image, err := archive.Image(&programs[0], target)
	require.NoError(t, err)
	return programs[0].Interface, image
}

// NewProbe loads the kernel.
func NewProbe(t *testing.T, device driver.Device) *Probe {
	t.Helper()
	kernel, err := device.Load(Image(t, device.Limits().Target))
	require.NoError(t, err)

	// Each side has the inputs, the tally and the results, in that order.
	const tallyAt = 4 * inWords * threads
	const outAt = tallyAt + driver.Alignment
	const size = outAt + 4*outWords*threads
	memory, err := device.Allocate(size)
	require.NoError(t, err)
	t.Cleanup(memory.Free)
	staging, host, err := device.AllocateHost(size)
	require.NoError(t, err)
	t.Cleanup(staging.Free)
	there, here := driver.Buffer{Memory: memory, Bytes: size}, driver.Buffer{Memory: staging, Bytes: size}
	return &Probe{in: host[:outAt], out: host[outAt:size], Commands: []driver.Command{
		driver.Copy(here.Slice(0, outAt), there.Slice(0, outAt)),
		{
			Kernel: kernel, Groups: [3]int{across, down, deep}, Params: []uint32{across, down, math.Float32bits(factor)},
			Buffers: []driver.Buffer{there.Slice(0, tallyAt), there.Slice(outAt, size-outAt), there.Slice(tallyAt, 4)},
		},
		driver.Copy(there.Slice(tallyAt, 4), here.Slice(tallyAt, 4)),
		{Buffers: []driver.Buffer{there.Slice(outAt, size-outAt), here.Slice(outAt, size-outAt)}, Beside: true},
	}}
}

// Check runs a recording of the probe's commands on fresh inputs, and compares every result.
func (p *Probe) Check(t *testing.T, recording driver.Recording, seed uint64) {
	t.Helper()
	random, words := rand.New(rand.NewPCG(seed, 0)), make([][inWords]uint32, threads)
	var tally uint32
	for i := range words {
		words[i] = [inWords]uint32{random.Uint32(), random.Uint32(), random.Uint32(), random.Uint32()}
		tally += max(words[i][0]&3, 1)
	}
	// The halves at the edges: zeros, the least and greatest subnormals and normals, infinities and a NaN.
	for i, half := range []uint32{0, 0x8000, 1, 0x83ff, 0x400, 0x7bff, 0x7c00, 0xfc00, 0x7e00} {
		words[i][3] = words[i][3]<<16 | half
	}
	clear(p.in)
	n, err := binary.Encode(p.in, binary.LittleEndian, words)
	require.NoError(t, err)
	require.NoError(t, recording.Run())

	got := make([][outWords]uint32, threads)
	_, err = binary.Decode(p.out, binary.LittleEndian, got)
	require.NoError(t, err)
	for i := range got {
		got[i][3] = oneNaN(got[i][3])
		require.Equal(t, expected(words[i/groupThreads*groupThreads:][:groupThreads], i%groupThreads), got[i], "thread %d", i)
	}
	assert.Equal(t, tally, binary.LittleEndian.Uint32(p.in[n:]))
}

// oneNaN gives every NaN the same bits, since devices differ in what they keep of one.
func oneNaN(float uint32) uint32 {
	if float&0x7fffffff > 0x7f800000 {
		return 0x7fc00000
	}
	return float
}

func expected(group [][inWords]uint32, thread int) [outWords]uint32 {
	w, dot := group[thread], int32(-7)
	var picked uint32
	for i := 0; i < 32; i += 8 {
		dot += int32(int8(w[0]>>i)) * int32(int8(w[1]>>i))
		picked |= w[w[2]>>i>>2&1] >> (w[2] >> i & 3 * 8) & 255 << i
	}
	var sum, peak float32
	for _, other := range group {
		sum, peak = sum+float32(other[0]&255), max(peak, float32(math.Abs(float64(other[1]&0xffff)-9)))
	}
	x := math.Float32frombits(w[2]>>9 | 0x3f800000)
	return [...]uint32{
		group[groupThreads-1-thread][0], uint32(dot), picked, oneNaN(math.Float32bits(quant.FromHalf(uint16(w[3])))),
		math.Float32bits(sum), math.Float32bits(peak), math.Float32bits(float32(x*factor) - x), math.Float32bits(7) + uint32(bits.OnesCount32(w[3])),
	}
}

// Run records the probe once, and replays it on several inputs.
func Run(t *testing.T, d driver.Driver) {
	t.Helper()
	device := Open(t, d)
	probe := NewProbe(t, device)
	recording, err := device.Record(probe.Commands)
	require.NoError(t, err)
	defer recording.Free()
	for seed := range uint64(3) {
		probe.Check(t, recording, seed)
	}
	_, err = device.Allocate(1 << 46)
	require.ErrorIs(t, err, driver.ErrOutOfMemory)
	probe.Check(t, recording, 3)
}

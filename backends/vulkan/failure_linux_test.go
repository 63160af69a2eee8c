package vulkan

import (
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/drivertest"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/internal/shader"
)

// The validation layer reports any object that these failures leave behind.

// failing makes a function return a code and do nothing, until mend is called.
func failing(f *dynlib.Function, code int32) (mend func()) {
	working := *f
	*f = dynlib.Function(purego.NewCallback(func() int32 { return code }))
	return func() { *f = working }
}

func opened(t *testing.T) (*device, *drivertest.Probe, driver.Recording) {
	t.Helper()
	d := drivertest.Open(t, lavapipe(t)).(*device)
	probe := drivertest.NewProbe(t, d)
	recording, err := d.Record(probe.Commands)
	require.NoError(t, err)
	t.Cleanup(recording.Free)
	return d, probe, recording
}

func TestTheDeviceWorksAfterRunningOutOfMemory(t *testing.T) {
	d, probe, recording := opened(t)
	allocations, used := d.allocations, d.used
	each := func(try func() error, functions ...*dynlib.Function) {
		for i, f := range functions {
			mend := failing(f, errorOutOfDeviceMemory)
			assert.ErrorIs(t, try(), driver.ErrOutOfMemory, i)
			mend()
		}
	}
	vk := &d.vk
	each(func() error { _, _, err := d.AllocateHost(64); return err }, &vk.CreateBuffer, &vk.AllocateMemory, &vk.BindBufferMemory, &vk.MapMemory)
	each(func() error { _, err := d.Record(probe.Commands); return err },
		&vk.CreateDescriptorPool, &vk.AllocateDescriptorSets, &vk.CreateCommandPool, &vk.AllocateCommandBuffers, &vk.BeginCommandBuffer, &vk.EndCommandBuffer)
	each(func() error { _, err := d.Load(shader.Interface{}, []byte{3, 2, 0x23, 7}); return err },
		&vk.CreateDescriptorSetLayout, &vk.CreatePipelineLayout, &vk.CreateShaderModule)
	each(recording.Run, &vk.QueueSubmit)
	assert.Equal(t, allocations, d.allocations)
	assert.Equal(t, used, d.used)
	probe.Check(t, recording, 0)
}

func TestLimitsAreKept(t *testing.T) {
	d, _, _ := opened(t)
	assert.Equal(t, 128<<20, d.Limits().MaxBuffer)
	_, err := d.Load(shader.Interface{Name: "wide", Threads: 1 << 20}, nil)
	assert.ErrorContains(t, err, "wide: it has 1048576 threads")
	_, err = d.Load(shader.Interface{}, []byte("kernel void"))
	assert.ErrorContains(t, err, "not SPIR-V")

	heap := d.adapter.heaps[0]
	d.adapter.memory.memoryHeaps[heap].size = d.used[heap] + 4096
	assert.EqualValues(t, 4096, d.Limits().Free)
	_, err = d.Allocate(8192)
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
	d.adapter.limits.maxMemoryAllocationCount = d.allocations
	_, err = d.Allocate(4)
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
}

// Lavapipe has one heap, so it is shown as two, each with a type of its own that stands for the real one.
func TestAnIntegratedDeviceGoesOnIntoItsNextHeap(t *testing.T) {
	d := drivertest.Open(t, lavapipe(t)).(*device)
	a, inner := d.adapter, d.vk
	a.deviceType, a.extensions = physicalDeviceTypeIntegratedGPU, nil
	a.memory = physicalDeviceMemoryProperties{
		memoryHeapCount: 2, memoryHeaps: [16]memoryHeap{{3 << 20, memoryHeapDeviceLocalBit}, {4 << 20, 0}},
		memoryTypeCount: 2, memoryTypes: [32]memoryType{{memoryPropertyDeviceLocalBit, 0}, {memoryPropertyHostVisibleBit, 1}},
	}
	a.heaps = a.modelHeaps()
	fragmented := false
	d.vk.GetBufferMemoryRequirements = dynlib.Function(purego.NewCallback(func(device, buffer uintptr, needs *memoryRequirements) {
		inner.GetBufferMemoryRequirements.Call(device, buffer, uintptr(unsafe.Pointer(needs)))
		needs.memoryTypeBits = 0b11
	}))
	d.vk.AllocateMemory = dynlib.Function(purego.NewCallback(func(device uintptr, info *memoryAllocateInfo, allocator, out uintptr) int32 {
		if fragmented && info.memoryTypeIndex == 0 {
			return errorOutOfDeviceMemory
		}
		info.memoryTypeIndex = 0
		return int32(inner.AllocateMemory.Call(device, uintptr(unsafe.Pointer(info)), allocator, out))
	}))
	heapOf := func(bytes int) uint32 {
		m, err := d.Allocate(bytes)
		require.NoError(t, err)
		t.Cleanup(m.Free)
		return m.(*memory).heap
	}

	assert.Equal(t, []uint32{0, 1, 0}, []uint32{heapOf(2 << 20), heapOf(2 << 20), heapOf(1 << 19)})
	fragmented = true
	assert.EqualValues(t, 1, heapOf(1<<19))
	assert.EqualValues(t, 2<<20, d.Limits().Free)
	_, err := d.Allocate(2 << 20)
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
}

func TestALostDeviceStaysLost(t *testing.T) {
	for name, c := range map[string]struct {
		code   int32
		inWait bool
		busy   bool
	}{
		"when submitting": {code: errorDeviceLost},
		"when waiting":    {code: errorDeviceLost, inWait: true},
		"by hanging":      {code: timeout, inWait: true, busy: true},
	} {
		t.Run(name, func(t *testing.T) {
			d, _, recording := opened(t)
			mend := failing(&d.vk.QueueSubmit, c.code)
			if c.inWait {
				failing(&d.vk.QueueSubmit, success)
				defer failing(&d.vk.WaitForFences, c.code)()
			}
			assert.ErrorIs(t, recording.Run(), driver.ErrLost)
			mend()
			d.vk.WaitForFences = 0 // calling it again would panic
			assert.ErrorIs(t, recording.Run(), driver.ErrLost)
			assert.Equal(t, c.busy, d.busy)
			d.busy = false // nothing was really submitted
		})
	}
}

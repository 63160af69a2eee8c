package vulkan

import (
	"cmp"
	"math"
	"time"
	"unsafe"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/internal/shader"
)

// How long a recording may take before its device is given up. Systems reset a GPU
// much sooner, but nothing resets a software driver, which is also far slower.
const (
	hardwarePatience = time.Minute
	softwarePatience = 20 * time.Minute
)

// device is an open adapter with one queue.
type device struct {
	adapter              *adapter
	vk                   deviceFunctions
	handle, queue, fence uintptr
	patience             time.Duration
	kernels              []*kernel
	// allocations counts those that are live, and used their bytes in each heap.
	allocations uint32
	used        [len(physicalDeviceMemoryProperties{}.memoryHeaps)]uint64
	// lost is why nothing more can run. If busy, the device may still be using any object.
	lost error
	busy bool
}

// open takes over the adapter's instance, also if it fails.
func open(a *adapter) (driver.Device, error) {
	d := &device{adapter: a, patience: hardwarePatience}
	if a.deviceType == physicalDeviceTypeCPU {
		d.patience = softwarePatience
	}
	if err := d.start(); err != nil {
		d.destroyAll()
		return nil, err
	}
	return d, nil
}

func (d *device) start() (err error) {
	a := d.adapter
	info := &deviceCreateInfo{sType: structureTypeDeviceCreateInfo, pNext: &a.dot, queueCreateInfoCount: 1, pQueueCreateInfos: &deviceQueueCreateInfo{
		sType: structureTypeDeviceQueueCreateInfo, queueFamilyIndex: uint32(a.family), queueCount: 1, pQueuePriorities: new(float32(1)),
	}}
	info.enabledExtensionCount, info.ppEnabledExtensionNames = a.extensions.forC()
	d.handle, err = create("opening the device", a.instance.vk.CreateDevice, a.handle, info)
	if err != nil {
		return err
	}
	if err := bind(&d.vk, a.instance.vk.GetDeviceProcAddr, d.handle); err != nil {
		return err
	}
	d.vk.GetDeviceQueue.Call(d.handle, uintptr(a.family), 0, uintptr(unsafe.Pointer(&d.queue)))
	d.fence, err = create("creating a fence", d.vk.CreateFence, d.handle, &fenceCreateInfo{sType: structureTypeFenceCreateInfo})
	return err
}

// largestChunk is the most that buffers are packed into. Larger blocks fail on a card whose memory is fragmented.
const largestChunk = 1 << 30

func (d *device) Limits() driver.Limits {
	largest := d.maxAllocation()
	return driver.Limits{
		Target: shader.SPIRV, Free: int64(lo.SumBy(d.adapter.heaps, d.free)),
		MaxAllocation: min(largest, largestChunk), MaxBuffer: min(largest, int(d.adapter.limits.maxStorageBufferRange)&^(driver.Alignment-1)),
		// Of several heaps, one may be set aside from the system's memory.
		Shared: d.adapter.deviceType == physicalDeviceTypeIntegratedGPU && len(d.adapter.heaps) == 1,
	}
}

func (d *device) maxAllocation() int {
	a := d.adapter
	return int(min(a.more.maxMemoryAllocationSize, cmp.Or(a.buffers.maxBufferSize, math.MaxInt), math.MaxInt)) &^ (driver.Alignment - 1)
}

// free allows for other programs where the driver keeps a budget.
func (d *device) free(heap int) uint64 {
	a := d.adapter
	left := a.memory.memoryHeaps[heap].size - d.used[heap]
	if a.extensions.has(budgetExtension) {
		b := &physicalDeviceMemoryBudgetPropertiesEXT{sType: structureTypePhysicalDeviceMemoryBudgetPropertiesEXT}
		a.askMemory(b)
		left = min(left, b.heapBudget[heap]-min(b.heapUsage[heap], b.heapBudget[heap]))
	}
	return left
}

// destroy frees one of the device's objects, if it was made. It is better to leak than to take one from a busy device.
func (d *device) destroy(f dynlib.Function, object uintptr) {
	if object != 0 && !d.busy {
		f.Call(d.handle, object, 0)
	}
}

func (d *device) destroyAll() {
	if d.busy {
		return
	}
	for _, k := range d.kernels {
		d.unload(k)
	}
	d.destroy(d.vk.DestroyFence, d.fence)
	if d.vk.DestroyDevice != 0 {
		d.vk.DestroyDevice.Call(d.handle, 0)
	}
	d.adapter.instance.destroy()
}

func (d *device) Close() error {
	d.destroyAll()
	return nil
}

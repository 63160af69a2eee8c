package vulkan

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
)

var errNoType = errors.New("the device has no memory of the kind that is needed")

// memory is an allocation and the one buffer that covers it.
type memory struct {
	device             *device
	buffer, allocation uintptr
	heap               uint32
	size               uint64
}

// suits reports whether a type of memory will do.
type suits func(memoryType) bool

func having(flags uint32) suits {
	return func(t memoryType) bool { return t.propertyFlags&flags == flags }
}

// inHeap passes over the types with further properties, such as protection, which need features of their own.
func inHeap(heap int) []suits {
	const plain = memoryPropertyDeviceLocalBit | memoryPropertyHostVisibleBit | memoryPropertyHostCoherentBit | memoryPropertyHostCachedBit
	return []suits{func(t memoryType) bool { return int(t.heapIndex) == heap && t.propertyFlags&^plain == 0 }}
}

// Reading logits from memory that the host does not cache is many times slower.
func hostMemory() []suits {
	const shared = memoryPropertyHostVisibleBit | memoryPropertyHostCoherentBit
	return []suits{having(shared | memoryPropertyHostCachedBit), having(shared)}
}

// pickType returns the first allowed type that meets the earliest wish, or -1. Vulkan
// lists a type before any that has more properties, so the first is the plainest.
func (a *adapter) pickType(allowed uint32, wishes []suits) int {
	for _, wish := range wishes {
		for i, t := range a.memory.memoryTypes[:a.memory.memoryTypeCount] {
			if allowed>>i&1 != 0 && wish(t) {
				return i
			}
		}
	}
	return -1
}

// Allocate tries each heap in turn, and those that other programs have filled last.
func (d *device) Allocate(bytes int) (driver.Memory, error) {
	roomy, crowded := lo.FilterReject(d.adapter.heaps, func(heap, _ int) bool { return d.free(heap) >= uint64(bytes) })
	err := errNoType
	for _, heap := range append(roomy, crowded...) {
		m := &memory{device: d}
		refusal := m.allocate(bytes, bufferUsageStorageBufferBit, inHeap(heap))
		if refusal == nil {
			return m, nil
		}
		m.Free()
		switch {
		case errors.Is(refusal, driver.ErrOutOfMemory):
			err = refusal
		case !errors.Is(refusal, errNoType):
			return nil, refusal
		}
	}
	return nil, err
}

func (d *device) AllocateHost(bytes int) (driver.Memory, []byte, error) {
	m := &memory{device: d}
	var address uintptr
	err := m.allocate(bytes, 0, hostMemory())
	if err == nil {
		err = check("mapping memory", d.vk.MapMemory.Call(d.handle, m.allocation, 0, uintptr(bytes), 0, uintptr(unsafe.Pointer(&address))))
	}
	if err != nil {
		m.Free()
		return nil, nil, err
	}
	return m, dynlib.Bytes(address, bytes), nil
}

// allocate checks the limits itself: past them a driver need not fail, and may page to the host instead.
func (m *memory) allocate(bytes int, usage uint32, wishes []suits) (err error) {
	d, a, doing := m.device, m.device.adapter, fmt.Sprintf("allocating %d bytes", bytes)
	if bytes > d.maxAllocation() {
		return fmt.Errorf("%s: %w: it gives at most %d at once", doing, driver.ErrOutOfMemory, d.maxAllocation())
	}
	if d.allocations == a.limits.maxMemoryAllocationCount {
		return fmt.Errorf("%s: %w: it allows %d allocations", doing, driver.ErrOutOfMemory, d.allocations)
	}
	m.buffer, err = create(doing, d.vk.CreateBuffer, d.handle, &bufferCreateInfo{
		sType: structureTypeBufferCreateInfo, size: uint64(bytes), usage: usage | bufferUsageTransferSrcBit | bufferUsageTransferDstBit,
	})
	if err != nil {
		return err
	}
	var needs memoryRequirements
	d.vk.GetBufferMemoryRequirements.Call(d.handle, m.buffer, uintptr(unsafe.Pointer(&needs)))
	kind := a.pickType(needs.memoryTypeBits, wishes)
	if kind < 0 {
		return fmt.Errorf("%s: %w", doing, errNoType)
	}
	m.heap, m.size = a.memory.memoryTypes[kind].heapIndex, needs.size
	left := a.memory.memoryHeaps[m.heap].size - d.used[m.heap]
	if m.size > left {
		return fmt.Errorf("%s: %w: %d are left", doing, driver.ErrOutOfMemory, left)
	}
	m.allocation, err = create(doing, d.vk.AllocateMemory, d.handle, &memoryAllocateInfo{
		sType: structureTypeMemoryAllocateInfo, allocationSize: m.size, memoryTypeIndex: uint32(kind),
	})
	if err != nil {
		return err
	}
	d.allocations++
	d.used[m.heap] += m.size
	return check(doing, d.vk.BindBufferMemory.Call(d.handle, m.buffer, m.allocation, 0))
}

func (m *memory) Free() {
	d := m.device
	d.destroy(d.vk.DestroyBuffer, m.buffer)
	d.destroy(d.vk.FreeMemory, m.allocation)
	if m.allocation != 0 {
		d.allocations--
		d.used[m.heap] -= m.size
	}
	m.buffer, m.allocation = 0, 0
}

func bufferOf(b driver.Buffer) uintptr { return b.Memory.(*memory).buffer }

package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/capabilities"
)

// The device extensions that are enabled where offered. Vulkan 1.3 has the first two built in.
const (
	dotExtension         = "VK_KHR_shader_integer_dot_product"
	subgroupExtension    = "VK_EXT_subgroup_size_control"
	budgetExtension      = "VK_EXT_memory_budget"
	matrixExtension      = "VK_KHR_cooperative_matrix"
	portabilityExtension = "VK_KHR_portability_subset"
)

// The kernels leave room for the results of subgroups as narrow as this.
const narrowestSubgroup = 4

// adapter is a physical device, and what it says of itself.
type adapter struct {
	instance   *instance
	handle     uintptr
	extensions extensions

	physicalDeviceProperties
	more     physicalDeviceVulkan11Properties
	software physicalDeviceDriverProperties
	buffers  physicalDeviceMaintenance4Properties
	// These five are a chain that holds what was found, and then enables it.
	dot         physicalDeviceShaderIntegerDotProductFeatures
	subgroups   physicalDeviceSubgroupSizeControlFeatures
	matrices    physicalDeviceCooperativeMatrixFeaturesKHR
	halves      physicalDeviceShaderFloat16Int8Features
	memoryModel physicalDeviceVulkanMemoryModelFeatures

	unit   unit
	memory physicalDeviceMemoryProperties
	// heaps are those that hold a model, the best first.
	heaps []int
	// family is that of its queue, or -1.
	family int
}

// adapters lists the devices that can run the kernels, best first, or says why none can.
func (in *instance) adapters() ([]*adapter, error) {
	handles, result := enumerate[uintptr](in.vk.EnumeratePhysicalDevices, in.handle)
	if err := check("listing devices", result); err != nil {
		return nil, err
	}
	return usable(lo.Map(handles, func(handle uintptr, _ int) *adapter { return in.examine(handle) }))
}

func usable(all []*adapter) ([]*adapter, error) {
	var reasons []string
	fit := lo.Filter(all, func(a *adapter, _ int) bool {
		lacks := a.lacks()
		if lacks != "" {
			reasons = append(reasons, dynlib.Text(a.deviceName[:])+" lacks "+lacks)
		}
		return lacks == ""
	})
	switch {
	case len(all) == 0:
		return nil, errors.New("no Vulkan driver has a device")
	case len(fit) == 0:
		return nil, fmt.Errorf("%s: a newer driver may help", strings.Join(reasons, "; "))
	}
	order := []uint32{physicalDeviceTypeDiscreteGPU, physicalDeviceTypeIntegratedGPU, physicalDeviceTypeVirtualGPU, physicalDeviceTypeOther, physicalDeviceTypeCPU}
	slices.SortStableFunc(fit, func(a, b *adapter) int { return slices.Index(order, a.deviceType) - slices.Index(order, b.deviceType) })
	return fit, nil
}

// examine asks only for what the device's version or extensions define.
func (in *instance) examine(handle uintptr) *adapter {
	a := &adapter{instance: in, handle: handle}
	properties := &physicalDeviceProperties2{sType: structureTypePhysicalDeviceProperties2}
	in.vk.GetPhysicalDeviceProperties2.Call(handle, uintptr(unsafe.Pointer(properties)))
	a.physicalDeviceProperties = properties.properties
	if a.apiVersion < apiVersion12 {
		return a
	}
	modern := a.apiVersion >= apiVersion13
	a.extensions = offered(in.vk.EnumerateDeviceExtensionProperties, []uintptr{handle, 0}, dotExtension, subgroupExtension, budgetExtension, matrixExtension, portabilityExtension)

	properties.pNext = &a.more
	a.more.sType, a.more.pNext = structureTypePhysicalDeviceVulkan11Properties, &a.software
	a.software.sType = structureTypePhysicalDeviceDriverProperties
	if modern {
		a.software.pNext, a.buffers.sType = &a.buffers, structureTypePhysicalDeviceMaintenance4Properties
	}
	in.vk.GetPhysicalDeviceProperties2.Call(handle, uintptr(unsafe.Pointer(properties)))

	if modern || a.extensions.has(subgroupExtension) {
		a.dot.pNext, a.subgroups.sType = &a.subgroups, structureTypePhysicalDeviceSubgroupSizeControlFeatures
	}
	if modern || a.extensions.has(dotExtension) {
		a.dot.sType = structureTypePhysicalDeviceShaderIntegerDotProductFeatures
		a.askFeatures()
		a.findUnit()
	}

	a.memory = a.askMemory(nil)
	a.heaps = a.modelHeaps()
	families, _ := enumerate[queueFamilyProperties](in.vk.GetPhysicalDeviceQueueFamilyProperties, handle) // it has no result
	a.family = computeFamily(families)
	return a
}

func (a *adapter) askFeatures() {
	features := &physicalDeviceFeatures2{sType: structureTypePhysicalDeviceFeatures2, pNext: &a.dot}
	a.instance.vk.GetPhysicalDeviceFeatures2.Call(a.handle, uintptr(unsafe.Pointer(features)))
}

func (a *adapter) askMemory(budget *physicalDeviceMemoryBudgetPropertiesEXT) physicalDeviceMemoryProperties {
	answer := &physicalDeviceMemoryProperties2{sType: structureTypePhysicalDeviceMemoryProperties2, pNext: budget}
	a.instance.vk.GetPhysicalDeviceMemoryProperties2.Call(a.handle, uintptr(unsafe.Pointer(answer)))
	return answer.memoryProperties
}

// modelHeaps gives a card's largest local heap alone: any other is a small window into it, or lies across the bus.
// An integrated device reaches every heap at much the same speed, and its local one may be a small part of the whole.
func (a *adapter) modelHeaps() []int {
	all := a.memory.memoryHeaps
	heaps := lo.Filter(lo.Range(int(a.memory.memoryHeapCount)), func(heap, _ int) bool { return a.pickType(math.MaxUint32, inHeap(heap)) >= 0 })
	slices.SortStableFunc(heaps, func(i, j int) int {
		return cmp.Or(cmp.Compare(all[j].flags&memoryHeapDeviceLocalBit, all[i].flags&memoryHeapDeviceLocalBit), cmp.Compare(all[j].size, all[i].size))
	})
	if a.deviceType == physicalDeviceTypeIntegratedGPU {
		return heaps
	}
	return heaps[:min(1, len(heaps))]
}

// computeFamily prefers a queue that the display does not wait on.
func computeFamily(families []queueFamilyProperties) int {
	first := func(mask uint32) int {
		return slices.IndexFunc(families, func(f queueFamilyProperties) bool { return f.queueFlags&mask == queueComputeBit })
	}
	if alone := first(queueComputeBit | queueGraphicsBit); alone >= 0 {
		return alone
	}
	return first(queueComputeBit)
}

// lacks names something that the kernels need and the device has not, or is "".
func (a *adapter) lacks() string {
	const operations = subgroupFeatureBasicBit | subgroupFeatureArithmeticBit
	switch {
	case a.apiVersion < apiVersion12:
		return "Vulkan 1.2"
	case a.family < 0:
		return "a compute queue"
	case a.dot.shaderIntegerDotProduct == 0:
		return "integer dot products"
	case a.more.subgroupSupportedStages&shaderStageComputeBit == 0, a.more.subgroupSupportedOperations&operations != operations:
		return "subgroup arithmetic"
	case a.more.subgroupSize < narrowestSubgroup:
		return fmt.Sprintf("subgroups of %d threads", narrowestSubgroup)
	}
	return ""
}

// facts has no architecture, since Vulkan gives none. The matrix tells it from the ids and the name.
func (a *adapter) facts(index int) capabilities.Device {
	facts := capabilities.Device{
		API: api, Index: index, Name: dynlib.Text(a.deviceName[:]), VendorID: a.vendorID, DeviceID: a.deviceID,
		Driver:   strings.TrimSpace(dynlib.Text(a.software.driverName[:]) + " " + dynlib.Text(a.software.driverInfo[:])),
		Emulated: a.deviceType == physicalDeviceTypeCPU, NoMatrixUnit: a.unit == unit{},
		Memory: lo.SumBy(a.heaps, func(heap int) int64 { return int64(a.memory.memoryHeaps[heap].size) }),
	}
	if id := a.more.deviceUUID; id != [len(id)]byte{} {
		facts.UUID = fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	return facts
}

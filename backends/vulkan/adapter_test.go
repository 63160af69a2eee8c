package vulkan

import (
	"testing"

	"github.com/samber/lo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These describe the hardware that lavapipe cannot stand for.

func capable(name string, kind uint32) *adapter {
	a := &adapter{}
	copy(a.deviceName[:], name)
	a.apiVersion, a.deviceType, a.dot.shaderIntegerDotProduct = apiVersion12, kind, 1
	a.more = physicalDeviceVulkan11Properties{subgroupSize: 32, subgroupSupportedStages: shaderStageComputeBit, subgroupSupportedOperations: 0xff}
	return a
}

func TestTheBestDeviceIsFirst(t *testing.T) {
	old := capable("old", physicalDeviceTypeDiscreteGPU)
	old.apiVersion--
	adapters, err := usable([]*adapter{
		capable("software", physicalDeviceTypeCPU), capable("built in", physicalDeviceTypeIntegratedGPU), old,
		capable("first", physicalDeviceTypeDiscreteGPU), capable("second", physicalDeviceTypeDiscreteGPU),
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"first", "second", "built in", "software"}, lo.Map(adapters, func(a *adapter, i int) string { return a.facts(i).Name }))
	assert.Equal(t, []bool{false, false, false, true}, lo.Map(adapters, func(a *adapter, i int) bool { return a.facts(i).Emulated }))
	assert.Empty(t, adapters[0].facts(0).UUID, "zeros would make two cards one")
}

func TestAnUnfitDeviceSaysWhatItLacks(t *testing.T) {
	for lacks, spoil := range map[string]func(*adapter){
		"Vulkan 1.2":             func(a *adapter) { a.apiVersion-- },
		"a compute queue":        func(a *adapter) { a.family = computeFamily([]queueFamilyProperties{{queueFlags: queueGraphicsBit}}) },
		"integer dot products":   func(a *adapter) { a.dot.shaderIntegerDotProduct = 0 },
		"subgroup arithmetic":    func(a *adapter) { a.more.subgroupSupportedOperations = subgroupFeatureBasicBit },
		"subgroups of 4 threads": func(a *adapter) { a.more.subgroupSize = 1 },
	} {
		a := capable("card", physicalDeviceTypeDiscreteGPU)
		spoil(a)
		_, err := usable([]*adapter{a})
		assert.ErrorContains(t, err, "card lacks "+lacks)
	}
}

func TestMemoryAndQueueOfADiscreteCard(t *testing.T) {
	const local, shared = memoryPropertyDeviceLocalBit, memoryPropertyHostVisibleBit | memoryPropertyHostCoherentBit
	a := &adapter{memory: physicalDeviceMemoryProperties{
		memoryHeapCount: 3, memoryHeaps: [16]memoryHeap{{256 << 20, memoryHeapDeviceLocalBit}, {64 << 30, 0}, {8 << 30, memoryHeapDeviceLocalBit}},
		memoryTypeCount: 5, memoryTypes: [32]memoryType{{0, 1}, {local, 2}, {shared, 1}, {local | shared, 0}, {shared | memoryPropertyHostCachedBit, 1}},
	}}
	assert.Equal(t, []int{2}, a.modelHeaps())
	assert.Equal(t, 1, a.pickType(0b11111, inHeap(2)))
	assert.Equal(t, -1, a.pickType(0b11101, inHeap(2)))
	assert.Equal(t, 4, a.pickType(0b11111, hostMemory()))
	assert.Equal(t, 2, a.pickType(0b01111, hostMemory()))

	families := []queueFamilyProperties{{queueFlags: queueGraphicsBit | queueComputeBit}, {}, {queueFlags: queueComputeBit}}
	assert.Equal(t, 2, computeFamily(families))
	assert.Equal(t, 0, computeFamily(families[:2]))
}

// As AMD's driver shows an APU: a carve-out, the system's memory, and a window. The last heap is only for protected content.
func TestAnIntegratedDeviceCountsEveryHeap(t *testing.T) {
	const local, shared, protected = memoryPropertyDeviceLocalBit, memoryPropertyHostVisibleBit | memoryPropertyHostCoherentBit, 0x20
	a := capable("APU", physicalDeviceTypeIntegratedGPU)
	a.memory = physicalDeviceMemoryProperties{
		memoryHeapCount: 4, memoryHeaps: [16]memoryHeap{{60 << 30, 0}, {256 << 20, memoryHeapDeviceLocalBit}, {768 << 20, memoryHeapDeviceLocalBit}, {1 << 30, memoryHeapDeviceLocalBit}},
		memoryTypeCount: 4, memoryTypes: [32]memoryType{{local, 2}, {shared, 0}, {local | shared, 1}, {local | protected, 3}},
	}
	a.heaps = a.modelHeaps()
	assert.Equal(t, []int{2, 1, 0}, a.heaps)
	assert.EqualValues(t, 61<<30, a.facts(0).Memory)
	assert.EqualValues(t, 61<<30, (&device{adapter: a}).Limits().Free)
}

func TestBuffersArePackedIntoAGibibyteAtMost(t *testing.T) {
	a := capable("card", physicalDeviceTypeDiscreteGPU)
	a.more.maxMemoryAllocationSize, a.limits.maxStorageBufferRange = 24<<30, 3<<30
	limits := (&device{adapter: a}).Limits()
	assert.Equal(t, []int{1 << 30, 3 << 30}, []int{limits.MaxAllocation, limits.MaxBuffer})
	a.more.maxMemoryAllocationSize = 1 << 29
	limits = (&device{adapter: a}).Limits()
	assert.Equal(t, []int{1 << 29, 1 << 29}, []int{limits.MaxAllocation, limits.MaxBuffer})
}

func TestMacOSIsGivenFullPathsAlone(t *testing.T) {
	names := loader("").names("darwin", map[string]string{"VULKAN_SDK": "/Users/a/VulkanSDK/macOS"})
	assert.Equal(t, []string{"/Users/a/VulkanSDK/macOS/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib"}, names[:3])
	assert.Contains(t, names, "/opt/homebrew/lib/libMoltenVK.dylib")
	for _, sdk := range []string{"", ".", "sdk"} {
		for _, name := range loader("").names("darwin", map[string]string{"VULKAN_SDK": sdk}) {
			assert.Regexp(t, `^/(opt|usr)/`, name)
		}
	}
}

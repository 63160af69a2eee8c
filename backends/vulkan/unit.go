package vulkan

import (
	"slices"
	"unsafe"

	"github.com/samber/lo"
)

// unit is the shape of a device's cooperative matrices and its subgroups, or all 0 if
// it has none that the kernels can use. Its fields are their specialisation constants, in order.
type unit struct{ m, n, k, subgroup uint32 }

// findUnit adds what the kernels need of a matrix unit to the chain of features, if the device has all of it.
func (a *adapter) findUnit() {
	list := a.instance.listShapes
	if !a.extensions.has(matrixExtension) || a.subgroups.computeFullSubgroups == 0 || list == 0 {
		return
	}
	a.subgroups.pNext = &a.matrices
	a.matrices.sType, a.matrices.pNext = structureTypePhysicalDeviceCooperativeMatrixFeaturesKHR, &a.halves
	a.halves.sType, a.halves.pNext = structureTypePhysicalDeviceShaderFloat16Int8Features, &a.memoryModel
	a.memoryModel.sType = structureTypePhysicalDeviceVulkanMemoryModelFeatures
	a.askFeatures()
	a.matrices.cooperativeMatrixRobustBufferAccess = 0

	var count uint32
	list.Call(a.handle, uintptr(unsafe.Pointer(&count)), 0)
	shapes := slices.Repeat([]cooperativeMatrixPropertiesKHR{{sType: structureTypeCooperativeMatrixPropertiesKHR}}, int(count))
	list.Call(a.handle, uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(unsafe.SliceData(shapes)))) // on failure, none has a size
	// Once the memory model is on, other kernels' atomic additions need its device scope.
	if a.matrices.cooperativeMatrix&a.halves.shaderFloat16&a.memoryModel.vulkanMemoryModel&a.memoryModel.vulkanMemoryModelDeviceScope != 0 {
		a.unit = a.bestUnit(shapes)
	}
	if a.unit == (unit{}) {
		a.subgroups.pNext = nil
	}
}

// bestUnit takes the largest shape that multiplies binary16 into floats, and that the kernels can share out among their subgroups.
func (a *adapter) bestUnit(shapes []cooperativeMatrixPropertiesKHR) (best unit) {
	for _, s := range shapes {
		u := unit{s.MSize, s.NSize, s.KSize, a.more.subgroupSize}
		types := [...]uint32{s.AType, s.BType, s.CType, s.ResultType}
		switch {
		case types != [...]uint32{componentTypeFloat16KHR, componentTypeFloat16KHR, componentTypeFloat32KHR, componentTypeFloat32KHR}:
		case s.scope != scopeSubgroupKHR, s.saturatingAccumulation != 0:
		case !lo.Every([]uint32{8, 16}, []uint32{u.m, u.n, u.k}), u.subgroup < u.m*u.n/8, u.subgroup > 4*u.m:
		case a.deviceType == physicalDeviceTypeCPU && u.subgroup != u.m: // lavapipe offers its shape at every width, and is right at that one
		case u.m*u.n*u.k > best.m*best.n*best.k:
			best = u
		}
	}
	return best
}

func (u unit) constants() *specializationInfo {
	words := []uint32{u.m, u.n, u.k, u.subgroup}
	entries := lo.Times(len(words), func(i int) specializationMapEntry {
		return specializationMapEntry{constantID: uint32(i), offset: uint32(4 * i), size: 4}
	})
	return &specializationInfo{mapEntryCount: uint32(len(words)), pMapEntries: &entries[0], dataSize: uintptr(4 * len(words)), pData: &words[0]}
}

package vulkan

// This file restates the part of vulkan_core.h that is used, for 64-bit systems. Each name is the
// header's without its prefix, and a test holds every value, size and offset to the header's.

const (
	success, timeout, incomplete = 0, 2, 5

	errorOutOfHostMemory      = -1
	errorOutOfDeviceMemory    = -2
	errorInitializationFailed = -3
	errorDeviceLost           = -4
	errorMemoryMapFailed      = -5
	errorLayerNotPresent      = -6
	errorIncompatibleDriver   = -9
	errorTooManyObjects       = -10
	errorOutOfPoolMemory      = -1000069000

	apiVersion12, apiVersion13 = 1<<22 | 2<<12, 1<<22 | 3<<12

	instanceCreateEnumeratePortabilityBitKHR = 1

	physicalDeviceTypeOther         = 0
	physicalDeviceTypeIntegratedGPU = 1
	physicalDeviceTypeDiscreteGPU   = 2
	physicalDeviceTypeVirtualGPU    = 3
	physicalDeviceTypeCPU           = 4

	queueGraphicsBit, queueComputeBit                     = 1, 2
	subgroupFeatureBasicBit, subgroupFeatureArithmeticBit = 1, 4

	memoryHeapDeviceLocalBit      = 1
	memoryPropertyDeviceLocalBit  = 1
	memoryPropertyHostVisibleBit  = 2
	memoryPropertyHostCoherentBit = 4
	memoryPropertyHostCachedBit   = 8

	bufferUsageTransferSrcBit, bufferUsageTransferDstBit, bufferUsageStorageBufferBit = 1, 2, 0x20

	componentTypeFloat16KHR, componentTypeFloat32KHR, scopeSubgroupKHR = 0, 1, 3

	descriptorTypeStorageBuffer                      = 7
	shaderStageComputeBit                            = 0x20
	pipelineShaderStageCreateRequireFullSubgroupsBit = 2
	pipelineBindPointCompute                         = 1

	pipelineStageComputeShaderBit, pipelineStageTransferBit, pipelineStageHostBit = 0x800, 0x1000, 0x4000

	accessShaderReadBit, accessShaderWriteBit     = 0x20, 0x40
	accessTransferReadBit, accessTransferWriteBit = 0x800, 0x1000
	accessHostReadBit, accessHostWriteBit         = 0x2000, 0x4000
)

const (
	structureTypeApplicationInfo                               = 0
	structureTypeInstanceCreateInfo                            = 1
	structureTypeDeviceQueueCreateInfo                         = 2
	structureTypeDeviceCreateInfo                              = 3
	structureTypeSubmitInfo                                    = 4
	structureTypeMemoryAllocateInfo                            = 5
	structureTypeFenceCreateInfo                               = 8
	structureTypeBufferCreateInfo                              = 12
	structureTypeShaderModuleCreateInfo                        = 16
	structureTypePipelineShaderStageCreateInfo                 = 18
	structureTypeComputePipelineCreateInfo                     = 29
	structureTypePipelineLayoutCreateInfo                      = 30
	structureTypeDescriptorSetLayoutCreateInfo                 = 32
	structureTypeDescriptorPoolCreateInfo                      = 33
	structureTypeDescriptorSetAllocateInfo                     = 34
	structureTypeWriteDescriptorSet                            = 35
	structureTypeCommandPoolCreateInfo                         = 39
	structureTypeCommandBufferAllocateInfo                     = 40
	structureTypeCommandBufferBeginInfo                        = 42
	structureTypeMemoryBarrier                                 = 46
	structureTypePhysicalDeviceVulkan11Properties              = 50
	structureTypePhysicalDeviceFeatures2                       = 1000059000
	structureTypePhysicalDeviceProperties2                     = 1000059001
	structureTypePhysicalDeviceMemoryProperties2               = 1000059006
	structureTypePhysicalDeviceShaderFloat16Int8Features       = 1000082000
	structureTypePhysicalDeviceDriverProperties                = 1000196000
	structureTypePhysicalDeviceVulkanMemoryModelFeatures       = 1000211000
	structureTypePhysicalDeviceSubgroupSizeControlFeatures     = 1000225002
	structureTypePhysicalDeviceMemoryBudgetPropertiesEXT       = 1000237000
	structureTypePhysicalDeviceShaderIntegerDotProductFeatures = 1000280000
	structureTypePhysicalDeviceMaintenance4Properties          = 1000413001
	structureTypePhysicalDeviceCooperativeMatrixFeaturesKHR    = 1000506000
	structureTypeCooperativeMatrixPropertiesKHR                = 1000506001
)

// What a device says of itself.
type (
	extensionProperties struct {
		extensionName [256]byte
		_             uint32
	}
	physicalDeviceProperties2 struct {
		sType      uint32
		pNext      *physicalDeviceVulkan11Properties
		properties physicalDeviceProperties
	}
	physicalDeviceProperties struct {
		apiVersion, _, vendorID, deviceID, deviceType uint32
		deviceName                                    [256]byte
		_                                             [16]byte
		limits                                        physicalDeviceLimits
		_                                             [5]uint32
	}
	physicalDeviceLimits struct {
		_                                   [7]uint32
		maxStorageBufferRange, _            uint32
		maxMemoryAllocationCount            uint32
		_                                   [9]uint32
		maxPerStageDescriptorStorageBuffers uint32
		_                                   [34]uint32
		maxComputeSharedMemorySize          uint32
		_                                   [3]uint32
		maxComputeWorkGroupInvocations      uint32
		maxComputeWorkGroupSize             [3]uint32
		_                                   [32]uint64
	}
	physicalDeviceVulkan11Properties struct {
		sType                                                              uint32
		pNext                                                              *physicalDeviceDriverProperties
		deviceUUID                                                         [16]byte
		_                                                                  [8]uint32
		subgroupSize, subgroupSupportedStages, subgroupSupportedOperations uint32
		_                                                                  [6]uint32
		maxMemoryAllocationSize                                            uint64
	}
	physicalDeviceDriverProperties struct {
		sType                  uint32
		pNext                  *physicalDeviceMaintenance4Properties
		_                      uint32
		driverName, driverInfo [256]byte
		_                      uint32
	}
	physicalDeviceMaintenance4Properties struct {
		sType         uint32
		_             uintptr
		maxBufferSize uint64
	}
	physicalDeviceFeatures2 struct {
		sType uint32
		pNext *physicalDeviceShaderIntegerDotProductFeatures
		_     [55]uint32
	}
	physicalDeviceShaderIntegerDotProductFeatures struct {
		sType                   uint32
		pNext                   *physicalDeviceSubgroupSizeControlFeatures
		shaderIntegerDotProduct uint32
	}
	physicalDeviceSubgroupSizeControlFeatures struct {
		sType                   uint32
		pNext                   *physicalDeviceCooperativeMatrixFeaturesKHR
		_, computeFullSubgroups uint32
	}
	physicalDeviceCooperativeMatrixFeaturesKHR struct {
		sType                                                  uint32
		pNext                                                  *physicalDeviceShaderFloat16Int8Features
		cooperativeMatrix, cooperativeMatrixRobustBufferAccess uint32
	}
	physicalDeviceShaderFloat16Int8Features struct {
		sType            uint32
		pNext            *physicalDeviceVulkanMemoryModelFeatures
		shaderFloat16, _ uint32
	}
	physicalDeviceVulkanMemoryModelFeatures struct {
		sType                                              uint32
		_                                                  uintptr
		vulkanMemoryModel, vulkanMemoryModelDeviceScope, _ uint32
	}
	cooperativeMatrixPropertiesKHR struct {
		sType                           uint32
		_                               uintptr
		MSize, NSize, KSize             uint32
		AType, BType, CType, ResultType uint32
		saturatingAccumulation, scope   uint32
	}
	queueFamilyProperties struct {
		queueFlags uint32
		_          [5]uint32
	}
	physicalDeviceMemoryProperties2 struct {
		sType            uint32
		pNext            *physicalDeviceMemoryBudgetPropertiesEXT
		memoryProperties physicalDeviceMemoryProperties
	}
	physicalDeviceMemoryProperties struct {
		memoryTypeCount uint32
		memoryTypes     [32]memoryType
		memoryHeapCount uint32
		memoryHeaps     [16]memoryHeap
	}
	memoryType struct{ propertyFlags, heapIndex uint32 }
	memoryHeap struct {
		size  uint64
		flags uint32
	}
	physicalDeviceMemoryBudgetPropertiesEXT struct {
		sType                 uint32
		_                     uintptr
		heapBudget, heapUsage [16]uint64
	}
)

// Instances and devices.
type (
	applicationInfo struct {
		sType            uint32
		_                uintptr
		pApplicationName *byte
		_                [2]uintptr
		_, apiVersion    uint32
	}
	instanceCreateInfo struct {
		sType                   uint32
		_                       uintptr
		flags                   uint32
		pApplicationInfo        *applicationInfo
		_                       [2]uintptr
		enabledExtensionCount   uint32
		ppEnabledExtensionNames **byte
	}
	deviceQueueCreateInfo struct {
		sType                           uint32
		_                               uintptr
		_, queueFamilyIndex, queueCount uint32
		pQueuePriorities                *float32
	}
	deviceCreateInfo struct {
		sType                   uint32
		pNext                   *physicalDeviceShaderIntegerDotProductFeatures
		_, queueCreateInfoCount uint32
		pQueueCreateInfos       *deviceQueueCreateInfo
		_                       [2]uintptr
		enabledExtensionCount   uint32
		ppEnabledExtensionNames **byte
		_                       uintptr
	}
)

// Memory.
type (
	bufferCreateInfo struct {
		sType    uint32
		_        [2]uintptr
		size     uint64
		usage, _ uint32
		_        [2]uintptr
	}
	memoryRequirements struct {
		size, _        uint64
		memoryTypeBits uint32
	}
	memoryAllocateInfo struct {
		sType           uint32
		_               uintptr
		allocationSize  uint64
		memoryTypeIndex uint32
	}
)

// Kernels.
type (
	shaderModuleCreateInfo struct {
		sType    uint32
		_        [2]uintptr
		codeSize uintptr
		pCode    *uint32
	}
	descriptorSetLayoutBinding struct {
		binding, descriptorType, descriptorCount, stageFlags uint32
		_                                                    uintptr
	}
	descriptorSetLayoutCreateInfo struct {
		sType           uint32
		_               uintptr
		_, bindingCount uint32
		pBindings       *descriptorSetLayoutBinding
	}
	pushConstantRange        struct{ stageFlags, _, size uint32 }
	pipelineLayoutCreateInfo struct {
		sType                  uint32
		_                      uintptr
		_, setLayoutCount      uint32
		pSetLayouts            *uintptr
		pushConstantRangeCount uint32
		pPushConstantRanges    *pushConstantRange
	}
	pipelineShaderStageCreateInfo struct {
		sType               uint32
		_                   uintptr
		flags, stage        uint32
		module              uintptr
		pName               *byte
		pSpecializationInfo *specializationInfo
	}
	specializationInfo struct {
		mapEntryCount uint32
		pMapEntries   *specializationMapEntry
		dataSize      uintptr
		pData         *uint32
	}
	specializationMapEntry struct {
		constantID, offset uint32
		size               uintptr
	}
	computePipelineCreateInfo struct {
		sType  uint32
		_      [2]uintptr
		stage  pipelineShaderStageCreateInfo
		layout uintptr
		_      [2]uintptr
	}
)

// Recordings.
type (
	descriptorPoolSize struct {
		Type            uint32
		descriptorCount uint32
	}
	descriptorPoolCreateInfo struct {
		sType                     uint32
		_                         uintptr
		_, maxSets, poolSizeCount uint32
		pPoolSizes                *descriptorPoolSize
	}
	descriptorSetAllocateInfo struct {
		sType              uint32
		_, descriptorPool  uintptr
		descriptorSetCount uint32
		pSetLayouts        *uintptr
	}
	descriptorBufferInfo struct {
		buffer        uintptr
		offset, Range uint64
	}
	writeDescriptorSet struct {
		sType                                 uint32
		_, dstSet                             uintptr
		_, _, descriptorCount, descriptorType uint32
		_                                     uintptr
		pBufferInfo                           *descriptorBufferInfo
		_                                     uintptr
	}
	commandPoolCreateInfo struct {
		sType               uint32
		_                   uintptr
		_, queueFamilyIndex uint32
	}
	commandBufferAllocateInfo struct {
		sType                 uint32
		_, commandPool        uintptr
		_, commandBufferCount uint32
	}
	commandBufferBeginInfo struct {
		sType uint32
		_     [3]uintptr
	}
	memoryBarrier struct {
		sType                        uint32
		_                            uintptr
		srcAccessMask, dstAccessMask uint32
	}
	bufferCopy      struct{ srcOffset, dstOffset, size uint64 }
	fenceCreateInfo struct {
		sType uint32
		_     [2]uintptr
	}
	submitInfo struct {
		sType              uint32
		_                  [4]uintptr
		commandBufferCount uint32
		pCommandBuffers    *uintptr
		_                  [2]uintptr
	}
)

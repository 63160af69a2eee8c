package vulkan

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/internal/shader"
)

// kernel is a compute pipeline.
type kernel struct{ setLayout, layout, pipeline uintptr }

func (d *device) Load(program shader.Interface, image []byte) (driver.Kernel, error) {
	doing, limits := "loading the kernel "+program.Name, &d.adapter.limits
	most := min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0])
	if program.Threads > int(most) {
		return nil, fmt.Errorf("%s: it has %d threads, but the device allows %d", doing, program.Threads, most)
	}
	mostBuffers := limits.maxPerStageDescriptorStorageBuffers
	if len(program.Buffers) > int(mostBuffers) {
		return nil, fmt.Errorf("%s: it has %d buffers, but the device allows %d", doing, len(program.Buffers), mostBuffers)
	}
	if program.Unit && d.adapter.unit == (unit{}) {
		return nil, fmt.Errorf("%s: it needs cooperative matrices, and the device has none that suit", doing)
	}
	code := make([]uint32, len(image)/4) // a copy, to align it
	if _, err := binary.Decode(image, binary.LittleEndian, code); err != nil || len(code) == 0 || code[0] != spirvMagic {
		return nil, fmt.Errorf("%s: its image is not SPIR-V", doing)
	}
	need, mostShared := sharedBytes(code), limits.maxComputeSharedMemorySize
	if need > uint64(mostShared) {
		return nil, fmt.Errorf("%s: it needs %d bytes of shared memory, but the device has %d; use another --device", doing, need, mostShared)
	}
	k := &kernel{}
	err := d.layOut(doing, k, program)
	if err == nil {
		k.pipeline, err = d.compile(doing, k.layout, program, code)
	}
	if err != nil {
		d.unload(k)
		return nil, err
	}
	d.kernels = append(d.kernels, k)
	return k, nil
}

func (d *device) layOut(doing string, k *kernel, program shader.Interface) (err error) {
	bindings := make([]descriptorSetLayoutBinding, len(program.Buffers))
	for i := range bindings {
		bindings[i] = descriptorSetLayoutBinding{binding: uint32(i), descriptorType: descriptorTypeStorageBuffer, descriptorCount: 1, stageFlags: shaderStageComputeBit}
	}
	k.setLayout, err = create(doing, d.vk.CreateDescriptorSetLayout, d.handle, &descriptorSetLayoutCreateInfo{
		sType: structureTypeDescriptorSetLayoutCreateInfo, bindingCount: uint32(len(bindings)), pBindings: unsafe.SliceData(bindings),
	})
	if err != nil {
		return err
	}
	k.layout, err = create(doing, d.vk.CreatePipelineLayout, d.handle, &pipelineLayoutCreateInfo{
		sType: structureTypePipelineLayoutCreateInfo, setLayoutCount: 1, pSetLayouts: &k.setLayout,
		pushConstantRangeCount: uint32(min(len(program.Params), 1)),
		pPushConstantRanges:    &pushConstantRange{stageFlags: shaderStageComputeBit, size: uint32(4 * len(program.Params))},
	})
	return err
}

// compile passes no pipeline cache: no kernel is loaded twice, and between runs the drivers keep their own on disk.
func (d *device) compile(doing string, layout uintptr, program shader.Interface, code []uint32) (pipeline uintptr, err error) {
	module, err := create(doing, d.vk.CreateShaderModule, d.handle, &shaderModuleCreateInfo{
		sType: structureTypeShaderModuleCreateInfo, codeSize: uintptr(4 * len(code)), pCode: &code[0],
	})
	if err != nil {
		return 0, err
	}
	defer d.destroy(d.vk.DestroyShaderModule, module)
	info := &computePipelineCreateInfo{sType: structureTypeComputePipelineCreateInfo, layout: layout, stage: pipelineShaderStageCreateInfo{
		sType: structureTypePipelineShaderStageCreateInfo, stage: shaderStageComputeBit, module: module, pName: dynlib.CString("main"),
	}}
	// Left to itself, Intel's driver runs subgroups narrower than it says.
	if a := d.adapter; a.subgroups.computeFullSubgroups != 0 && program.Threads%int(a.more.subgroupSize) == 0 {
		info.stage.flags = pipelineShaderStageCreateRequireFullSubgroupsBit
	}
	if program.Unit {
		info.stage.pSpecializationInfo = d.adapter.unit.constants()
	}
	err = check(doing, d.vk.CreateComputePipelines.Call(d.handle, 0, 1, uintptr(unsafe.Pointer(info)), 0, uintptr(unsafe.Pointer(&pipeline))))
	return pipeline, err
}

func (d *device) unload(k *kernel) {
	d.destroy(d.vk.DestroyPipeline, k.pipeline)
	d.destroy(d.vk.DestroyPipelineLayout, k.layout)
	d.destroy(d.vk.DestroyDescriptorSetLayout, k.setLayout)
}

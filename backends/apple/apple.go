// Package apple runs models on a Mac's GPU, through Metal. It sends Objective-C
// messages itself, so the same code runs against a stand-in on Linux.
//
// Metal runs a command buffer only once. An indirect one can be kept, but holds no copies or inline parameters. llama.cpp and MLX
// refill theirs too, though they start the GPU meanwhile, which gave a 1B model 5% (https://github.com/ggml-
// org/llama.cpp/pull/9698); Jacquard does not.
package apple

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
)

const api = "metal"

// Values of MTLGPUFamily. A GPU supports its own and all earlier ones of its line.
const (
	familyApple7  = 1007 // M1
	familyApple10 = 1010 // M5
	familyMac2    = 2002
	familyMetal4  = 5002
)

// New returns the back end. The library is the path of one that stands in for Apple's frameworks, or "" for those.
func New(library string) plugin.Backend { return gpu.New(metal(library)) }

// metal is the driver. It is the path of a stand-in, or "" for the system's frameworks.
type metal string

func (metal) API() string { return api }

func (m metal) Probe() ([]capabilities.Device, error) {
	s, err := load(string(m))
	if err != nil {
		return nil, err
	}
	defer s.pool()()
	gpus, err := s.gpus()
	return lo.Map(gpus, facts), err
}

func (m metal) Open(index int) (driver.Device, error) {
	s, err := load(string(m))
	if err != nil {
		return nil, err
	}
	defer s.pool()()
	gpus, err := s.gpus()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(gpus) {
		return nil, fmt.Errorf("there is no device %s:%d: the last is %[1]s:%[3]d", api, index, len(gpus)-1)
	}
	return open(gpus[index])
}

// gpus lists those that can run the kernels, the system's choice first, or says why none can. They last as long as the pool.
func (s *system) gpus() ([]object, error) {
	all := []object{object{s, s.defaultDevice.Call()}.get("autorelease")}
	array := object{s, s.allDevices.Call()}.get("autorelease")
	for i := range array.send("count") {
		all = append(all, array.get("objectAtIndex:", i))
	}
	all = slices.DeleteFunc(all, func(gpu object) bool { return gpu.id == 0 })
	all = lo.UniqBy(all, func(gpu object) uintptr { return gpu.send("registryID") })
	fit, unfit := lo.FilterReject(all, func(gpu object, _ int) bool { return supports(gpu, familyApple7) || supports(gpu, familyMac2) })
	switch {
	case len(all) == 0:
		return nil, errors.New("this Mac shows no Metal device")
	case len(fit) == 0:
		names := lo.Map(unfit, func(gpu object, _ int) string { return gpu.text("name") })
		return nil, fmt.Errorf("the kernels need sums over SIMD groups, which %s cannot do", strings.Join(names, " and "))
	}
	return fit, nil
}

func supports(gpu object, family uintptr) bool { return gpu.is("supportsFamily:", family) }

func facts(gpu object, index int) capabilities.Device {
	s := gpu.system
	d := capabilities.Device{
		API: api, Index: index, Name: gpu.text("name"), Emulated: s.standIn,
		Driver: "macOS " + s.class("NSProcessInfo").get("processInfo").text("operatingSystemVersionString"),
		Memory: int64(gpu.send("recommendedMaxWorkingSetSize")),
		// Earlier chips take Metal 4's tensor calls too, but have no units for them.
		HasTensor: supports(gpu, familyMetal4) && supports(gpu, familyApple10),
		// SIMD-group matrices came with the M1, and no other maker's GPU has them.
		NoMatrixUnit: !supports(gpu, familyApple7),
	}
	// Before macOS 14 the matrix goes by the name. The GPU family would not do: M3 and M4 share one.
	if gpu.knows("architecture") {
		d.Arch = gpu.get("architecture").text("name")
	}
	return d
}

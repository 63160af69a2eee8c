package nvidia

import (
	"cmp"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/backends/internal/stream"
)

// oldestVersion is CUDA 11.4, which has all the functions below and reads the PTX that tools/kernelgen writes.
const oldestVersion version = 11040

type version int32

func (v version) String() string { return fmt.Sprintf("CUDA %d.%d", v/1000, v%1000/10) }

type library struct {
	stream.Library
	version version

	attribute, uuid                           stream.Function
	retainContext, setContext, releaseContext stream.Function
	loadModule                                stream.Function
}

func nameOf(path string) string {
	if runtime.GOOS == "windows" {
		return cmp.Or(path, "nvcuda.dll")
	}
	return cmp.Or(path, "libcuda.so.1")
}

// Missing implements driver.Installed.
func (c cuda) Missing() bool { return dynlib.Missing(nameOf(c.path)) }

// load returns the library at a path, or the system's, ready for use.
func load(path string) (l *library, err error) {
	l = &library{}
	l.Describe = l.describe
	if l.Library.Library, err = dynlib.Open(nameOf(path)); err != nil {
		return nil, fmt.Errorf("NVIDIA's driver is needed: %w", err)
	}
	// The version comes first, since it says better than a missing function what is wrong.
	var initialise, getVersion stream.Function
	if err := l.Bind(map[string]*stream.Function{"cuInit": &initialise, "cuDriverGetVersion": &getVersion}); err != nil {
		return nil, err
	}
	if err := initialise.Call(0); err != nil {
		return nil, err
	}
	if err := getVersion.Call(uintptr(unsafe.Pointer(&l.version))); err != nil {
		return nil, err
	}
	if l.version < oldestVersion {
		return nil, fmt.Errorf("NVIDIA's driver is for %v, but %v is needed: install release 470 or later", l.version, oldestVersion)
	}
	return l, l.Bind(l.functions())
}

// A name without its _v2 would be found too, but takes 32-bit sizes.
func (l *library) functions() map[string]*stream.Function {
	return map[string]*stream.Function{
		"cuDeviceGetCount":             &l.DeviceCount,
		"cuDeviceGet":                  &l.Device,
		"cuDeviceGetName":              &l.DeviceName,
		"cuDeviceTotalMem_v2":          &l.DeviceMemory,
		"cuDeviceGetAttribute":         &l.attribute,
		"cuDeviceGetUuid_v2":           &l.uuid,
		"cuDevicePrimaryCtxRetain":     &l.retainContext,
		"cuCtxSetCurrent":              &l.setContext,
		"cuDevicePrimaryCtxRelease_v2": &l.releaseContext,
		"cuMemGetInfo_v2":              &l.MemoryInfo,
		"cuMemAlloc_v2":                &l.Allocate,
		"cuMemFree_v2":                 &l.Free,
		"cuMemHostAlloc":               &l.AllocateHost,
		"cuMemFreeHost":                &l.FreeHost,
		"cuMemcpyHtoDAsync_v2":         &l.CopyToDevice,
		"cuMemcpyDtoHAsync_v2":         &l.CopyToHost,
		"cuMemcpyDtoDAsync_v2":         &l.CopyOnDevice,
		"cuModuleLoadDataEx":           &l.loadModule,
		"cuModuleGetFunction":          &l.GetFunction,
		"cuModuleUnload":               &l.UnloadModule,
		"cuLaunchKernel":               &l.Launch,
		"cuStreamCreate":               &l.CreateStream,
		"cuStreamSynchronize":          &l.Wait,
		"cuStreamDestroy_v2":           &l.DestroyStream,
		"cuStreamBeginCapture_v2":      &l.Graphs.BeginCapture,
		"cuStreamEndCapture":           &l.Graphs.EndCapture,
		"cuGraphInstantiateWithFlags":  &l.Graphs.Instantiate,
		"cuGraphDestroy":               &l.Graphs.Destroy,
		"cuGraphLaunch":                &l.Graphs.Launch,
		"cuGraphExecDestroy":           &l.Graphs.DestroyInstance,
	}
}

func (l *library) describe(status int32) string {
	const stub = 34 // whose cuGetErrorString fails like all its functions
	if status == stub {
		return "this is the CUDA toolkit's stub, and not the driver's library; take its folder off the library path"
	}
	var text uintptr
	if getText := l.Find("cuGetErrorString"); getText != 0 {
		getText.Call(uintptr(status), uintptr(unsafe.Pointer(&text)))
	}
	return cmp.Or(dynlib.String(text), "unknown error")
}

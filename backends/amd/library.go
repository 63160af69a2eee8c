package amd

import (
	"cmp"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/backends/internal/stream"
)

// genericVersion is the first runtime that loads a code object for a generic target.
const genericVersion version = 60400000

type version int32

func (v version) String() string { return fmt.Sprintf("HIP %d.%d", v/1e7, v/1e5%100) }

type library struct {
	stream.Library
	version version

	initialise, getVersion, properties, setDevice, loadModule stream.Function
}

// systemNames are those of HIP 7 and 6. ROCm's own installer leaves its folder off the library path.
func systemNames() []string {
	if runtime.GOOS == "windows" {
		return []string{"amdhip64_7.dll", "amdhip64_6.dll"}
	}
	return []string{"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so"}
}

// load returns the library at a path, or the system's, ready for use.
func load(path string) (l *library, err error) {
	names := []string{path}
	if path == "" {
		names = systemNames()
	}
	l = &library{}
	l.ArgumentsEnd, l.Describe = 3, l.describe
	if l.Library.Library, err = dynlib.Open(names...); err == nil {
		err = l.Bind(l.functions())
	}
	if err != nil {
		return nil, fmt.Errorf("the HIP runtime of ROCm 6 or later is needed: %w", err)
	}
	if err := l.initialise.Call(0); err != nil {
		return nil, err
	}
	return l, l.getVersion.Call(uintptr(unsafe.Pointer(&l.version)))
}

func (l *library) functions() map[string]*stream.Function {
	return map[string]*stream.Function{
		"hipInit":                     &l.initialise,
		"hipRuntimeGetVersion":        &l.getVersion,
		"hipGetDeviceCount":           &l.DeviceCount,
		"hipDeviceGet":                &l.Device,
		"hipDeviceGetName":            &l.DeviceName,
		"hipDeviceTotalMem":           &l.DeviceMemory,
		"hipGetDevicePropertiesR0600": &l.properties, // the bare name fills the struct of ROCm 5
		"hipSetDevice":                &l.setDevice,
		"hipMemGetInfo":               &l.MemoryInfo,
		"hipMalloc":                   &l.Allocate,
		"hipFree":                     &l.Free,
		"hipHostMalloc":               &l.AllocateHost,
		"hipHostFree":                 &l.FreeHost,
		"hipMemcpyHtoDAsync":          &l.CopyToDevice,
		"hipMemcpyDtoHAsync":          &l.CopyToHost,
		"hipMemcpyDtoDAsync":          &l.CopyOnDevice,
		"hipModuleLoadData":           &l.loadModule,
		"hipModuleGetFunction":        &l.GetFunction,
		"hipModuleUnload":             &l.UnloadModule,
		"hipModuleLaunchKernel":       &l.Launch,
		"hipStreamCreateWithFlags":    &l.CreateStream,
		"hipStreamSynchronize":        &l.Wait,
		"hipStreamDestroy":            &l.DestroyStream,
	}
}

func (l *library) describe(status int32) string {
	var text uintptr
	if getText := l.Find("hipGetErrorString"); getText != 0 {
		text = getText.Call(uintptr(status))
	}
	return cmp.Or(dynlib.String(text), "unknown error")
}

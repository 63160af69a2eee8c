package amd

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/backends/internal/stream"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

// genericVersion is the first runtime that loads a code object for a generic target.
const genericVersion version = 60400000

type version int32

func (v version) String() string { return fmt.Sprintf("HIP %d.%d", v/1e7, v/1e5%100) }

func parseVersion(text string) (v version, ok bool) {
	var major, minor version
	_, err := fmt.Sscanf(text, "HIP %d.%d", &major, &minor)
	return major*1e7 + minor*1e5, err == nil
}

type library struct {
	stream.Library
	version version

	initialise, getVersion, properties, setDevice, loadModule stream.Function
}

// systemNames are those of HIP 7 and 6. ROCm's own installer leaves its folder off the library path. On Windows
// the display driver brings a runtime, and the SDK may bring one that the driver lacks.
func systemNames(system string, env map[string]string) []string {
	if system != "windows" {
		return []string{"libamdhip64.so.7", "libamdhip64.so.6", "/opt/rocm/lib/libamdhip64.so"}
	}
	const seven, six = "amdhip64_7.dll", "amdhip64_6.dll"
	names := []string{seven, six}
	if sdk := env["HIP_PATH"]; filepath.IsAbs(sdk) { // a relative one would turn on the current folder
		names = append(names, filepath.Join(sdk, "bin", seven), filepath.Join(sdk, "bin", six))
	}
	return names
}

func namesOf(path string) []string {
	if path == "" {
		return systemNames(runtime.GOOS, environ.Read().Vars)
	}
	return []string{path}
}

// Missing implements driver.Installed.
func (h hip) Missing() bool { return dynlib.Missing(namesOf(h.path)...) }

// load returns the library at a path, or the system's, ready for use.
func load(path string) (l *library, err error) {
	l = &library{}
	l.ArgumentsEnd, l.Describe = 3, l.describe
	if l.Library.Library, err = dynlib.Open(namesOf(path)...); err == nil {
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
		"hipInit":                      &l.initialise,
		"hipRuntimeGetVersion":         &l.getVersion,
		"hipGetDeviceCount":            &l.DeviceCount,
		"hipDeviceGet":                 &l.Device,
		"hipDeviceGetName":             &l.DeviceName,
		"hipDeviceTotalMem":            &l.DeviceMemory,
		"hipGetDevicePropertiesR0600":  &l.properties, // the bare name fills the struct of ROCm 5
		"hipSetDevice":                 &l.setDevice,
		"hipMemGetInfo":                &l.MemoryInfo,
		"hipMalloc":                    &l.Allocate,
		"hipFree":                      &l.Free,
		"hipHostMalloc":                &l.AllocateHost,
		"hipHostFree":                  &l.FreeHost,
		"hipMemcpyHtoDAsync":           &l.CopyToDevice,
		"hipMemcpyDtoHAsync":           &l.CopyToHost,
		"hipMemcpyDtoDAsync":           &l.CopyOnDevice,
		"hipModuleLoadData":            &l.loadModule,
		"hipModuleGetFunction":         &l.GetFunction,
		"hipModuleUnload":              &l.UnloadModule,
		"hipModuleLaunchKernel":        &l.Launch,
		"hipStreamCreateWithFlags":     &l.CreateStream,
		"hipStreamSynchronize":         &l.Wait,
		"hipStreamDestroy":             &l.DestroyStream,
		"hipStreamBeginCapture":        &l.Graphs.BeginCapture,
		"hipStreamEndCapture":          &l.Graphs.EndCapture,
		"hipGraphInstantiateWithFlags": &l.Graphs.Instantiate,
		"hipGraphDestroy":              &l.Graphs.Destroy,
		"hipGraphLaunch":               &l.Graphs.Launch,
		"hipGraphExecDestroy":          &l.Graphs.DestroyInstance,
	}
}

func (l *library) describe(status int32) string {
	var text uintptr
	if getText := l.Find("hipGetErrorString"); getText != 0 {
		text = getText.Call(uintptr(status))
	}
	return cmp.Or(dynlib.String(text), "unknown error")
}

// Package vulkan runs models on any GPU that has a Vulkan driver.
package vulkan

import (
	"fmt"
	"path"
	"runtime"
	"unsafe"

	"github.com/samber/lo"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/sys/environ"
)

const api = "vulkan"

// New returns the back end. The library is the path of Vulkan's loader, or "" for the system's.
func New(library string) plugin.Backend { return gpu.New(loader(library)) }

// loader is the driver. It is the path of Vulkan's loader, or "" for the system's.
type loader string

func (loader) API() string { return api }

func (l loader) Probe() ([]capabilities.Device, error) {
	in, err := l.start()
	if err != nil {
		return nil, err
	}
	defer in.destroy()
	adapters, err := in.adapters()
	return lo.Map(adapters, (*adapter).facts), err
}

func (l loader) Open(index int) (driver.Device, error) {
	in, err := l.start()
	if err != nil {
		return nil, err
	}
	adapters, err := in.adapters()
	if err == nil && (index < 0 || index >= len(adapters)) {
		err = fmt.Errorf("there is no device %s:%d: the last is %[1]s:%[3]d", api, index, len(adapters)-1)
	}
	if err != nil {
		in.destroy()
		return nil, err
	}
	return open(adapters[index])
}

func (l loader) names(system string, env map[string]string) (names []string) {
	switch {
	case l != "":
		return []string{string(l)}
	case system == "windows":
		return []string{"vulkan-1.dll"}
	case system != "darwin":
		return []string{"libvulkan.so.1"}
	}
	// macOS seeks a bare name in the current folder, and in none of those where the SDK, Homebrew and MacPorts install.
	folders := []string{"/opt/homebrew", "/usr/local", "/opt/local"}
	if sdk := env["VULKAN_SDK"]; path.IsAbs(sdk) {
		folders = append([]string{sdk}, folders...)
	}
	for _, name := range []string{"libvulkan.1.dylib", "libMoltenVK.dylib"} {
		for _, folder := range folders {
			names = append(names, path.Join(folder, "lib", name))
		}
	}
	return names
}

// Missing implements driver.Installed.
func (l loader) Missing() bool { return dynlib.Missing(l.names(runtime.GOOS, environ.Read().Vars)...) }

// instance is a connection to all the installed drivers. A probe and each open device have their own.
type instance struct {
	vk     instanceFunctions
	handle uintptr
	// listShapes gives a device's cooperative matrices. It is 0 if no driver has any.
	listShapes dynlib.Function
}

func (l loader) start() (*instance, error) {
	library, err := dynlib.Open(l.names(runtime.GOOS, environ.Read().Vars)...)
	if err != nil {
		return nil, err
	}
	var lookUp dynlib.Function
	if err := library.Bind(map[string]*dynlib.Function{"vkGetInstanceProcAddr": &lookUp}); err != nil {
		return nil, err
	}
	var vk loaderFunctions
	if err := bind(&vk, lookUp, 0); err != nil {
		return nil, err
	}
	info := &instanceCreateInfo{sType: structureTypeInstanceCreateInfo, pApplicationInfo: &applicationInfo{
		sType: structureTypeApplicationInfo, pApplicationName: dynlib.CString("Jacquard"), apiVersion: apiVersion13,
	}}
	// Without this the loader hides drivers that translate to another API, such as MoltenVK.
	found := offered(vk.EnumerateInstanceExtensionProperties, []uintptr{0}, "VK_KHR_portability_enumeration")
	if found != nil {
		info.flags = instanceCreateEnumeratePortabilityBitKHR
		info.enabledExtensionCount, info.ppEnabledExtensionNames = found.forC()
	}
	in := &instance{}
	if err := check("starting Vulkan", vk.CreateInstance.Call(uintptr(unsafe.Pointer(info)), 0, uintptr(unsafe.Pointer(&in.handle)))); err != nil {
		return nil, err
	}
	if err := bind(&in.vk, lookUp, in.handle); err != nil {
		in.destroy()
		return nil, err
	}
	in.listShapes = dynlib.Function(lookUp.Call(in.handle, uintptr(unsafe.Pointer(dynlib.CString("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")))))
	return in, nil
}

func (in *instance) destroy() {
	if in.vk.DestroyInstance != 0 {
		in.vk.DestroyInstance.Call(in.handle, 0)
	}
}

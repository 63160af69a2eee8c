// Package amd is the back end for HIP. It needs only ROCm's runtime, which loads the embedded code objects.
package amd

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/backends/internal/stream"
	"github.com/jacquard/jacquard/capabilities"
	"github.com/jacquard/jacquard/core/plugin"
	"github.com/jacquard/jacquard/internal/shader"
)

// New returns the back end. The library is the path of the HIP runtime, or "" for the system's.
func New(library string) plugin.Backend { return gpu.New(hip{library}) }

// hip is the driver over the library at a path, or over the system's.
type hip struct{ path string }

func (hip) API() string { return "hip" }

// Probe gives no UUID, since HIP's is not the one that Vulkan gives for the same card.
func (h hip) Probe() ([]capabilities.Device, error) {
	l, err := load(h.path)
	if err != nil {
		return nil, err
	}
	common := capabilities.Device{API: h.API(), Vendor: "amd", Driver: l.version.String()}
	return l.Probe(common, func(handle uintptr, facts *capabilities.Device) (err error) {
		facts.Arch, err = l.arch(handle)
		return err
	})
}

// arch returns a chip's name without its settings: gfx90a, of gfx90a:sramecc+:xnack-. Our code objects suit any.
func (l *library) arch(handle uintptr) (string, error) {
	var properties struct {
		_    [1160 / 8]uint64
		arch [256]byte
		_    [4096]byte // the rest, and room to grow
	}
	err := l.properties.Call(uintptr(unsafe.Pointer(&properties)), handle)
	arch, _, _ := strings.Cut(dynlib.Text(properties.arch[:]), ":")
	return arch, err
}

// Supports implements plugin.Selective.
func (hip) Supports(d capabilities.Device) error {
	chip, _, _ := strings.Cut(d.Arch, ":")
	target := shader.ForChip(chip)
	if target == "" && strings.HasPrefix(d.Arch, "gfx") {
		return fmt.Errorf("no HIP kernels are built for a %s: use --device vulkan, or else the CPU", d.Arch)
	}
	if v, known := parseVersion(d.Driver); known && target.Generic() && v < genericVersion {
		return fmt.Errorf("the kernels for a %s need %v or later, and this is %v: upgrade ROCm, or use --device vulkan", d.Arch, genericVersion, v)
	}
	return nil
}

func (h hip) Open(index int) (driver.Device, error) {
	l, err := load(h.path)
	if err != nil {
		return nil, err
	}
	handle, err := l.Handle(index)
	if err != nil {
		return nil, err
	}
	arch, err := l.arch(handle)
	if err != nil {
		return nil, err
	}
	if err := h.Supports(capabilities.Device{Arch: arch, Driver: l.version.String()}); err != nil {
		return nil, err
	}
	if err := l.setDevice.Call(uintptr(index)); err != nil {
		return nil, err
	}
	// The runtime may read a code object again for as long as it is loaded.
	var objects [][]byte
	return l.Open(stream.Context{
		// An APU is no device of the system's memory: it is held to a carve-out or a quota, which HIP reports rightly.
		Target: shader.ForChip(arch),
		LoadModule: func(object []byte) (module uintptr, err error) {
			object = slices.Clone(object)
			objects = append(objects, object)
			err = l.loadModule.Call(uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(unsafe.SliceData(object))))
			return module, err
		},
		Release: func() error { return nil },
	})
}

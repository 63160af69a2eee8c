// Package nvidia is the back end for CUDA. It needs only NVIDIA's driver, which compiles the embedded PTX.
package nvidia

import (
	"errors"
	"fmt"
	"runtime"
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

// New returns the back end. The library is the path of NVIDIA's driver library, or "" for the system's.
func New(library string) plugin.Backend { return gpu.New(cuda{library}) }

// cuda is the driver over the library at a path, or over the system's.
type cuda struct{ path string }

func (cuda) API() string { return "cuda" }

func (c cuda) Probe() ([]capabilities.Device, error) {
	l, err := load(c.path)
	if err != nil {
		return nil, err
	}
	common := capabilities.Device{API: c.API(), Vendor: "nvidia", Driver: l.version.String()}
	return l.Probe(common, func(handle uintptr, facts *capabilities.Device) error {
		var id [16]byte
		major, minor, err := l.capability(handle)
		err = errors.Join(err, l.uuid.Call(uintptr(unsafe.Pointer(&id)), handle))
		facts.Arch, facts.UUID = fmt.Sprintf("%d.%d", major, minor), fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
		return err
	})
}

func (l *library) capability(handle uintptr) (major, minor int32, err error) {
	const ofMajor, ofMinor = 75, 76
	err = errors.Join(
		l.attribute.Call(uintptr(unsafe.Pointer(&major)), ofMajor, handle),
		l.attribute.Call(uintptr(unsafe.Pointer(&minor)), ofMinor, handle),
	)
	return major, minor, err
}

// Supports implements plugin.Selective.
func (cuda) Supports(d capabilities.Device) error {
	var major, minor int
	n, _ := fmt.Sscanf(d.Arch, "%d.%d", &major, &minor)
	if n == 2 && 10*major+minor < shader.OldestCapability {
		return fmt.Errorf("the CUDA kernels need the int8 dot product of compute capability 6.1, and this GPU has %s: use --device vulkan", d.Arch)
	}
	return nil
}

func (c cuda) Open(index int) (driver.Device, error) {
	l, err := load(c.path)
	if err != nil {
		return nil, err
	}
	handle, err := l.Handle(index)
	if err != nil {
		return nil, err
	}
	major, minor, err := l.capability(handle)
	if err != nil {
		return nil, err
	}
	if err := c.Supports(capabilities.Device{Arch: fmt.Sprintf("%d.%d", major, minor)}); err != nil {
		return nil, err
	}
	const isIntegrated = 18
	var integrated int32
	if err := l.attribute.Call(uintptr(unsafe.Pointer(&integrated)), isIntegrated, handle); err != nil {
		return nil, err
	}
	var context uintptr
	if err := l.retainContext.Call(uintptr(unsafe.Pointer(&context)), handle); err != nil {
		return nil, err
	}
	release := func() error { return l.releaseContext.Call(handle) }
	if err := l.setContext.Call(context); err != nil {
		return nil, errors.Join(err, release())
	}
	return l.Open(stream.Context{Target: shader.PTX, SystemMemory: integrated != 0, LoadModule: l.compile, Release: release})
}

// compile has the driver build PTX for the current device. The driver keeps the result in a cache of its own.
func (l *library) compile(ptx []byte) (module uintptr, err error) {
	const errorLog, errorLogSize = 5, 6
	log := new([4096]byte)
	var pinner runtime.Pinner
	pinner.Pin(log)
	defer pinner.Unpin()
	options, values := [...]int32{errorLog, errorLogSize}, [...]uintptr{uintptr(unsafe.Pointer(log)), uintptr(len(log))}
	err = l.loadModule.Call(uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(dynlib.CString(string(ptx)))),
		uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values)))
	text := strings.TrimSpace(dynlib.Text(log[:]))
	if err != nil && text != "" {
		err = fmt.Errorf("%w; the compiler of %v says: %s", err, l.version, text)
	}
	return module, err
}

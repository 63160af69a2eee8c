package stream

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/sys/host"
)

// Context is a device that is current on this thread.
type Context struct {
	Target shader.Target
	// SystemMemory says that it allocates from all of the system's memory. Its driver
	// then counts the page cache, which a mapped model has just filled, as taken.
	SystemMemory bool
	// LoadModule loads an image for that target.
	LoadModule func(image []byte) (module uintptr, err error)
	// Release gives the device up.
	Release func() error
}

// device does all its work in order, in one stream.
type device struct {
	library *Library
	context Context
	stream  uintptr
	modules []uintptr
}

// Open takes over a context, which it releases if it fails.
func (l *Library) Open(context Context) (driver.Device, error) {
	const nonBlocking = 1 // it does not wait for other users of the device in this process
	var stream uintptr
	if err := l.CreateStream.Call(uintptr(unsafe.Pointer(&stream)), nonBlocking); err != nil {
		return nil, errors.Join(err, context.Release())
	}
	return &device{library: l, context: context, stream: stream}, nil
}

func (d *device) Limits() driver.Limits {
	var free, total int64
	if d.context.SystemMemory {
		free = host.Available()
	}
	if free == 0 {
		// A device that cannot say has nothing left.
		_ = d.library.MemoryInfo.Call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	}
	// The APIs set no bounds of their own, but kernels count in 32 bits.
	return driver.Limits{Target: d.context.Target, Free: free, MaxAllocation: 1 << 40, MaxBuffer: driver.LargestBuffer, Shared: d.context.SystemMemory}
}

type memory struct {
	address uintptr
	host    bool
	free    *Function
}

// Free fails only on a lost device, whose memory goes when it is closed.
func (m *memory) Free() { _ = m.free.Call(m.address) }

func (d *device) Allocate(bytes int) (driver.Memory, error) {
	m := &memory{free: &d.library.Free}
	if err := d.library.Allocate.Call(uintptr(unsafe.Pointer(&m.address)), uintptr(bytes)); err != nil {
		return nil, err
	}
	return m, nil
}

func (d *device) AllocateHost(bytes int) (driver.Memory, []byte, error) {
	m := &memory{host: true, free: &d.library.FreeHost}
	if err := d.library.AllocateHost.Call(uintptr(unsafe.Pointer(&m.address)), uintptr(bytes), 0); err != nil {
		return nil, nil, err
	}
	return m, dynlib.Bytes(m.address, bytes), nil
}

type kernel struct {
	function uintptr
	threads  int
}

func (d *device) Load(program shader.Interface, image []byte) (driver.Kernel, error) {
	k := &kernel{threads: program.Threads}
	module, err := d.context.LoadModule(image)
	if err == nil {
		d.modules = append(d.modules, module)
		err = d.library.GetFunction.Call(uintptr(unsafe.Pointer(&k.function)), module, uintptr(unsafe.Pointer(dynlib.CString(program.Name))))
	}
	if err != nil {
		return nil, fmt.Errorf("loading the kernel %s: %w", program.Name, err)
	}
	return k, nil
}

func (d *device) Close() error {
	var errs []error
	for _, module := range d.modules {
		errs = append(errs, d.library.UnloadModule.Call(module))
	}
	err := errors.Join(append(errs, d.library.DestroyStream.Call(d.stream), d.context.Release())...)
	if errors.Is(err, driver.ErrLost) {
		return nil // the run that lost it has said so
	}
	return err
}

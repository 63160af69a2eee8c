package apple

import (
	"errors"
	"fmt"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/internal/shader"
)

// Values of MTLResourceOptions.
const storageShared, storagePrivate = 0, 2 << 4

// device is an MTLDevice with one queue.
type device struct {
	*system
	gpu, queue object
	pipelines  []object
	// On appleSilicon dispatches overlap unless a barrier parts them. Other makers' GPUs run them in turn.
	appleSilicon bool
	// lost is why nothing more can run.
	lost error
}

func open(gpu object) (driver.Device, error) {
	queue := gpu.get("newCommandQueue")
	if queue.id == 0 {
		return nil, errors.New("opening the device: Metal gave no command queue")
	}
	return &device{system: gpu.system, gpu: gpu.get("retain"), queue: queue, appleSilicon: supports(gpu, familyApple7)}, nil
}

func (d *device) Limits() driver.Limits {
	defer d.pool()()
	largest := int(d.gpu.send("maxBufferLength")) &^ (driver.Alignment - 1)
	return driver.Limits{
		Target: shader.Metal, MaxAllocation: largest, MaxBuffer: min(largest, driver.LargestBuffer),
		Free:   max(0, int64(d.gpu.send("recommendedMaxWorkingSetSize"))-int64(d.gpu.send("currentAllocatedSize"))),
		Shared: d.appleSilicon,
	}
}

// memory is an MTLBuffer.
type memory struct{ object }

func (d *device) Allocate(bytes int) (driver.Memory, error) {
	defer d.pool()()
	buffer, err := d.newBuffer(bytes, storagePrivate)
	if err != nil {
		return nil, err
	}
	return &memory{buffer}, nil
}

func (d *device) AllocateHost(bytes int) (driver.Memory, []byte, error) {
	defer d.pool()()
	buffer, err := d.newBuffer(bytes, storageShared)
	if err != nil {
		return nil, nil, err
	}
	return &memory{buffer}, dynlib.Bytes(buffer.send("contents"), bytes), nil
}

// newBuffer checks the limits itself: Metal would allocate past them, and then swap or fail when the memory is used.
func (d *device) newBuffer(bytes int, storage uintptr) (object, error) {
	switch limits := d.Limits(); {
	case bytes > limits.MaxAllocation:
		return object{}, fmt.Errorf("allocating %d bytes: %w: it gives at most %d at once", bytes, driver.ErrOutOfMemory, limits.MaxAllocation)
	case int64(bytes) > limits.Free:
		return object{}, fmt.Errorf("allocating %d bytes: %w: %d are left", bytes, driver.ErrOutOfMemory, limits.Free)
	}
	buffer := d.gpu.get("newBufferWithLength:options:", uintptr(bytes), storage)
	if buffer.id == 0 {
		return buffer, fmt.Errorf("allocating %d bytes: %w", bytes, driver.ErrOutOfMemory)
	}
	return buffer, nil
}

func (m *memory) Free() {
	defer m.system.pool()()
	m.release()
}

func bufferOf(b driver.Buffer) uintptr { return b.Memory.(*memory).id }

func (d *device) Close() error {
	defer d.pool()()
	for i := range d.pipelines {
		d.pipelines[i].release()
	}
	d.queue.release()
	d.gpu.release()
	return nil
}

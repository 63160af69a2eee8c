package gpu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jacquard/jacquard"
	"github.com/jacquard/jacquard/backends/gpu"
	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/backends/nvidia"
	"github.com/jacquard/jacquard/internal/shader"
	"github.com/jacquard/jacquard/internal/testkit/standin"
)

// spy lies over a driver. It counts what the executor asks for, and can narrow the limits or fail.
type spy struct {
	driver.Driver
	narrow func(*driver.Limits)
	// fail, if not nil, is asked before each call that can fail.
	fail func(call string) error
	// held counts devices and recordings that have not been freed.
	records, runs, held int
	// allocated is the bytes on the device.
	allocated int
	// launched names the programs in the last recording.
	launched []string
	names    map[driver.Kernel]string
}

// newSpy is over the CUDA stand-in, which itself fails the test on a write past a buffer or a call from another thread.
func newSpy(t *testing.T) *spy {
	s := &spy{Driver: gpu.DriverOf(nvidia.New(standin.CUDA(t, standin.Options{}))), names: map[driver.Kernel]string{}}
	t.Cleanup(func() { assert.Zero(t, s.held+s.allocated, "leaked") })
	return s
}

func (s *spy) options(more ...jacquard.Option) []jacquard.Option {
	return append(more, jacquard.WithEnvironment(nil), jacquard.WithPlugins(gpu.New(s)), jacquard.WithDevice("cuda"), jacquard.WithoutSelfCheck())
}

func (s *spy) ask(call string) error {
	if s.fail == nil {
		return nil
	}
	return s.fail(call)
}

func (s *spy) Open(index int) (driver.Device, error) {
	device, err := s.Driver.Open(index)
	if err != nil {
		return nil, err
	}
	s.held++
	return spiedDevice{device, s}, nil
}

type spiedDevice struct {
	driver.Device
	*spy
}

func (d spiedDevice) Limits() driver.Limits {
	limits := d.Device.Limits()
	if d.narrow != nil {
		d.narrow(&limits)
	}
	return limits
}

func (d spiedDevice) Allocate(bytes int) (driver.Memory, error) {
	if err := d.ask("allocate"); err != nil {
		return nil, err
	}
	memory, err := d.Device.Allocate(bytes)
	if err != nil {
		return nil, err
	}
	d.allocated += bytes
	return spiedMemory{memory, d.spy, bytes}, nil
}

type spiedMemory struct {
	driver.Memory
	*spy
	bytes int
}

func (m spiedMemory) Free() {
	m.allocated -= m.bytes
	m.Memory.Free()
}

func (d spiedDevice) Load(program shader.Interface, image []byte) (driver.Kernel, error) {
	kernel, err := d.Device.Load(program, image)
	d.names[kernel] = program.Name
	return kernel, err
}

func (d spiedDevice) Record(commands []driver.Command) (driver.Recording, error) {
	if err := d.ask("record"); err != nil {
		return nil, err
	}
	for _, c := range commands {
		for i, b := range c.Buffers {
			if spied, ok := b.Memory.(spiedMemory); ok {
				c.Buffers[i].Memory = spied.Memory
			}
		}
	}
	recording, err := d.Device.Record(commands)
	if err != nil {
		return nil, err
	}
	d.launched = nil
	for _, c := range commands {
		if c.Kernel != nil {
			d.launched = append(d.launched, d.names[c.Kernel])
		}
	}
	d.records++
	d.held++
	return spiedRecording{recording, d.spy}, nil
}

func (d spiedDevice) Close() error {
	d.held--
	return d.Device.Close()
}

type spiedRecording struct {
	driver.Recording
	*spy
}

// Run fails after the work is done, which is the harder case for what a sequence holds.
func (r spiedRecording) Run() error {
	r.runs++
	if err := r.Recording.Run(); err != nil {
		return err
	}
	return r.ask("run")
}

func (r spiedRecording) Free() {
	r.held--
	r.Recording.Free()
}

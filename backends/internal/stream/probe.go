package stream

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/dynlib"
	"github.com/jacquard/jacquard/capabilities"
)

// Probe lists the devices. Each starts as a copy of common, and ends with what complete adds.
func (l *Library) Probe(common capabilities.Device, complete func(handle uintptr, facts *capabilities.Device) error) ([]capabilities.Device, error) {
	count, err := l.count()
	if err != nil {
		return nil, err
	}
	// Only the stand-ins of internal/testkit/standin export this.
	common.Emulated = l.Find("jacquard_stand_in") != 0
	devices := make([]capabilities.Device, count)
	for i := range devices {
		handle, err := l.Handle(i)
		if err != nil {
			return nil, err
		}
		facts := &devices[i]
		*facts = common
		var name [256]byte
		if err := errors.Join(
			l.DeviceName.Call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), handle),
			l.DeviceMemory.Call(uintptr(unsafe.Pointer(&facts.Memory)), handle),
			complete(handle, facts),
		); err != nil {
			return nil, err
		}
		facts.Index, facts.Name = i, dynlib.Text(name[:])
	}
	return devices, nil
}

// Handle returns what the API knows a device by.
func (l *Library) Handle(index int) (uintptr, error) {
	count, err := l.count()
	if err != nil {
		return 0, err
	}
	if index < 0 || index >= count {
		return 0, fmt.Errorf("there is no device %d: the driver has %d, numbered from 0", index, count)
	}
	var handle int32
	err = l.Device.Call(uintptr(unsafe.Pointer(&handle)), uintptr(index))
	return uintptr(handle), err
}

func (l *Library) count() (int, error) {
	var count int32
	err := l.DeviceCount.Call(uintptr(unsafe.Pointer(&count)))
	if err == nil && count == 0 {
		err = errors.New("the driver has no device")
	}
	return int(count), err
}

package apple

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/jacquard/jacquard/backends/internal/driver"
)

// Values of MTLDispatchType, MTLBarrierScope and MTLCommandBufferStatus.
const (
	dispatchSerial, dispatchConcurrent = 0, 1
	barrierScopeBuffers                = 1
	statusCompleted                    = 4
)

// message is ready to be sent without allocating. Its first argument is left for the receiver.
type message struct {
	args []uintptr
	// sizes are a dispatch's grid and group.
	sizes [2]size
}

// pass is the life of one encoder: the message that makes it, and those that it is sent.
type pass struct {
	begin    message
	messages []message
}

// recording is the messages that fill a command buffer. Metal runs each buffer only once, so they are sent again every time.
type recording struct {
	device                           *device
	passes                           []pass
	begin, end, commit, wait, status message
	pool                             [1]uintptr
	// Messages hold the addresses of these.
	sizes  [2]size
	arrays []any
}

func (d *device) Record(commands []driver.Command) (driver.Recording, error) {
	r := &recording{device: d}
	r.begin, r.end = r.message("commandBuffer"), r.message("endEncoding")
	r.commit, r.wait, r.status = r.message("commit"), r.message("waitUntilCompleted"), r.message("status")
	dispatchType := uintptr(dispatchSerial)
	if d.appleSilicon {
		dispatchType = dispatchConcurrent
	}
	// Metal orders one encoder after another by the buffers that they use.
	for i, c := range commands {
		copies := c.Kernel == nil
		follows := i > 0 && copies == (commands[i-1].Kernel == nil)
		switch {
		case copies && (!follows || !c.Beside):
			r.passes = append(r.passes, pass{begin: r.message("blitCommandEncoder")})
		case !follows:
			r.passes = append(r.passes, pass{begin: r.message("computeCommandEncoderWithDispatchType:", dispatchType)})
		case !c.Beside && d.appleSilicon:
			r.add(r.message("memoryBarrierWithScope:", barrierScopeBuffers))
		}
		if copies {
			r.copy(c.Buffers[0], c.Buffers[1])
		} else {
			r.dispatch(c)
		}
	}
	return r, nil
}

func (r *recording) message(selector string, args ...uintptr) message {
	return message{args: append([]uintptr{0, r.device.selector(selector)}, args...)}
}

func (r *recording) add(m message) {
	last := &r.passes[len(r.passes)-1]
	last.messages = append(last.messages, m)
}

// keep returns the address of an array, which lives as long as the recording.
func keep[T any](r *recording, array []T) uintptr {
	r.arrays = append(r.arrays, array)
	return uintptr(unsafe.Pointer(unsafe.SliceData(array)))
}

func (r *recording) copy(from, to driver.Buffer) {
	r.add(r.message("copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:",
		bufferOf(from), uintptr(from.Offset), bufferOf(to), uintptr(to.Offset), uintptr(from.Bytes)))
}

func (r *recording) dispatch(c driver.Command) {
	k, count := c.Kernel.(*kernel), uintptr(len(c.Buffers))
	buffers, offsets := make([]uintptr, count), make([]uintptr, count)
	for i, b := range c.Buffers {
		buffers[i], offsets[i] = bufferOf(b), uintptr(b.Offset)
	}
	r.add(r.message("setComputePipelineState:", k.pipeline))
	r.add(r.message("setBuffers:offsets:withRange:", keep(r, buffers), keep(r, offsets), 0, count)) // a range is two registers
	if len(c.Params) > 0 {
		r.add(r.message("setBytes:length:atIndex:", keep(r, slices.Clone(c.Params)), uintptr(4*len(c.Params)), count))
	}
	sizes := [2]size{{uintptr(c.Groups[0]), uintptr(c.Groups[1]), uintptr(c.Groups[2])}, {k.threads, 1, 1}}
	m := r.message("dispatchThreadgroups:threadsPerThreadgroup:", passSizes(sizes, &r.sizes)...)
	m.sizes = sizes
	r.add(m)
}

func (r *recording) send(receiver uintptr, m *message) uintptr {
	m.args[0], r.sizes = receiver, m.sizes
	return r.device.msgSend.Call(m.args...)
}

func (r *recording) Run() error {
	d := r.device
	if d.lost != nil {
		return d.lost
	}
	r.pool[0] = d.pushPool.Call()
	err := r.run()
	d.popPool.Call(r.pool[:]...)
	return err
}

// run waits without a deadline of its own, since macOS ends a command buffer that takes too long.
func (r *recording) run() error {
	buffer := r.send(r.device.queue.id, &r.begin)
	if buffer == 0 {
		return errors.New("running commands: Metal gave no command buffer")
	}
	for i := range r.passes {
		p := &r.passes[i]
		encoder := r.send(buffer, &p.begin)
		if encoder == 0 {
			return errors.New("running commands: Metal gave no encoder")
		}
		for j := range p.messages {
			r.send(encoder, &p.messages[j])
		}
		r.send(encoder, &r.end)
	}
	r.send(buffer, &r.commit)
	r.send(buffer, &r.wait)
	if r.send(buffer, &r.status) == statusCompleted {
		return nil
	}
	err := failure(object{r.device.system, buffer}.get("error"))
	if errors.Is(err, driver.ErrLost) {
		r.device.lost = err
	}
	return err
}

// failure tells a command buffer's errors apart. Whatever the cause, part of the work may have been done.
func failure(problem object) error {
	const timeout, outOfMemory = 2, 8 // of MTLCommandBufferError
	code, text := problem.send("code"), problem.text("localizedDescription")
	// Metal has no codes for the first two, but the description ends in the name that IOGPU gives them.
	switch {
	case strings.Contains(text, "InnocentVictim"): // of another program's fault
		return fmt.Errorf("running commands: %s; try again", text)
	case strings.Contains(text, "ImpactingInteractivity"), code == timeout:
		return fmt.Errorf("running commands: %w: %s", driver.ErrTooLong, text)
	case code == outOfMemory:
		return fmt.Errorf("running commands: %w: %s", driver.ErrOutOfMemory, text)
	}
	return fmt.Errorf("running commands: %w: %s", driver.ErrLost, text)
}

func (r *recording) Free() { r.passes, r.arrays = nil, nil }

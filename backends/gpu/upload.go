package gpu

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/jacquard/jacquard/backends/internal/driver"
	"github.com/jacquard/jacquard/internal/sys/mmap"
)

// stagingBytes is about how much is uploaded with one wait.
const stagingBytes = 16 << 20

// upload fills a buffer of constants. It has some pieces of one size, which write makes in any order and on any thread.
type upload struct {
	buffer *Buffer
	pieces int
	write  func(dst []byte, piece int) error
}

// upload passes all the constants through one stretch of host memory.
func (e *executor) upload(ctx context.Context) error {
	room, total := 0, e.constants.bytes()
	for _, u := range e.uploads {
		room = max(room, u.buffer.bytes/u.pieces, int(min(stagingBytes, total)))
	}
	memory, bytes, err := e.device.AllocateHost(room)
	if err != nil {
		return err
	}
	defer memory.Free()

	var (
		writers    errgroup.Group
		copies     []driver.Command
		used, done int
	)
	writers.SetLimit(runtime.GOMAXPROCS(0))
	flush := func() error {
		if err := writers.Wait(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if done += used; e.config.Progress != nil {
			e.config.Progress(int64(done), total)
		}
		defer func() { copies, used = copies[:0], 0 }()
		return e.runOnce(copies)
	}
	for _, u := range e.uploads {
		for piece, each := 0, u.buffer.bytes/u.pieces; piece < u.pieces; {
			if used+each > room {
				if err := flush(); err != nil {
					return err
				}
			}
			count := min(u.pieces-piece, (room-used)/each)
			copies = append(copies, driver.Copy(driver.Buffer{Memory: memory, Offset: used, Bytes: count * each}, u.buffer.address().Slice(piece*each, count*each)))
			for range count {
				dst, index := bytes[used:][:each], piece
				writers.Go(func() error { return mmap.Guard(func() error { return u.write(dst, index) }) })
				used, piece = used+each, piece+1
			}
		}
	}
	e.uploads, done = nil, int(total)-used // the gaps between buffers count as done
	return flush()
}

// runOnce records commands that will not be wanted again, and runs them.
func (e *executor) runOnce(commands []driver.Command) error {
	if len(commands) == 0 {
		return nil
	}
	recording, err := e.device.Record(commands)
	if err != nil {
		return err
	}
	defer recording.Free()
	return recording.Run()
}

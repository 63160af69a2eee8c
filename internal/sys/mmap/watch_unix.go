//go:build unix

package mmap

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"
)

// watch is what a file was like when Watch was called.
type watch struct {
	sample []byte
	// seen is the file's stamp at the last look, and barred says that its contents were others then.
	seen   stamp
	barred bool
}

type stamp struct {
	size    int64
	written unix.Timespec
}

func keep(file *os.File) *os.File { return file }

// Watch notes what a file holds now, for Intact.
func (r *Region) Watch() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.file != nil {
		r.watch = watch{seen: r.stamp(), sample: r.sample()}
	}
}

// Intact reports whether a watched file holds what it did. A mapping shows whatever is copied over its file, so
// while that is something else, reading the region faults. It allocates only if the file has been written to.
func (r *Region) Intact() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	w := &r.watch
	if r.file == nil || w.sample == nil {
		return true
	}
	now := r.stamp()
	if now == w.seen {
		return !w.barred
	}
	// The stamp alone would not do: a file may be touched, or restored.
	w.seen, w.barred = now, !bytes.Equal(w.sample, r.sample())
	access := unix.PROT_READ
	if w.barred {
		access = unix.PROT_NONE
	}
	_ = unix.Mprotect(r.mapping, access) // it fails only for a range that is not mapped
	return !w.barred
}

func (r *Region) stamp() stamp {
	var info unix.Stat_t
	_ = unix.Fstat(int(r.file.Fd()), &info) // a file that is out of reach has the stamp of none
	return stamp{info.Size, info.Mtim}
}

// sample reads a little at even steps up to the end of the mapping. It is shorter if the file is.
func (r *Region) sample() []byte {
	const places, length = 16, 64
	all := make([]byte, 0, places*length)
	for i := 1; i <= places; i++ {
		end := len(r.data) * i / places
		start := max(0, end-length)
		n, _ := r.file.ReadAt(all[len(all):][:end-start], int64(start))
		all = all[:len(all)+n]
	}
	return all
}

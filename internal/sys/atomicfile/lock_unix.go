//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"syscall"

	"github.com/gofrs/flock"
)

// lock waits for the lock file at path. Unlocking removes the file, so a waiter
// may wake up holding a file that has lost its name, and then starts again.
func lock(path string) (unlock func(), err error) {
	for {
		file := flock.New(path, flock.SetPermissions(0o666))
		if err := file.Lock(); err != nil {
			return nil, err
		}
		held, err := file.Stat()
		if err != nil {
			_ = file.Unlock()
			return nil, err
		}
		if named, err := os.Stat(path); err == nil && os.SameFile(held, named) {
			return func() {
				_ = os.Remove(path)
				_ = file.Unlock()
			}, nil
		}
		_ = file.Unlock()
	}
}

// keepOwner stops an edit under sudo from taking a file away from its owner.
// Others may not give files away, and the new file is then theirs.
func keepOwner(file *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid))
	}
}

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/windows"
)

// lock waits for the lock file at path. Windows refuses to remove a file that a
// waiter has open, which leaves that to the last holder. While it is being
// removed it cannot be opened, so a refusal is believed only once it has lasted.
func lock(path string) (unlock func(), err error) {
	file := flock.New(path)
	for range 50 {
		err = file.Lock()
		if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	return func() {
		_ = file.Unlock()
		_ = os.Remove(path)
	}, nil
}

// keepOwner has nothing to do: a new file takes its access rules from its folder.
func keepOwner(*os.File, fs.FileInfo) {}

//go:build !windows

package dynlib

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
)

var errBareName = errors.New("it has no path, and macOS would seek it in the current folder")

// unsafeName reports whether a system would take the library from wherever the program happens to be run.
func unsafeName(system, name string) bool { return system == "darwin" && !strings.Contains(name, "/") }

func open(name string) (uintptr, error) {
	if unsafeName(runtime.GOOS, name) {
		return 0, errBareName
	}
	return purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

// missing must not be asked of macOS's own libraries, which have no files.
func missing(name string) bool {
	if strings.Contains(name, "/") {
		_, err := os.Stat(name)
		return errors.Is(err, fs.ErrNotExist)
	}
	if runtime.GOOS != "linux" {
		return unsafeName(runtime.GOOS, name)
	}
	// With RTLD_NOLOAD, glibc searches as usual, and then gives no reason if it found the file.
	const noLoad = 4
	runtime.LockOSThread() // the reason is the thread's own
	defer runtime.UnlockOSThread()
	_, err := purego.Dlopen(name, purego.RTLD_LAZY|noLoad)
	return err != nil && strings.HasSuffix(err.Error(), "No such file or directory")
}

func find(handle uintptr, name string) uintptr {
	address, _ := purego.Dlsym(handle, name) // 0 on failure
	return address
}

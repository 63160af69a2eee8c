package dynlib

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// A bare name is sought beside the program and in System32, and never in the current folder.
// What a library at a full path depends on is sought beside it too.
func open(name string) (uintptr, error) { return load(name, 0) }

// missing maps the library as mere data.
func missing(name string) bool {
	handle, err := load(name, windows.LOAD_LIBRARY_AS_DATAFILE)
	if err == nil {
		_ = windows.FreeLibrary(windows.Handle(handle)) // it then stays mapped
	}
	return errors.Is(err, windows.ERROR_MOD_NOT_FOUND) || errors.Is(err, fs.ErrNotExist)
}

func load(name string, flags uintptr) (uintptr, error) {
	flags |= windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS
	if filepath.IsAbs(name) {
		name, flags = filepath.Clean(name), flags|windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	handle, err := windows.LoadLibraryEx(name, 0, flags)
	return uintptr(handle), err
}

func find(handle uintptr, name string) uintptr {
	address, _ := windows.GetProcAddress(windows.Handle(handle), name) // 0 on failure
	return address
}

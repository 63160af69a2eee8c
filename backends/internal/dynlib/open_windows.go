package dynlib

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

// A bare name is sought beside the program and in System32, and never in the current folder.
// What a library at a full path depends on is sought beside it too.
func open(name string) (uintptr, error) {
	flags := uintptr(windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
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

// Package dynlib loads a vendor's shared library and calls its C functions, without cgo.
// What is missing is an error, where purego would panic.
package dynlib

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Library is a loaded library. It is never unloaded, since drivers leave threads
// and exit handlers behind. Opening it again gives the same one.
type Library struct {
	name   string
	handle uintptr
}

// Open loads the first of several names or paths that will load.
func Open(names ...string) (Library, error) {
	reasons := make([]string, len(names))
	for i, name := range names {
		handle, err := open(name)
		if err == nil {
			return Library{name, handle}, nil
		}
		// The reason may name another library, which this one needs, or none.
		if reasons[i] = err.Error(); !strings.Contains(reasons[i], name) {
			reasons[i] = name + ": " + reasons[i]
		}
	}
	return Library{}, fmt.Errorf("cannot load %s", strings.Join(reasons, "; nor "))
}

// Missing reports whether the system is sure to have none of the libraries. It runs no code of theirs.
func Missing(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !missing(name) })
}

// Find returns a function, or 0 if the library has none of that name.
func (l Library) Find(name string) Function { return Function(find(l.handle, name)) }

// Bind sets each function from its name.
func (l Library) Bind(functions map[string]*Function) error {
	return Bind(l.name, l.Find, functions)
}

// Bind sets each function from its name, for an API with a look-up of its own. The error names all that the owner lacks.
func Bind(owner string, find func(name string) Function, functions map[string]*Function) error {
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		if *functions[name] = find(name); *functions[name] == 0 {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return fmt.Errorf("%s lacks %s: it may be too old", owner, strings.Join(missing, ", "))
	}
	return nil
}

// Function is the address of a C function whose arguments are integers and pointers.
type Function uintptr

// Call returns the result's whole register: convert it to the C type's width before use.
//
// A Go pointer must be written as uintptr(unsafe.Pointer(p)) in the call itself, which moves
// all that it reaches to the heap and keeps it alive. Listing arguments allocates; passing a
// slice that was made beforehand does not.
//
//go:uintptrescapes
func (f Function) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}

// CString returns text with a NUL after it.
func CString(text string) *byte { return &append([]byte(text), 0)[0] }

// Bytes views memory that C owns.
func Bytes(address uintptr, size int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

// String copies the text at an address that C gave, up to its NUL. Address 0 is "".
func String(address uintptr) string {
	size := 0
	for address != 0 && Bytes(address, size+1)[size] != 0 {
		size++
	}
	return string(Bytes(address, size))
}

// Text is what a C array of characters holds before its NUL.
func Text(array []byte) string {
	text, _, _ := strings.Cut(string(array), "\x00")
	return text
}

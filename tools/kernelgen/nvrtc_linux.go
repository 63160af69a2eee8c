package main

import (
	"bytes"
	"fmt"
	"runtime"

	"github.com/ebitengine/purego"
)

func nvrtcVersion(library string) string {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	if err != nil {
		return ""
	}
	var version func(major, minor *int32) int32
	purego.RegisterLibFunc(&version, handle, "nvrtcVersion")
	var major, minor int32
	version(&major, &minor)
	return fmt.Sprintf("%d.%d", major, minor)
}

// nvrtc compiles CUDA to PTX, with no NUL at its end.
func nvrtc(library, source string, options ...string) ([]byte, error) {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	if err != nil {
		return nil, fmt.Errorf("%w; name the CUDA folder with -cuda", err)
	}
	var (
		create  func(program *uintptr, source, name string, headers int32, texts, names uintptr) int32
		compile func(program uintptr, count int32, options **byte) int32
		destroy func(program *uintptr) int32
	)
	purego.RegisterLibFunc(&create, handle, "nvrtcCreateProgram")
	purego.RegisterLibFunc(&compile, handle, "nvrtcCompileProgram")
	purego.RegisterLibFunc(&destroy, handle, "nvrtcDestroyProgram")

	var program uintptr
	if status := create(&program, source, "source", 0, 0, 0); status != 0 {
		return nil, fmt.Errorf("nvrtcCreateProgram returned %d", status)
	}
	defer destroy(&program)
	fetch := func(getter string) []byte {
		var size func(program uintptr, size *uint64) int32
		var get func(program uintptr, text *byte) int32
		purego.RegisterLibFunc(&size, handle, getter+"Size")
		purego.RegisterLibFunc(&get, handle, getter)
		var n uint64
		size(program, &n)
		text := make([]byte, n+1)
		get(program, &text[0])
		return bytes.TrimRight(text, "\x00")
	}

	var pinner runtime.Pinner
	defer pinner.Unpin()
	pointers := make([]*byte, len(options))
	for i, option := range options {
		pointers[i] = &append([]byte(option), 0)[0]
		pinner.Pin(pointers[i])
	}
	if status := compile(program, int32(len(pointers)), &pointers[0]); status != 0 {
		return nil, fmt.Errorf("NVRTC returned %d\n%s", status, fetch("nvrtcGetProgramLog"))
	}
	return fetch("nvrtcGetPTX"), nil
}

package mmap

import "os"

type watch struct{}

func keep(*os.File) *os.File { return nil }

// Watch does nothing, since Windows lets no file be cut or copied over while it is mapped.
func (*Region) Watch() {}

// Intact is always true.
func (*Region) Intact() bool { return true }

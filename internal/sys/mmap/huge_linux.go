package mmap

import "golang.org/x/sys/unix"

// adviseHuge is refused by a kernel without transparent huge pages, which is harmless.
func adviseHuge(pages []byte) { _ = unix.Madvise(pages, unix.MADV_HUGEPAGE) }

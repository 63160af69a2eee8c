//go:build linux || darwin

package hub

import (
	"os"

	"golang.org/x/sys/unix"
)

// freeSpace is what this user may still write on a folder's disk. Some network disks do not say.
func freeSpace(dir string) (bytes int64, known bool) {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return 0, false
	}
	blocks := disk.Bavail
	if os.Geteuid() == 0 {
		blocks = disk.Bfree
	}
	bytes = int64(blocks * uint64(disk.Bsize))
	return bytes, bytes >= 0
}

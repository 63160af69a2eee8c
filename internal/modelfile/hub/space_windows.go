package hub

import "golang.org/x/sys/windows"

// freeSpace is what this user may still write on a folder's disk.
func freeSpace(dir string) (bytes int64, known bool) {
	var free, total uint64
	name, err := windows.UTF16PtrFromString(dir + `\`) // a share's name must end so
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, &total, nil) != nil || total == 0 {
		return 0, false
	}
	return int64(free), int64(free) >= 0
}

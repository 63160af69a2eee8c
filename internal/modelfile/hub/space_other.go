//go:build !linux && !darwin && !windows

package hub

func freeSpace(string) (bytes int64, known bool) { return 0, false }

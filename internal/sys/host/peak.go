package host

import (
	"context"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"strings"
)

// WatchMemory starts a measure of this process's resident memory, and returns the
// function that reads it, in bytes. On Linux that is the peak since the start. Other
// systems cannot start a peak afresh, so there it is what ps reports at the time, or 0.
func WatchMemory(ctx context.Context) (peak func() int64) {
	debug.FreeOSMemory()
	field := "VmRSS:"
	if file, err := os.OpenFile("/proc/self/clear_refs", os.O_WRONLY, 0); err == nil {
		if _, err := file.WriteString("5"); err == nil { // resets the peak, and nothing else
			field = "VmHWM:"
		}
		_ = file.Close()
	}
	return func() int64 {
		_, text, found := strings.Cut(read(os.DirFS("/"), "proc/self/status"), field)
		if !found {
			output, _ := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(os.Getpid())).Output()
			text = string(output)
		}
		for word := range strings.FieldsSeq(text) {
			kibibytes, _ := positive(word)
			return kibibytes << 10
		}
		return 0
	}
}

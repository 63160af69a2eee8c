// Package host tells how many processors and how much memory this process may use.
package host

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// cgroupDirs lists the folders whose limits bind this process for a controller:
// its own group and every ancestor, in both versions of the hierarchy.
func cgroupDirs(root fs.FS, controller string) []string {
	var dirs []string
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 || fields[1] != "" && !strings.Contains(","+fields[1]+",", ","+controller+",") {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			dirs = append(dirs, path.Join("sys/fs/cgroup", fields[1], group))
			if group == "/" {
				break
			}
		}
	}
	return dirs
}

// read returns a small file's text, or nothing: a missing file sets no limit.
func read(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(text))
}

// positive parses a limit. Both "max" and -1 mean that there is none.
func positive(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && n > 0
}

// threads is the least of the physical cores among the allowed processors and
// the whole processors of the quota. A worker on a sibling hyperthread shares
// its vector units, and one beyond the quota gets the whole pool throttled.
func threads(root fs.FS, allowed []int) int {
	cores := map[string]bool{}
	for _, cpu := range allowed {
		name := "sys/devices/system/cpu/cpu" + strconv.Itoa(cpu) + "/topology/thread_siblings_list"
		if siblings := read(root, name); siblings != "" {
			name = siblings
		}
		cores[name] = true
	}
	n := int64(len(cores))
	for _, dir := range cgroupDirs(root, "cpu") {
		quotaText, periodText, v2 := strings.Cut(read(root, dir+"/cpu.max"), " ")
		if !v2 {
			quotaText, periodText = read(root, dir+"/cpu.cfs_quota_us"), read(root, dir+"/cpu.cfs_period_us")
		}
		quota, limited := positive(quotaText)
		if period, ok := positive(periodText); ok && limited {
			n = min(n, quota/period)
		}
	}
	return int(max(n, 1))
}

// memory is the least of the machine's memory and its cgroups' limits.
func memory(root fs.FS, total int64) int64 {
	for _, dir := range cgroupDirs(root, "memory") {
		for _, name := range []string{"/memory.max", "/memory.limit_in_bytes"} {
			if limit, ok := positive(read(root, dir+name)); ok {
				total = min(total, limit)
			}
		}
	}
	return total
}

// available is the kernel's estimate of what could be allocated now, or 0.
func available(root fs.FS) int64 {
	for line := range strings.Lines(read(root, "proc/meminfo")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "MemAvailable:" {
			kibibytes, _ := positive(fields[1])
			return kibibytes << 10
		}
	}
	return 0
}

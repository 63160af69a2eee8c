package host

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func machine(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

func TestThreads(t *testing.T) {
	const self, topology = "proc/self/cgroup", "/topology/thread_siblings_list"
	eight := []int{0, 1, 2, 3, 4, 5, 6, 7}
	for name, c := range map[string]struct {
		files   map[string]string
		allowed []int
		want    int
	}{
		"no limit":            {map[string]string{self: "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, eight, 8},
		"affinity mask":       {nil, []int{1, 3, 5, 7}, 4},
		"quota":               {map[string]string{self: "0::/", "sys/fs/cgroup/cpu.max": "400000 100000"}, eight, 4},
		"quota rounds down":   {map[string]string{self: "0::/", "sys/fs/cgroup/cpu.max": "250000 100000"}, eight, 2},
		"quota under one CPU": {map[string]string{self: "0::/", "sys/fs/cgroup/cpu.max": "50000 100000"}, eight, 1},
		"quota of an ancestor": {map[string]string{
			self: "0::/pod/app", "sys/fs/cgroup/pod/app/cpu.max": "max 100000", "sys/fs/cgroup/pod/cpu.max": "300000 100000",
		}, eight, 3},
		"version 1": {map[string]string{
			self: "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "400000",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
		}, eight, 4},
		"hyperthreads": {map[string]string{
			"sys/devices/system/cpu/cpu0" + topology: "0,2", "sys/devices/system/cpu/cpu2" + topology: "0,2",
			"sys/devices/system/cpu/cpu1" + topology: "1,3",
		}, []int{0, 1, 2}, 2},
	} {
		assert.Equal(t, c.want, threads(machine(c.files), c.allowed), name)
	}
}

func TestMemory(t *testing.T) {
	const self = "proc/self/cgroup"
	assert.EqualValues(t, 1000, memory(machine(map[string]string{self: "0::/", "sys/fs/cgroup/memory.max": "max"}), 1000))
	assert.EqualValues(t, 300, memory(machine(map[string]string{self: "0::/a", "sys/fs/cgroup/a/memory.max": "300"}), 1000))
	assert.EqualValues(t, 200, memory(machine(map[string]string{
		self: "3:memory:/a", "sys/fs/cgroup/memory/memory.limit_in_bytes": "200",
	}), 1000))
}

func TestAvailableMemoryCountsThePageCache(t *testing.T) {
	const meminfo = "MemTotal:  125511968 kB\nMemFree:  1048576 kB\nMemAvailable:  117440512 kB\nCached:  116000000 kB"
	assert.Equal(t, int64(112)<<30, available(machine(map[string]string{"proc/meminfo": meminfo})))
	assert.Zero(t, available(machine(nil)))
}

package memory

import (
	"os"
	"runtime/metrics"
	"strconv"
	"strings"
)

// used returns the bytes that neither the garbage collector nor the kernel could take back.
func used() int64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	// The file is cgroup v2's. Under v1, socket buffers do not count towards the limit.
	stat, _ := os.ReadFile("/sys/fs/cgroup/memory.stat")
	if _, err := os.Stat("/sys/fs/cgroup/memory.max"); err != nil {
		// A privileged container sees the node's root cgroup, which has no limit and counts every Pod's sockets.
		stat = nil
	}
	return int64(samples[0].Value.Uint64()+samples[1].Value.Uint64()) + socketBytes(string(stat))
}

func socketBytes(stat string) int64 {
	for line := range strings.Lines(stat) {
		if value, ok := strings.CutPrefix(line, "sock "); ok {
			bytes, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return bytes
		}
	}
	return 0
}

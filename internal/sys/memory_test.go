package sys

import (
	"math"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestMemoryLimit(t *testing.T) {
	const meminfo = "MemTotal:        2048 kB\nMemFree: 1 kB\n"
	for want, files := range map[int]map[string]string{
		math.MaxInt: {},
		2 << 20:     {"proc/meminfo": meminfo, "proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"},
		1000:        {"proc/meminfo": meminfo, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1000\n"},
		2000:        {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "9000\n", "sys/fs/cgroup/a/memory.max": "2000\n"},
		3000:        {"proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/id\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "3000\n"},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, want, memoryLimit(root))
	}
}

package sys

import (
	"bytes"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
)

// MemoryLimit returns how much memory this process may use, page cache included: the least of the machine's memory
// and the limits of its control groups. It returns math.MaxInt where the system does not tell.
var MemoryLimit = sync.OnceValue(func() int { return memoryLimit(os.DirFS("/")) })

func memoryLimit(root fs.FS) int {
	limit := math.MaxInt
	lowerTo := func(text []byte, unit int) {
		if n, err := strconv.Atoi(string(bytes.TrimSpace(text))); err == nil { // a missing file and "max" set no limit
			limit = min(limit, n*unit)
		}
	}
	info, _ := fs.ReadFile(root, "proc/meminfo")
	if words := bytes.Fields(info); len(words) > 1 && string(words[0]) == "MemTotal:" {
		lowerTo(words[1], 1<<10)
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(line, ":")
		if controller != "" && controller != "memory" {
			continue
		}
		file := "memory.max"
		if controller == "memory" { // version 1 of control groups
			file = "memory.limit_in_bytes"
		}
		// The groups above count too. In a container, the topmost one that shows is the container's own.
		for group, top := path.Clean("/"+group), false; !top; group, top = path.Dir(group), group == "/" {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, file))
			lowerTo(text, 1)
		}
	}
	return limit
}

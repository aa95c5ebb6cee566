package sys

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Direct is the open flag that bypasses the page cache.
const Direct = unix.O_DIRECT

// Reserve gives f its first size bytes of disk.
func Reserve(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }

// HugePages asks for them in mem, where they can be had.
func HugePages(mem []byte) { _ = unix.Madvise(mem, unix.MADV_HUGEPAGE) }

// SyncData is fdatasync.
func SyncData(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }

// Evict drops from the page cache those pages of f that are clean and not mapped.
func Evict(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

// Pin keeps all threads of a process on the last processor that this one may use or, if not alone, lets them use them all.
func Pin(pid int, alone bool) error {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return err
	}
	for cpu := 0; alone && set.Count() > 1; cpu++ {
		set.Clear(cpu)
	}
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		tid, _ := strconv.Atoi(thread.Name())
		if e := unix.SchedSetaffinity(tid, &set); e != nil && !errors.Is(e, unix.ESRCH) {
			return e
		}
	}
	return err
}

// FileSystem names the kind of file system that holds dir.
func FileSystem(dir string) string {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return "unknown"
	}
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC:
		return "ext4"
	case unix.XFS_SUPER_MAGIC:
		return "xfs"
	case unix.BTRFS_SUPER_MAGIC:
		return "btrfs"
	case unix.TMPFS_MAGIC:
		return "tmpfs"
	}
	return fmt.Sprintf("type %#x", fs.Type)
}

// Processor names the CPU.
func Processor() string {
	name, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		return "unknown CPU"
	}
	return name
}

// Handles counts this process's descriptors, and its mappings of files under dir.
func Handles(dir string) (descriptors, mappings int, err error) {
	fds, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0, 0, err
	}
	maps, err := os.ReadFile("/proc/self/maps")
	return len(fds), strings.Count(string(maps), dir), err
}

func procField(path, key string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if k, v, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return strings.TrimSpace(v), nil
		}
	}
	return "", fmt.Errorf("no %q in %s", key, path)
}

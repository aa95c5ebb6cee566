//go:build !linux

package sys

import (
	"errors"
	"os"
)

// Direct is the open flag that bypasses the page cache; there is none here.
const Direct = 0

var errLinuxOnly = errors.New("this measurement needs Linux")

// Reserve sets the size of f.
func Reserve(f *os.File, size int64) error { return f.Truncate(size) }

// HugePages are not to be had.
func HugePages([]byte) {}

// SyncData makes f durable.
func SyncData(f *os.File) error { return f.Sync() }

// Evict needs Linux.
func Evict(*os.File) error { return errLinuxOnly }

func cached(*os.File) (int64, error) { return 0, errLinuxOnly }

// FreeMemory needs Linux.
func FreeMemory() (int64, error) { return 0, errLinuxOnly }

// Dirtied needs Linux.
func Dirtied() (int64, error) { return 0, errLinuxOnly }

// DropCaches needs Linux.
func DropCaches() error { return errLinuxOnly }

// SyncFileSystem leaves it to the system.
func SyncFileSystem(string) error { return nil }

// DeviceWrites needs Linux.
func DeviceWrites(string) (int64, error) { return 0, errLinuxOnly }

// Pin leaves it to the system.
func Pin(int, bool) error { return nil }

// FileSystem is known only on Linux.
func FileSystem(string) string { return "unknown" }

// Processor is known only on Linux.
func Processor() string { return "unknown CPU" }

// Resident needs Linux.
func Resident() (int64, error) { return 0, errLinuxOnly }

// Handles needs Linux.
func Handles(string) (descriptors, mappings int, err error) { return 0, 0, errLinuxOnly }

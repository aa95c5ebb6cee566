//go:build !linux

package stream

import "os"

// WidenPipe is a request that only Linux takes.
func WidenPipe(*os.File) {}

// BytesInPipe returns 0, for only Linux tells the writer.
func BytesInPipe(*os.File) int64 { return 0 }

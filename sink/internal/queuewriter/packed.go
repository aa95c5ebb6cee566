package queuewriter

import (
	"slices"
	"unsafe"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
)

func appendPacked(a *appender.Appender, data []byte) (uint64, int, error) {
	before := a.NextIndex()
	_, err := a.AppendAll(slices.Collect(packed.All(data)))
	return before, int(a.NextIndex() - before), err
}

// BatchWindow returns the bytes that a offers a batch.
func BatchWindow(a *appender.Appender) (bytes int) {
	bytes = 64 << 10
	_, _, _ = a.AppendBatch(0, appender.BatchAppenderFunc(func(_ unsafe.Pointer, maxBytes, _ int) uint64 {
		bytes = maxBytes
		return 0
	}))
	return bytes
}

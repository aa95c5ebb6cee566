package appender

import (
	"fmt"

	"github.com/chronq/chronq/internal/core"
)

func checkMessage(n int) error {
	if uint(n) > core.MaxMessageSize {
		return sizeError("message", n, core.MaxMessageSize)
	}
	return nil
}

func checkBatch(n int) error {
	if uint(n) > core.MaxBatchSize {
		return sizeError("batch", n, core.MaxBatchSize)
	}
	return nil
}

func sizeError(what string, n, limit int) error {
	if n < 0 {
		return fmt.Errorf("%w: a %s cannot have %d bytes", core.ErrBadBatch, what, n)
	}
	return fmt.Errorf("a %s of %d bytes is %w: the limit is %d MiB", what, n, core.ErrTooLarge, limit>>20)
}

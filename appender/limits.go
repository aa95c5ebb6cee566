package appender

import (
	"fmt"

	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

func checkMessage(n int) error {
	if uint(n) > queue.MaxMessageSize {
		return sizeError("message", n, queue.MaxMessageSize)
	}
	return nil
}

// checkEachMessage checks the messages of a well-formed batch. Only in a very large one can any be too large.
func checkEachMessage(msgs []byte) error {
	for len(msgs) > queue.MaxMessageSize {
		var msg []byte
		msg, msgs, _ = packed.Cut(msgs)
		if err := checkMessage(len(msg)); err != nil {
			return err
		}
	}
	return nil
}

func checkBatch(n int) error {
	if uint(n) > queue.MaxBatchSize {
		return sizeError("batch", n, queue.MaxBatchSize)
	}
	return nil
}

func sizeError(what string, n, limit int) error {
	if n < 0 {
		return fmt.Errorf("%w: a %s cannot have %d bytes", queue.ErrBadBatch, what, n)
	}
	return fmt.Errorf("a %s of %d bytes is %w: the limit is %d MiB", what, n, queue.ErrTooLarge, limit>>20)
}

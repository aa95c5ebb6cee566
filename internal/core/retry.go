package core

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// RetryWhile calls open until its error is other than busy, or ctx ends.
func RetryWhile[T any](ctx context.Context, busy error, open func() (*T, error)) (*T, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		opened, err := open()
		if !errors.Is(err, busy) {
			return opened, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", err, ctx.Err())
		case <-time.After(pause):
		}
	}
}

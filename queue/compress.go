package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/chronq/chronq/internal/store"
)

// Compressed says what Compress did.
type Compressed struct {
	// Files are the segments that it compressed.
	Files []string
	// Before and After are the disk space that they took, and that they take now.
	Before, After int64
	// Unchanged are the segments that it left as they were, because they would shrink by less than a sixteenth.
	Unchanged []string
}

// Compress replaces each finished segment of the queue in dir by a compressed copy, if its newest message is older than olderThan.
// Zero means every finished segment. Readers see no difference, and it works beside them and beside a live appender.
//
// A segment is replaced atomically, once its copy is durable and was read back, so an error or a crash loses nothing.
// Compress leaves a damaged segment as it is, goes on with the others, and then returns the *DamageError. With any error
// it returns what it had done by then. It calls progress, unless that is nil, with the segments done and their total.
func Compress(ctx context.Context, dir string, olderThan time.Duration, progress func(done, total int64)) (Compressed, error) {
	if olderThan < 0 {
		return Compressed{}, fmt.Errorf("an age of %v: it must not be negative", olderThan)
	}
	d, err := store.OpenQueue(dir)
	if err != nil {
		return Compressed{}, err
	}
	request := store.CompressRequest{Progress: progress}
	if olderThan > 0 {
		request.Before = time.Now().Add(-olderThan)
	}
	done, err := new(store.Compressor).Run(ctx, d, request)
	return Compressed(done), err
}

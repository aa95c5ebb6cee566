package queue

import (
	"time"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/roll"
)

// Trimmed is {Files []string; Bytes int64; First, Next uint64; HeldBy []string}: the segments that a trim deleted, their
// size and indexes, and the tailers that kept it from deleting more or, if it was forced, that lost messages.
type Trimmed = store.Trimmed

// Trim deletes the oldest segments that the retention gives up, and stops at the slowest named tailer unless forced.
// It works beside a live appender, and on a full disk. With an error it returns what it had deleted by then.
func Trim(dir string, keep roll.Retention) (Trimmed, error) { return trim(dir, keep, store.TrimWait) }

// PlanTrim returns what Trim would do, and changes nothing.
func PlanTrim(dir string, keep roll.Retention) (Trimmed, error) {
	return trim(dir, keep, store.TrimDryRun)
}

func trim(dir string, keep roll.Retention, mode store.TrimMode) (Trimmed, error) {
	d, err := store.OpenQueue(dir)
	if err != nil {
		return Trimmed{}, err
	}
	return d.Trim(keep, time.Now(), mode)
}

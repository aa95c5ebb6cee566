package queue

import (
	"time"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/roll"
)

// Trimmed says what a trim deleted.
type Trimmed struct {
	// Files are the segments that it deleted.
	Files []string
	// Shortened is the segment, if any, of which it deleted only the older messages.
	Shortened string
	// CutFiles are the torn tails that it deleted from the directory cut/.
	CutFiles []string
	// Bytes is the disk space that all this freed.
	Bytes int64
	// The deleted indexes are those from First up to, not including, Next.
	First, Next uint64
	// HeldBy names the tailers that kept it from deleting more or, if it was forced, that lost messages.
	HeldBy []string
	// Unmet says why the queue is still past a limit, if that is for another reason than HeldBy.
	Unmet string
}

// Trim deletes the oldest messages as far as the limits ask, and stops at the slowest named tailer unless forced.
// It works beside a live appender, and on a full disk. With an error it returns what it had deleted by then.
func Trim(dir string, keep roll.Retention) (Trimmed, error) {
	return trim(dir, store.TrimRequest{Keep: keep})
}

// PlanTrim returns what Trim would do, and changes nothing.
func PlanTrim(dir string, keep roll.Retention) (Trimmed, error) {
	return trim(dir, store.TrimRequest{Keep: keep, DryRun: true})
}

func trim(dir string, r store.TrimRequest) (Trimmed, error) {
	d, err := store.OpenQueue(dir)
	if err != nil {
		return Trimmed{}, err
	}
	r.Now = time.Now()
	t, err := d.Trim(r)
	return Trimmed{
		Files: t.Files, Shortened: t.Shortened, CutFiles: t.CutFiles, Bytes: t.Bytes,
		First: t.First, Next: t.Next, HeldBy: t.HeldBy, Unmet: t.Unmet,
	}, err
}

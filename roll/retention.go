package roll

import (
	"fmt"
	"time"
)

// Retention says which segments may be deleted: those that any one of its rules gives up.
// The zero value keeps everything. Segments go whole and oldest first, and the newest durable one always stays.
type Retention struct {
	// MaxAge gives up a segment whose newest message is older than this.
	MaxAge time.Duration
	// MaxBytes gives up the oldest segment while all of them together are larger than this.
	MaxBytes int64
	// Consumed gives up a segment once every named tailer has committed it. With no named tailers it gives up nothing.
	Consumed bool
	// Force deletes by age and size even what a named tailer has yet to commit.
	Force bool
}

// Enabled reports whether any rule is set.
func (r Retention) Enabled() bool { return r.MaxAge > 0 || r.MaxBytes > 0 || r.Consumed }

// Validate says why the retention cannot be used, if it cannot.
func (r Retention) Validate() error {
	if r.MaxAge < 0 || r.MaxBytes < 0 {
		return fmt.Errorf("retention of %v and %d bytes: neither may be negative", r.MaxAge, r.MaxBytes)
	}
	return nil
}

// GivesUp reports whether a rule gives up the oldest segment, given the age of its newest message,
// the size of the whole queue, and whether there are named tailers and all have committed it.
func (r Retention) GivesUp(age time.Duration, queueBytes int64, consumed bool) bool {
	return r.MaxAge > 0 && age > r.MaxAge || r.MaxBytes > 0 && queueBytes > r.MaxBytes || r.Consumed && consumed
}

package roll

import (
	"fmt"
	"time"
)

// Retention sets limits on what a queue keeps. The oldest messages are deleted as soon as any one limit asks for it.
// The zero value keeps everything.
type Retention struct {
	// MaxAge deletes messages that are older than this. A running appender
	// deletes each at most [Retention.AgeSlack] and three seconds after it reaches that age.
	MaxAge time.Duration
	// MaxBytes bounds the disk space that the queue takes, not counting dead letters. The newest messages always stay.
	MaxBytes int64
	// Consumed deletes a segment once every named tailer has committed it. With no named tailers it deletes nothing.
	Consumed bool
	// Force lets MaxAge and MaxBytes delete even what a named tailer has yet to commit.
	Force bool
}

// Enabled reports whether any limit is set.
func (r Retention) Enabled() bool { return r.MaxAge > 0 || r.MaxBytes > 0 || r.Consumed }

// Validate says why the retention cannot be used, if it cannot.
func (r Retention) Validate() error {
	if r.MaxAge < 0 || r.MaxBytes < 0 {
		return fmt.Errorf("retention of %v and %d bytes: neither may be negative", r.MaxAge, r.MaxBytes)
	}
	return nil
}

// AgeSlack returns how long a message may outlive MaxAge because newer ones share its segment: a tenth of MaxAge.
// An appender with an age limit starts a new segment that often.
func (r Retention) AgeSlack() time.Duration { return r.MaxAge / 10 }

// GivesUp reports whether a limit deletes the oldest segment, given the age of its newest message,
// the size of the whole queue, and whether there are named tailers and all have committed the segment.
func (r Retention) GivesUp(age time.Duration, queueBytes int64, consumed bool) bool {
	return r.MaxAge > 0 && age > r.MaxAge || r.MaxBytes > 0 && queueBytes > r.MaxBytes || r.Consumed && consumed
}

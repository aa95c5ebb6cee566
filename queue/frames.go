package queue

import (
	"context"
	"iter"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/store"
)

// Frame describes one frame, for debugging. docs/format.md explains its parts.
type Frame struct {
	File         string
	Offset       int64
	Kind         string // message, batch, gap, end, checkpoint or origins
	Length       int    // of its body
	Checksum     uint32
	Index, Count uint64
	Time         time.Time
}

// Frames yields each frame of the queue in dir, or of one segment file. It goes on after a *DamageError, and stops after any other error.
func Frames(dir string) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		stopped := false
		d, err := store.Open(dir)
		if err == nil {
			err = d.EachFrame(func(f store.FrameInfo, damage *core.DamageError) error {
				var err error
				if damage != nil {
					err = (*DamageError)(damage)
				}
				if stopped = stopped || !yield(Frame(f), err); stopped {
					return context.Canceled
				}
				return nil
			})
		}
		if err != nil && !stopped {
			yield(Frame{}, err)
		}
	}
}

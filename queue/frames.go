package queue

import (
	"context"
	"iter"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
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
		tell := func(f Frame, err error) error {
			if stopped = stopped || !yield(f, err); stopped {
				return context.Canceled
			}
			return nil
		}
		scan := store.Scan{
			OnFrame: func(s *segment.Segment, f *layout.Frame) error {
				at := time.Unix(0, f.Time)
				return tell(Frame{s.Path(), int64(f.Offset), f.Kind.String(), len(f.Body), f.Checksum, f.Index, f.Count, at}, nil)
			},
			OnDamage: func(e *core.DamageError) error { return tell(Frame{}, (*DamageError)(e)) },
		}
		d, err := store.Open(dir)
		if err == nil {
			err = scan.Run(context.Background(), d)
		}
		if err != nil {
			_ = tell(Frame{}, err)
		}
	}
}

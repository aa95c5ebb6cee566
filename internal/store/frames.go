package store

import (
	"context"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/segment"
)

// FrameInfo describes one frame. It has the fields of queue.Frame.
type FrameInfo struct {
	File         string
	Offset       int64
	Kind         string
	Length       int
	Checksum     uint32
	Index, Count uint64
	Time         time.Time
}

// EachFrame calls visit for each frame of the queue, and for each damaged place. An error from visit ends it.
func (d *Dir) EachFrame(visit func(FrameInfo, *core.DamageError) error) error {
	scan := Scan{
		OnFrame: func(s *segment.Segment, f *layout.Frame) error {
			return visit(FrameInfo{s.Path(), int64(f.Offset), f.Kind.String(), f.StoredLength(), f.Checksum, f.Index, f.Count, time.Unix(0, f.Time)}, nil)
		},
		OnDamage: func(e *core.DamageError) error { return visit(FrameInfo{}, e) },
	}
	return scan.Run(context.Background(), d)
}

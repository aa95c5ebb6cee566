package tailer

import (
	"fmt"
	"math"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/store"
)

// A move that fails leaves the tailer where it was.

// MoveToStart makes the oldest message come next.
func (t *Tailer) MoveToStart() error {
	if err := t.enter(); err != nil {
		return err
	}
	defer t.mu.Unlock()
	r, damage, err := t.dir.Oldest()
	if err != nil {
		return err
	}
	if t.adopt(r, r.At.Index); damage != nil {
		t.notice = damage
	}
	return nil
}

// MoveToEnd skips every message that the tailer could read now.
func (t *Tailer) MoveToEnd() error { return t.moveToGoal(store.End) }

// MoveToTime makes the first message of that millisecond or a later one come next, or moves to the end if there is none.
func (t *Tailer) MoveToTime(at time.Time) error {
	const far = 1 << 50 // seconds; UnixMilli overflows not far beyond
	if at.Unix() > far {
		return t.MoveToEnd()
	} else if at.Unix() < -far {
		return t.MoveToStart()
	}
	return t.moveToGoal(store.AtTime(at.UnixMilli()))
}

func (t *Tailer) moveToGoal(g store.Goal) error {
	if err := t.enter(); err != nil {
		return err
	}
	defer t.mu.Unlock()
	g.DurableOnly = t.durableOnly
	r, err := t.dir.Seek(g, &t.reader)
	if err == nil {
		t.adopt(r, r.At.Index)
	}
	return err
}

// MoveTo makes the message with that index come next. It may be the one that the appender has yet to write;
// a later one is queue.ErrOutOfRange. If it was deleted, the next read returns a *queue.GapError.
func (t *Tailer) MoveTo(index uint64) error {
	if err := t.enter(); err != nil {
		return err
	}
	defer t.mu.Unlock()
	r, err := t.dir.SeekIndex(index, &t.reader)
	if err == nil {
		t.adopt(r, index)
	}
	return err
}

// MoveAfter makes the message after p come next, for a caller that keeps its own position.
// If a power cut took p away, the next read returns a *queue.RewindError, and the tailer goes on from there.
func (t *Tailer) MoveAfter(p core.Position) error {
	if p.Index == math.MaxUint64 {
		return fmt.Errorf("position %v is %w", p, core.ErrOutOfRange)
	}
	if err := t.enter(); err != nil {
		return err
	}
	defer t.mu.Unlock()
	return t.resume(p.Epoch, p.Index+1)
}

func (t *Tailer) resume(epoch, next uint64) error {
	r, kept, err := t.dir.Resume(epoch, next, &t.reader)
	if err != nil {
		return err
	}
	t.adopt(r, kept)
	if kept != next {
		t.notice = &core.RewindError{From: kept}
	}
	return nil
}

func (t *Tailer) adopt(r store.Reader, next uint64) {
	r.SetDurableOnly(t.durableOnly)
	t.hand.drop()
	t.reader.Close()
	t.reader, t.run, t.notice = r, layout.Run{Next: next}, nil
}

package tailer

import (
	"fmt"
	"math"
	"time"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/queue"
)

// MoveToStart makes the oldest message come next. Like every move, it leaves the tailer where it was if it fails.
func (t *Tailer) MoveToStart() error { return public(t.cursor.MoveToStart()) }

// MoveToEnd skips every message that the tailer could read now.
func (t *Tailer) MoveToEnd() error { return public(t.cursor.MoveToEnd()) }

// MoveToTime makes the first message of that time or a later one come next, to the nanosecond. It moves to the end if there is none.
//
// If the appender's clock was once set back, the queue's times may pass that time more than once. It then takes the
// place that has a message closest in time to it. So messages written under a wrong clock do not hide the others.
// If no message is earlier than that time, it always moves to the start.
func (t *Tailer) MoveToTime(at time.Time) error { return public(t.cursor.MoveToTime(at)) }

// TimesInOrder reports whether the times of the messages that the queue has now never go back. If they do,
// messages of one period may lie in several places, and MoveToTime finds only one of those.
func (t *Tailer) TimesInOrder() (bool, error) {
	inOrder, err := t.cursor.TimesInOrder()
	return inOrder, public(err)
}

// MoveTo makes the message with that index come next. It may be the one that the appender has yet to write;
// a later one is queue.ErrOutOfRange. If it was deleted, the next read returns a *queue.GapError.
func (t *Tailer) MoveTo(index uint64) error { return public(t.cursor.MoveToIndex(index)) }

// MoveAfter makes the message after p come next, for a caller that keeps its own position. The zero Position means the start.
// If a power cut took p away, the next read returns a *queue.RewindError, and the tailer goes on from there.
// A position of another queue is queue.ErrOutOfRange.
func (t *Tailer) MoveAfter(p queue.Position) error {
	if p == (queue.Position{}) {
		return t.MoveToStart()
	} else if err := checkPosition(p); err != nil {
		return err
	}
	return public(t.cursor.MoveAfter(p.Epoch, p.Index))
}

// checkPosition refuses a position that no message can have.
func checkPosition(p queue.Position) error {
	if p.Epoch == 0 || p.Index == math.MaxUint64 {
		return fmt.Errorf("position %v is %w: no message has it, so take one from Message.Position", p, queue.ErrOutOfRange)
	}
	return nil
}

// Search makes the first message for which before is false come next, or moves to the end if there is none.
// It is a binary search, so before must be true up to some message and false from there on, as it is
// when it compares a sequence number that rises with the index. Data is valid only until before returns.
func (t *Tailer) Search(before func(Message) bool) error {
	return public(t.cursor.Search(func(msg *store.Message) bool { return before(*fromStore(msg)) }))
}

package core

import (
	"errors"
	"fmt"
	"reflect"
)

// These errors are documented in package queue.
var (
	ErrClosed      = errors.New("closed")
	ErrLocked      = errors.New("locked")
	ErrNoQueue     = errors.New("no queue")
	ErrTooLarge    = errors.New("too large")
	ErrBadBatch    = errors.New("bad batch")
	ErrFailed      = errors.New("appender failed")
	ErrUnsupported = errors.New("unsupported format")
	ErrNetworkFS   = errors.New("network file system")
	ErrBadName     = errors.New("bad tailer name")
	ErrNoTailer    = errors.New("no such tailer")
	ErrOutOfRange  = errors.New("out of range")
)

// DamageError reports bytes that were durable and are now wrong or missing.
type DamageError struct {
	File   string
	Offset int64
	// The indexes from First up to, not including, Next are affected or lie
	// behind the damage. The two are equal when no such message is known.
	First, Next uint64
	Reason      string
}

func (e *DamageError) Error() string {
	s := fmt.Sprintf("damage in %q at offset %d: %s", e.File, e.Offset, e.Reason)
	if e.Next > e.First {
		s += " (" + indexes(e.First, e.Next) + ")"
	}
	return s
}

// GapError reports messages that the queue no longer holds. A tailer returns it once and goes on at Next.
type GapError struct {
	First, Next uint64
	Repaired    bool // given up by a repair, rather than deleted
}

func (e *GapError) Error() string {
	if e.Repaired {
		return "gap: " + indexes(e.First, e.Next) + " lost to damage before a repair"
	}
	return "gap: " + indexes(e.First, e.Next) + " deleted"
}

// RewindError reports that a saved position lies in a tail that the queue has lost.
// Indexes from From on name other messages now. A tailer returns it once and goes on at From.
type RewindError struct {
	From uint64
}

func (e *RewindError) Error() string {
	return fmt.Sprintf("the saved position was lost with the end of the queue: going on from index %d", e.From)
}

// As lets [errors.As] find the error as a *queue.DamageError.
func (e *DamageError) As(target any) bool { return convert(e, target) }

// As lets [errors.As] find the error as a *queue.GapError.
func (e *GapError) As(target any) bool { return convert(e, target) }

// As lets [errors.As] find the error as a *queue.RewindError.
func (e *RewindError) As(target any) bool { return convert(e, target) }

// convert stores err in *target if that is a pointer to a struct with the same fields.
func convert(err error, target any) bool {
	from, to := reflect.ValueOf(err), reflect.ValueOf(target).Elem()
	ok := from.CanConvert(to.Type())
	if ok {
		to.Set(from.Convert(to.Type()))
	}
	return ok
}

func indexes(first, next uint64) string {
	if next == first+1 {
		return fmt.Sprintf("index %d", first)
	}
	return fmt.Sprintf("indexes %d to %d", first, next-1)
}

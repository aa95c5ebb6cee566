package delivery

import (
	"errors"
	"time"
)

// A Mark is a note that a target puts on its error, and that errors.Is finds. Package sink says what each means.
type Mark string

// The marks that carry no number.
const (
	Permanent Mark = "permanent"
	Hold      Mark = "hold"
	Rejected  Mark = "rejected"
)

func (m Mark) Error() string { return string(m) }

// On returns err with the mark and the same text, or nil if err is nil.
func (m Mark) On(err error) error { return mark(err, m) }

// Partial marks err with the number of messages that were acknowledged.
func Partial(n int, err error) error { return mark(err, n) }

// RetryAfter marks err with the least time to wait before the next attempt.
func RetryAfter(err error, d time.Duration) error { return mark(err, d) }

// IsPermanent reports whether err is marked Permanent and not Hold.
func IsPermanent(err error) bool { return errors.Is(err, Permanent) && !errors.Is(err, Hold) }

// Acknowledged returns the number that Partial put on err, or 0.
func Acknowledged(err error) int { return numberOn[int](err) }

// RetryDelay returns the time that RetryAfter put on err, or 0.
func RetryDelay(err error) time.Duration { return numberOn[time.Duration](err) }

type markedError[T comparable] struct {
	error
	mark T
}

func (e markedError[T]) Unwrap() error        { return e.error }
func (e markedError[T]) Is(target error) bool { return any(e.mark) == any(target) }

func mark[T comparable](err error, m T) error {
	if err == nil {
		return nil
	}
	return markedError[T]{err, m}
}

func numberOn[T int | time.Duration](err error) T {
	e, _ := errors.AsType[markedError[T]](err)
	return max(e.mark, 0)
}

package sink

import (
	"context"
	"errors"
	"time"

	"github.com/chronq/chronq/sink/internal/forward"
)

// Forwarder delivers a queue's messages to a Target, at least once, and in order unless [WithResendQueue]
// is set. It is a named tailer that commits only what was acknowledged or dead-lettered; the queue is its
// only store. It is safe for concurrent use, with one Run or CatchUp at a time.
//
// A message is resent if an attempt on it failed, or if it was waiting in the queue while the
// target was failing. That is saved with the position, so it holds after a restart.
type Forwarder struct{ inner *forward.Forwarder }

// NewForwarder returns a forwarder for the queue at dir, and holds the tailer name until Close. A new
// name starts at the oldest message. Nothing is sent before Run or CatchUp. Closing it does not close t.
func NewForwarder(dir, name string, t Target, opts ...Option) (*Forwarder, error) {
	if t == nil {
		return nil, errNoTarget
	}
	c, err := configure(forForwarder, opts)
	if err != nil {
		return nil, err
	}
	c.forward.Send = TargetFunc(t.Send).internal()
	resender, resends := t.(Resender)
	switch {
	case resends && c.resendTarget != nil:
		return nil, errors.New("sink: the target's Resend method has no effect with WithResendTarget")
	case resends:
		c.forward.Resend = TargetFunc(resender.Resend).internal()
	case c.resendTarget != nil:
		c.forward.Resend = TargetFunc(c.resendTarget.Send).internal()
	}
	inner, err := forward.New(dir, name, &c.Config, c.forward)
	if err != nil {
		return nil, err
	}
	return &Forwarder{inner}, nil
}

// Run forwards, and waits for more, until Close, when it returns nil, or until ctx ends, which cancels the attempt
// in flight. Outages and holds do not end it. An error in the queue does, such as damage or a queue that was replaced.
func (f *Forwarder) Run(ctx context.Context) error { return f.inner.Run(ctx) }

// CatchUp is Run that returns nil once all that was in the queue at the call is delivered or dead-lettered.
// It does not wait for batches to fill. It waits out an outage, but returns an error that [IsHold].
// If Close stops it short, it returns queue.ErrClosed.
func (f *Forwarder) CatchUp(ctx context.Context) error { return f.inner.CatchUp(ctx) }

// Close stops a Run once the messages it has read are sent, or at the first failure, and syncs the position.
// When ctx ends it cancels the attempt in flight. What was not acknowledged stays in the queue, so that is no error.
func (f *Forwarder) Close(ctx context.Context) error { return f.inner.Close(ctx) }

// DeadLetterDir returns the directory of the queue that takes refused messages, byte for byte.
// To replay them, forward that queue.
func (f *Forwarder) DeadLetterDir() string { return f.inner.DeadLetterDir() }

// ForwarderStats holds a Forwarder's state, and its counters since it was made.
type ForwarderStats struct {
	Lag       uint64        // messages in the queue that are yet to be delivered
	OldestAge time.Duration // how long ago the oldest of those was appended
	Stall     Stall
	Err       error // the cause of the present outage or hold, or the error in the queue that ended the last run, or nil

	Sent         uint64 // messages that the target acknowledged
	Resent       uint64 // those of them that went as resent
	Retried      uint64 // messages in attempts that followed a failure, counted each time
	DeadLettered uint64
	Skipped      uint64 // messages that were deleted or lost before they could be read
	Failures     uint64 // attempts that failed
}

// Stats returns the state and the counters. It looks at the queue, and never waits for the target.
func (f *Forwarder) Stats() ForwarderStats {
	s := f.inner.Stats()
	st := ForwarderStats{
		Lag: s.Stall.Pending, Stall: publicStall(s.Stall), Err: s.Err,
		Sent: s.Sent, Resent: s.Resent, Retried: s.Retried, DeadLettered: s.DeadLettered, Skipped: s.Skipped, Failures: s.Failures,
	}
	if st.Lag > 0 {
		st.OldestAge = f.inner.Age(s.Lowest)
	}
	return st
}

// Stall returns the verdict on the messages that are yet to be delivered.
func (f *Forwarder) Stall() Stall { return publicStall(f.inner.Stall()) }

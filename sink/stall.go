package sink

import (
	"time"

	"github.com/chronq/chronq/sink/internal/delivery"
)

// StallReason is the kind of a [Stall].
type StallReason int

const (
	// Healthy means that nothing waits, or that what waits is moving fast enough.
	Healthy StallReason = iota
	// NoProgress means that messages wait and none has completed for too long.
	NoProgress
	// BacklogFull means that too many messages wait, by their number or by the time they will take.
	BacklogFull
)

// String returns "healthy", "no progress" or "backlog full".
func (r StallReason) String() string { return delivery.Reason(r).String() }

// Stall is a verdict on a backlog. It only reports, and never limits what is accepted.
type Stall struct {
	Reason StallReason
	// Pending counts the messages that are not yet acknowledged, those in flight too.
	Pending uint64
	// Since is the time since the last completion, or since the backlog began if that is later.
	Since time.Duration
}

// Stalled reports whether the verdict is other than [Healthy].
func (s Stall) Stalled() bool { return s.Reason != Healthy }

// String describes the backlog. It names no cause, since a slow target and a fast producer look alike.
func (s Stall) String() string {
	return delivery.Stall{Reason: delivery.Reason(s.Reason), Pending: s.Pending, Since: s.Since}.String()
}

func publicStall(s delivery.Stall) Stall { return Stall{StallReason(s.Reason), s.Pending, s.Since} }

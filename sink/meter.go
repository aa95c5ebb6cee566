package sink

import (
	"fmt"
	"time"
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
func (r StallReason) String() string {
	switch r {
	case NoProgress:
		return "no progress"
	case BacklogFull:
		return "backlog full"
	}
	return "healthy"
}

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
	text := fmt.Sprintf("%s: %s pending", s.Reason, messages(s.Pending))
	if s.Reason == NoProgress {
		text += fmt.Sprintf(", none completed for %s", s.Since.Round(time.Millisecond))
	}
	return text
}

func messages(n uint64) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}

// meter gives the stall verdict. It reads no clock and takes no lock.
type meter struct {
	noProgressFor time.Duration
	maxPending    uint64 // 0 turns BacklogFull off

	busy            bool
	progress        time.Time // the last completion, or the start of this busy spell
	closed, current window
}

// window is a stretch of busy time, closed by the first completion that fills it.
type window struct {
	busy        time.Duration
	completions uint64
	paused      bool // it saw a long pause
}

func (m *meter) windowLength() time.Duration { return m.noProgressFor / 10 }

// begin notes that messages are waiting at now.
func (m *meter) begin(now time.Time) {
	if m.busy {
		return
	}
	if now.Sub(m.progress) > m.windowLength() {
		m.closed, m.current = window{}, window{} // no longer recent
	}
	m.busy, m.progress = true, now
}

// idle notes that no message is waiting.
func (m *meter) idle() { m.busy = false }

// complete notes that n messages were done with at now.
func (m *meter) complete(now time.Time, n int) {
	took := now.Sub(m.progress)
	m.progress = now
	if took > 2*m.windowLength() {
		// One long pause says nothing of the pace. A second one does.
		lone := !m.closed.paused && !m.current.paused
		m.current.paused = true
		if lone {
			return
		}
	}
	m.current.busy += took
	m.current.completions += uint64(n)
	if m.current.busy >= m.windowLength() {
		m.closed, m.current = m.current, window{}
	}
}

func (m *meter) verdict(now time.Time, pending uint64) Stall {
	if pending == 0 {
		return Stall{}
	}
	s := Stall{Pending: pending}
	if m.busy {
		s.Since = now.Sub(m.progress)
	}
	switch {
	case s.Since > m.noProgressFor:
		s.Reason = NoProgress
	case m.maxPending > 0 && (pending >= m.maxPending || m.tooSlowFor(pending)):
		s.Reason = BacklogFull
	}
	return s
}

func (m *meter) tooSlowFor(pending uint64) bool {
	if m.closed.completions == 0 {
		return false
	}
	each := float64(m.closed.busy+m.current.busy) / float64(m.closed.completions+m.current.completions)
	return float64(pending)*each > float64(m.noProgressFor)
}

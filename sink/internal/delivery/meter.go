package delivery

import (
	"fmt"
	"time"
)

// Reason is a sink.StallReason.
type Reason int

// The verdicts on a backlog.
const (
	Healthy Reason = iota
	NoProgress
	BacklogFull
)

func (r Reason) String() string {
	switch r {
	case NoProgress:
		return "no progress"
	case BacklogFull:
		return "backlog full"
	}
	return "healthy"
}

// Stall is a sink.Stall.
type Stall struct {
	Reason  Reason
	Pending uint64
	Since   time.Duration
}

func (s Stall) String() string {
	text := fmt.Sprintf("%s: %s pending", s.Reason, Messages(s.Pending))
	if s.Reason == NoProgress {
		text += fmt.Sprintf(", none completed for %s", s.Since.Round(time.Millisecond))
	}
	return text
}

// Messages returns "1 message" or "n messages".
func Messages(n uint64) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}

// Meter measures how fast a backlog moves, and judges whether it has stalled. It reads no clock and takes no lock.
type Meter struct {
	NoProgressFor time.Duration
	MaxPending    uint64 // 0 turns BacklogFull off

	busy              bool      // messages are waiting
	progress          time.Time // the last completion, or when messages began to wait if that is later
	previous, current window
}

// window counts the completions in a stretch of busy time. The pace is that of the last two windows.
type window struct {
	busy        time.Duration
	completions uint64
	paused      bool // it saw a long pause
}

func (m *Meter) windowLength() time.Duration { return m.NoProgressFor / 10 }

// Busy notes that messages are waiting at now.
func (m *Meter) Busy(now time.Time) {
	if m.busy {
		return
	}
	if now.Sub(m.progress) > m.windowLength() {
		m.previous, m.current = window{}, window{} // they are no longer recent
	}
	m.busy, m.progress = true, now
}

// Idle notes that no message is waiting.
func (m *Meter) Idle() { m.busy = false }

// Complete notes that n messages were delivered or refused at now.
func (m *Meter) Complete(now time.Time, n int) {
	took := now.Sub(m.progress)
	m.progress = now
	if took > 2*m.windowLength() {
		// One long pause says nothing about the pace, so only a second one counts.
		first := !m.previous.paused && !m.current.paused
		m.current.paused = true
		if first {
			return
		}
	}
	m.current.busy += took
	m.current.completions += uint64(n)
	if m.current.busy >= m.windowLength() {
		m.previous, m.current = m.current, window{}
	}
}

// Verdict judges a backlog of that many messages at now.
func (m *Meter) Verdict(now time.Time, pending uint64) Stall {
	if pending == 0 {
		return Stall{}
	}
	s := Stall{Pending: pending}
	if m.busy {
		s.Since = now.Sub(m.progress)
	}
	switch {
	case s.Since > m.NoProgressFor:
		s.Reason = NoProgress
	case m.MaxPending > 0 && (pending >= m.MaxPending || m.tooSlowFor(pending)):
		s.Reason = BacklogFull
	}
	return s
}

func (m *Meter) tooSlowFor(pending uint64) bool {
	if m.previous.completions == 0 {
		return false
	}
	each := float64(m.previous.busy+m.current.busy) / float64(m.previous.completions+m.current.completions)
	return float64(pending)*each > float64(m.NoProgressFor)
}

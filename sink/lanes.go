package sink

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/chronq/chronq/queue"
)

// readAheadFrom is the size of a parcel that takes longer to read than a goroutine takes to start.
const readAheadFrom = 100

// The routes of a Forwarder.
const (
	usualWay = iota
	resendWay
)

// lanes is a Forwarder as the delivery loop sees it. Only the loop uses its fields.
// This file chooses what goes next, and commit.go sends it and records the result.
type lanes struct {
	*Forwarder
	batching batching

	live, backlog lane
	current       *lane     // whose parcel is being sent, if any
	readAhead     bool      // that parcel was full, so more is likely to be waiting
	marked        []Message // the backlog's messages with the resend field set
	markedData    []byte

	elsewhere bool // there is a resend destination
	routes    [2]route
	restUntil time.Time

	liveTurn   bool // the live lane goes next if both have work
	catchingUp bool // the live lane has yet to reach the end of the queue
	pacedUntil time.Time

	waits context.Context // ends with the run's, and when Close begins
	goal  uint64          // the run ends when all before this index is done
	fatal error           // ends the run
	held  error           // by the resend destination; it ends a CatchUp once the live lane is done
}

func (l *lanes) run(ctx context.Context, goal uint64) error {
	waits, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.closing, cancel)()
	l.waits, l.goal, l.fatal, l.held, l.restUntil = waits, goal, nil, nil, time.Time{}
	return l.loop.run(ctx)
}

// once reports whether the run is a CatchUp.
func (l *lanes) once() bool { return l.goal != math.MaxUint64 }

// apart reports whether the resend destination has the second route.
// Then, while it fails, the backlog rests and the live lane goes on.
func (l *lanes) apart() bool { return l.config.resendQueue && l.elsewhere }

// way returns the number of the current lane's route.
func (l *lanes) way() int {
	if l.apart() && l.current == &l.backlog {
		return resendWay
	}
	return usualWay
}

func (l *lanes) route() *route { return &l.routes[l.way()] }

// failing reports whether the last attempt on the current lane's route failed.
func (l *lanes) failing() bool { return l.errs[l.way()] != nil }

// liveOpen reports whether the live lane may be read and sent.
func (l *lanes) liveOpen() bool {
	return len(l.progress.Pending) == 0 || l.config.resendQueue && (l.apart() || !l.failing()) && l.progress.hasRoomForOutage()
}

func (l *lanes) take(ctx context.Context) (*parcel, error) {
	for emptyTimePassed := false; l.fatal == nil && ctx.Err() == nil; {
		if l.closing.Err() != nil {
			p := l.takeLast()
			if p == nil && l.once() && l.progress.Lowest() < l.goal {
				return nil, errClosed
			}
			return p, nil
		}
		if l.current != nil {
			return &l.current.sending, nil
		}
		if l.progress.Lowest() >= l.goal {
			return nil, nil
		}
		liveOpen := l.liveOpen()
		if liveOpen && !l.fillLive() {
			continue
		}
		if l.held != nil && (l.live.count == 0 || l.progress.Next >= l.goal) {
			return nil, l.held
		}
		empty := l.live.count == 0 && len(l.progress.Pending) == 0
		l.noteWork(!empty)
		next, wait := l.choose(liveOpen)
		switch {
		case next == &l.backlog && !l.fillBacklog():
		case next != nil:
			l.begin(next)
		case empty && l.once():
			return nil, nil // the goal lay in a gap, or was not known
		case liveOpen && !l.live.sealed:
			if empty && emptyTimePassed {
				l.report.callback(l.batching.onEmpty)
			}
			emptyTimePassed = l.live.wait(l.waits, wait)
		default:
			sleep(l.waits, nil, wait)
		}
	}
	return nil, cmp.Or(l.fatal, ctx.Err())
}

// takeLast returns what was read before Close began, while the target takes it.
func (l *lanes) takeLast() *parcel {
	if l.current == nil && l.live.count > 0 {
		l.begin(&l.live)
	}
	if l.current == nil || l.failing() {
		return nil
	}
	return &l.current.sending
}

// choose returns the lane that goes now, or else how long to wait for one.
func (l *lanes) choose(liveOpen bool) (*lane, time.Duration) {
	pace, rest := max(time.Until(l.pacedUntil), 0), time.Until(l.restUntil)
	backlogIn, liveIn := forever, forever
	if len(l.progress.Pending) > 0 {
		backlogIn = max(pace, rest)
	}
	if liveOpen && l.live.count > 0 {
		liveIn = 0
		if !l.live.sealed && !l.once() && (len(l.progress.Pending) == 0 || rest > 0) {
			liveIn = max(l.batching.dueIn(&l.live.parcel), 0)
		}
		if l.live.paced {
			liveIn = max(liveIn, pace)
		}
	}
	switch {
	case liveIn == 0 && (l.liveTurn || backlogIn > 0):
		return &l.live, 0
	case backlogIn == 0:
		return &l.backlog, 0
	case liveIn == forever && backlogIn == forever:
		return nil, l.batching.emptyIn()
	}
	return nil, min(liveIn, backlogIn)
}

// countLimit returns the most messages that a parcel may take. A paced one holds at most a second's worth.
func (l *lanes) countLimit(paced bool) int {
	if paced {
		return min(l.batching.maxCount, l.config.catchUpRate)
	}
	return l.batching.maxCount
}

// fillLive reads on in the live lane. It returns false if something stood in the way, and was dealt with.
func (l *lanes) fillLive() bool {
	if l.live.count == 0 {
		l.live.paced = l.catchingUp && l.config.catchUpRate > 0
	}
	if err := l.live.fill(&l.batching, l.progress.Next, l.countLimit(l.live.paced)); err != nil {
		l.unreadable(&l.live, err)
		return false
	}
	l.catchingUp = l.catchingUp && l.live.sealed
	return true
}

// fillBacklog reads the next parcel to resend, and returns false if there was none to read.
func (l *lanes) fillBacklog() bool {
	if l.backlog.tailer == nil {
		if l.backlog.tailer, l.fatal = l.openTailer(); l.fatal != nil {
			return false
		}
	}
	if l.backlog.count > 0 || l.backlog.sending.count > 0 {
		return true // read ahead, or to be retried
	}
	r := l.progress.Pending[0]
	l.backlog.paced = l.config.catchUpRate > 0
	limit := l.countLimit(l.backlog.paced && r.Next != l.progress.failedEnd)
	err := l.backlog.fill(&l.batching, r.First, int(min(uint64(limit), r.Next-r.First)))
	switch {
	case err != nil:
		l.unreadable(&l.backlog, err)
	case l.backlog.count == 0: // not durable yet, and saved by a run that did not ask for that
		l.backlog.wait(l.waits, forever)
	}
	return l.backlog.count > 0
}

// unreadable goes past a gap, and ends the run for anything else.
func (l *lanes) unreadable(in *lane, err error) {
	gap, ok := errors.AsType[*queue.GapError](err)
	if !ok {
		l.fatal = err
		return
	}
	l.report.logAlways(slog.LevelError, "chronq cannot forward messages that are gone", errorAttr(gap))
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.progress.lag(gap.Next)
	if in == &l.live {
		l.progress.Next = gap.Next // saved with the next message, whose epoch it needs
	} else {
		l.progress.resentDone(gap.Next)
		l.save()
	}
	l.stats.Skipped += before - l.progress.lag(gap.Next)
}

func (l *lanes) noteWork(busy bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if busy {
		l.meter.begin(time.Now())
		l.report.watch.arm()
	} else {
		l.meter.idle()
	}
}

// begin makes the parcel of next the one being sent.
func (l *lanes) begin(next *lane) {
	l.current, l.batching.eager = next, false
	// Even with LiveFirst the backlog follows a live parcel that was not full, or a trickle would starve it.
	l.liveTurn = l.config.priority != ResentFirst && next == &l.backlog || l.config.priority == LiveFirst && next.sealed
	p := &next.sending
	if p.count > 0 {
		return // it has rested, and goes as it was
	}
	l.readAhead = next.sealed && !next.paced && next.count >= readAheadFrom
	next.handOver(&l.batching)
	if next.paced && !l.failing() {
		l.pacedUntil = time.Now().Add(time.Duration(p.count) * time.Second / time.Duration(l.config.catchUpRate))
	}
	if next == &l.backlog && l.field != nil {
		l.marked, l.markedData = append(l.marked[:0], p.msgs...), l.markedData[:0]
		for i, m := range p.msgs {
			at := len(l.markedData)
			l.markedData = l.field.appendMarked(l.markedData, m.Data)
			l.marked[i].Data = l.markedData[at:len(l.markedData):len(l.markedData)]
		}
	}
}

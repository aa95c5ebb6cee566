package forward

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/delivery"
)

// readAheadFrom is the number of messages that takes longer to read than a goroutine takes to start.
const readAheadFrom = 100

// The indexes of a Forwarder's two routes.
const (
	mainRoute = iota
	resendRoute
)

// lanes is the delivery loop's source. Only the loop uses its fields.
type lanes struct {
	*Forwarder
	batching delivery.Batching

	live, backlog lane
	current       *lane // the lane whose batch is being sent, if any
	readAhead     bool  // that batch was full, so more messages are likely to be waiting

	field      *resendField       // nil without one
	marked     []delivery.Message // the backlog's batch, with the resend field set
	markedData []byte

	routes         [2]delivery.Route
	backlogRetryAt time.Time // when the resend route may be tried again after a failure

	liveTurn     bool      // the live lane goes next if both lanes have work
	liveIsBehind bool      // the live lane has yet to reach the end of the queue
	pacedUntil   time.Time // the catch-up rate allows no batch before this

	waits      context.Context // ends with the run's context, or when Close begins
	goal       uint64          // the run ends when all messages before this index are done
	fatal      error           // ends the run
	resendHold error           // a hold on the resend route, which ends a CatchUp once the live lane is done
}

func (l *lanes) run(ctx context.Context, goal uint64) error {
	waits, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.closing, cancel)()
	l.waits, l.goal, l.fatal, l.resendHold, l.backlogRetryAt = waits, goal, nil, nil, time.Time{}
	return l.loop.Run(ctx)
}

// hasGoal reports whether the run ends at a certain index, as a call of CatchUp does.
func (l *lanes) hasGoal() bool { return l.goal != noGoal }

// separateRoutes reports whether the backlog has a route of its own. If so, the live lane goes on while that route fails.
func (l *lanes) separateRoutes() bool { return l.config.ResendQueue && l.config.Resend != nil }

// routeIndex returns the index of the current lane's route.
func (l *lanes) routeIndex() int {
	if l.separateRoutes() && l.current == &l.backlog {
		return resendRoute
	}
	return mainRoute
}

func (l *lanes) Route() *delivery.Route { return &l.routes[l.routeIndex()] }

// failing reports whether the last attempt on the current lane's route failed.
func (l *lanes) failing() bool { return l.errs[l.routeIndex()] != nil }

func (l *lanes) hasBacklog() bool { return len(l.position.Pending) > 0 }

// liveOpen reports whether the live lane may be read and sent.
func (l *lanes) liveOpen() bool {
	return !l.hasBacklog() || l.config.ResendQueue && (l.separateRoutes() || !l.failing()) && l.position.HasRoomForOutage()
}

func (l *lanes) Take(ctx context.Context) (*delivery.Pending, error) {
	for emptyTimePassed := false; l.fatal == nil && ctx.Err() == nil; {
		switch {
		case l.closing.Err() != nil:
			return l.takeLast()
		case l.current != nil:
			return &l.current.sending.Pending, nil
		case l.position.Lowest() >= l.goal:
			return nil, nil
		}
		liveOpen := l.liveOpen()
		if liveOpen && !l.fillLive() {
			continue
		}
		if l.resendHold != nil && (l.live.reading.Count == 0 || l.position.Next >= l.goal) {
			return nil, l.resendHold
		}
		empty := l.live.reading.Count == 0 && !l.hasBacklog()
		l.noteBusy(!empty)
		next, wait := l.choose(liveOpen)
		switch {
		case next == &l.backlog && !l.fillBacklog():
		case next != nil:
			l.begin(next)
		case empty && l.hasGoal():
			return nil, nil // the goal lay in a gap, or was not known
		case liveOpen && !l.live.full:
			if empty && emptyTimePassed {
				l.report.Call(l.batching.OnEmpty)
			}
			emptyTimePassed = l.live.wait(l.waits, wait)
		default:
			delivery.Sleep(l.waits, nil, wait)
		}
	}
	return nil, cmp.Or(l.fatal, ctx.Err())
}

// takeLast is Take once Close has begun. It returns what was already read, for as long as the target accepts it.
func (l *lanes) takeLast() (*delivery.Pending, error) {
	if l.current == nil && l.live.reading.Count > 0 {
		l.begin(&l.live)
	}
	switch {
	case l.current != nil && !l.failing():
		return &l.current.sending.Pending, nil
	case l.hasGoal() && l.position.Lowest() < l.goal:
		return nil, errClosed
	}
	return nil, nil
}

// choose returns the lane that goes now, or else how long to wait for one.
func (l *lanes) choose(liveOpen bool) (*lane, time.Duration) {
	pace, retryIn := max(time.Until(l.pacedUntil), 0), time.Until(l.backlogRetryAt)
	backlogIn, liveIn := delivery.Forever, delivery.Forever
	if l.hasBacklog() {
		backlogIn = max(pace, retryIn)
	}
	if liveOpen && l.live.reading.Count > 0 {
		liveIn = 0
		if !l.live.full && !l.hasGoal() && (!l.hasBacklog() || retryIn > 0) {
			liveIn = max(l.batching.DueIn(&l.live.reading.Pending), 0)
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
	case liveIn == delivery.Forever && backlogIn == delivery.Forever:
		return nil, l.batching.EmptyIn()
	}
	return nil, min(liveIn, backlogIn)
}

// countLimit returns the most messages that a batch may take. A paced one holds at most a second's worth.
func (l *lanes) countLimit(paced bool) int {
	if paced {
		return min(l.batching.MaxCount, l.config.CatchUpRate)
	}
	return l.batching.MaxCount
}

// fillLive reads on in the live lane. It returns false if it met a gap or an error.
func (l *lanes) fillLive() bool {
	if l.live.reading.Count == 0 {
		l.live.paced = l.liveIsBehind && l.config.CatchUpRate > 0
	}
	if err := l.live.fill(&l.batching, l.position.Next, l.countLimit(l.live.paced)); err != nil {
		l.readFailed(&l.live, err)
		return false
	}
	l.liveIsBehind = l.liveIsBehind && l.live.full
	return true
}

// fillBacklog reads the next batch to resend, and returns false if there was none to read.
func (l *lanes) fillBacklog() bool {
	if l.backlog.tailer == nil {
		l.backlog.tailer, l.fatal = l.openTailer()
		if l.fatal != nil {
			return false
		}
	}
	if l.backlog.reading.Count > 0 || l.backlog.sending.Count > 0 {
		return true // it was read ahead, or is to be retried
	}
	r := l.position.Pending[0]
	l.backlog.paced = l.config.CatchUpRate > 0
	limit := l.countLimit(l.backlog.paced && r.Next != l.position.FailedEnd)
	err := l.backlog.fill(&l.batching, r.First, int(min(uint64(limit), r.Next-r.First)))
	switch {
	case err != nil:
		l.readFailed(&l.backlog, err)
	case l.backlog.reading.Count == 0: // an earlier run without DurableOnly saved messages that are not durable yet
		l.backlog.wait(l.waits, delivery.Forever)
	}
	return l.backlog.reading.Count > 0
}

// readFailed moves the lane past a gap, and ends the run for any other error.
func (l *lanes) readFailed(in *lane, err error) {
	gap, ok := errors.AsType[*queue.GapError](err)
	if !ok {
		l.fatal = err
		return
	}
	l.report.LogAlways(slog.LevelError, "chronq cannot forward messages that are gone", delivery.ErrorAttr(gap))
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.position.Lag(gap.Next)
	if in == &l.live {
		l.position.Next = gap.Next // this is saved with the next message, since it needs that message's epoch
	} else {
		l.position.ResentDone(gap.Next)
		l.save()
	}
	l.stats.Skipped += before - l.position.Lag(gap.Next)
}

func (l *lanes) noteBusy(busy bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if busy {
		l.meter.Busy(time.Now())
		l.report.Watch.Arm()
	} else {
		l.meter.Idle()
	}
}

// begin makes next the current lane, and gets its batch ready to send.
func (l *lanes) begin(next *lane) {
	l.current, l.batching.Eager = next, false
	// Even with LiveFirst, the backlog follows a live batch that was not full. Otherwise a trickle would starve it.
	l.liveTurn = !l.config.ResentFirst && next == &l.backlog || l.config.LiveFirst && next.full
	b := &next.sending
	if b.Count > 0 {
		return // the batch failed before, and is retried as it was
	}
	l.readAhead = next.full && !next.paced && next.reading.Count >= readAheadFrom
	next.startSending(&l.batching)
	if next.paced && !l.failing() {
		l.pacedUntil = time.Now().Add(time.Duration(b.Count) * time.Second / time.Duration(l.config.CatchUpRate))
	}
	if next == &l.backlog && l.field != nil {
		l.marked, l.markedData = append(l.marked[:0], b.msgs...), l.markedData[:0]
		for i, m := range b.msgs {
			at := len(l.markedData)
			l.markedData = l.field.appendMarked(l.markedData, m.Data)
			l.marked[i].Data = l.markedData[at:len(l.markedData):len(l.markedData)]
		}
	}
}

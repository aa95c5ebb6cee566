package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/chronq/chronq/queue"
)

const (
	// outageTick is how often, during an outage, new arrivals are saved as resent.
	outageTick = 100 * time.Millisecond
	// readAheadFrom is the size of a parcel that takes longer to read than a goroutine takes to start.
	readAheadFrom = 100
)

// lanes is a Forwarder as the delivery loop sees it. Only the loop uses its fields.
type lanes struct {
	*Forwarder
	batching batching

	live, backlog lane
	sending       parcel
	current       *lane // where sending came from; nil when it is finished
	queue         queue.ID
	readAhead     bool      // sending was full, so more is likely to be waiting
	marked        []Message // the backlog's messages with the resend field set
	markedData    []byte

	liveTurn   bool // the live lane goes next if both have work
	catchingUp bool // the live lane has yet to reach the end of the queue
	pacedUntil time.Time

	waits context.Context // ends with the run's, and when Close begins
	goal  uint64          // the run ends when all before this index is done
	fatal error           // ends the run
}

func (l *lanes) run(ctx context.Context, goal uint64) error {
	waits, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.closing, cancel)()
	l.waits, l.goal, l.fatal = waits, goal, nil
	return l.loop.run(ctx)
}

// once reports whether the run is a CatchUp.
func (l *lanes) once() bool { return l.goal != math.MaxUint64 }

func (l *lanes) failing() bool { return l.stats.Err != nil }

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
			return &l.sending, nil
		}
		if l.progress.Lowest() >= l.goal {
			return nil, nil
		}
		liveOpen := len(l.progress.Pending) == 0 || l.config.resendQueue && !l.failing() && l.progress.hasRoomForOutage()
		if liveOpen && !l.fillLive() {
			continue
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
	return &l.sending
}

// choose returns the lane that goes now, or else how long to wait for one.
func (l *lanes) choose(liveOpen bool) (*lane, time.Duration) {
	pace := max(time.Until(l.pacedUntil), 0)
	backlogIn, liveIn := forever, forever
	if len(l.progress.Pending) > 0 {
		backlogIn = pace
	}
	if liveOpen && l.live.count > 0 {
		liveIn = 0
		if !l.live.sealed && !l.once() && len(l.progress.Pending) == 0 {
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
	if l.backlog.count > 0 {
		return true // read ahead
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

// save is called with mu held.
func (l *lanes) save() {
	if l.bookmark == nil {
		return
	}
	if err := l.bookmark.Save(l.progress.Saved); err != nil {
		l.fatal = fmt.Errorf("saving the position: %w", err)
	}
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
	l.queue, l.readAhead = next.queue, next.sealed && !next.paced && next.count >= readAheadFrom
	p := &l.sending
	next.handOver(&l.batching, p)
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

func (l *lanes) send(ctx context.Context, p *parcel, n int) error {
	send, msgs, resent := l.target.Send, p.msgs, l.current == &l.backlog
	if resent {
		send = l.resend
		if l.field != nil {
			msgs = l.marked
		}
	}
	if l.failing() {
		l.mu.Lock()
		l.stats.Retried += uint64(n)
		l.mu.Unlock()
	}
	if l.readAhead && l.closing.Err() == nil {
		l.readAhead = false
		var reading sync.WaitGroup
		reading.Go(l.readNext)
		defer reading.Wait()
	}
	return send(ctx, Batch{Queue: l.queue, Messages: msgs[p.done : p.done+n : p.done+n], Resent: resent})
}

// readNext reads the current lane's next parcel while the target has this one.
func (l *lanes) readNext() {
	limit := uint64(l.batching.maxCount)
	if l.current == &l.backlog {
		limit = min(limit, l.progress.Pending[0].Next-l.backlog.first)
	}
	if limit > 0 {
		l.current.readOn(&l.batching, int(limit))
	}
}

func (l *lanes) delivered(p *parcel, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Sent += uint64(n)
	if l.current == &l.backlog {
		l.stats.Resent += uint64(n)
	}
	l.advance(p, n)
}

func (l *lanes) refused(p *parcel, reason error) error {
	m := p.msgs[p.done : p.done+1]
	var letter parcel
	letter.add(m[0].Data)
	err := l.deadLetters.append(&letter)
	if err == nil {
		err = l.deadLetters.sync()
	}
	if err != nil {
		return fmt.Errorf("keeping a dead letter (refused: %s): %w", reason.Error(), err)
	}
	// Each is logged, since the dead letter itself holds neither its position nor the reason.
	b := Batch{Queue: l.queue, Messages: m, Resent: l.current == &l.backlog}
	l.report.logAlways(slog.LevelError, "chronq put a message among the dead letters", about(b, reason)...)
	l.report.tell(b, reason)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.DeadLettered++
	l.advance(p, 1)
	return nil
}

// after returns the place after message i of p.
func after(p *parcel, i int) queue.Position {
	return queue.Position{Epoch: p.msgs[i].Position.Epoch, Index: p.msgs[i].Position.Index + 1}
}

// advance commits the next n messages of p. It is called with mu held.
func (l *lanes) advance(p *parcel, n int) {
	if next := after(p, p.done+n-1); l.current == &l.live {
		l.progress.liveDone(next)
	} else {
		l.progress.resentDone(next.Index)
	}
	l.save()
	l.stats.Err = nil
	l.meter.complete(time.Now(), n)
	if p.advance(n); p.finished() {
		l.batching.empty(p)
		l.current = nil
	}
	if len(l.progress.Pending) == 0 && l.backlog.tailer != nil {
		// An idle tailer would keep its segment on disk after a trim.
		l.backlog.tailer.Close()
		l.backlog, l.marked, l.markedData = lane{}, nil, nil
	}
}

func (l *lanes) failed(p *parcel, reason error, _ retry) {
	l.mu.Lock()
	l.stats.Err = reason
	if l.current == &l.live {
		l.progress.liveFailed(after(p, p.count-1))
		l.save()
		l.current = nil
	}
	l.mu.Unlock()
	l.live.reset(&l.batching) // what it had read is to be resent
	l.live.hasAhead = false
	l.catchingUp = !l.config.resendQueue
	if l.once() && IsHold(reason) {
		l.fatal = reason
	}
}

func (l *lanes) waitToRetry(_ context.Context, r retry) {
	for l.markArrivals(); l.fatal == nil && l.waits.Err() == nil; l.markArrivals() {
		left := r.wait - time.Since(r.failedAt)
		if left <= 0 {
			return
		}
		sleep(l.waits, nil, min(left, outageTick))
	}
}

// markArrivals saves all that the queue holds now as resent.
func (l *lanes) markArrivals() {
	if end, ok := l.live.end(l.progress.Next); ok {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.progress.heldUp(end)
		l.save()
	}
}

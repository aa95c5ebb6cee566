package appender

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/internal/store"
)

// retainer is the state behind WithRetention. The goroutine retain does the work, and an append
// helps only when it would otherwise break the size limit or fail on a full disk.
type retainer struct {
	wakeup chan struct{}

	// A roll may go on without waiting for a trim while ended, plus what the new segment needs, is at most allowed.
	live     atomic.Uint64 // the number of the segment being written, or 0 before there is one
	ended    atomic.Int64  // the sizes of all the segments that this appender has ended
	allowed  atomic.Int64  // set by each trim
	headroom atomic.Int64  // how far below the size limit a trim leaves the finished segments

	// trimming is full during a trim, whose goroutine must not append, and so must not log either.
	// It is no mutex because a trim may sleep, and waiting for a mutex stops the clock of testing/synctest.
	trimming chan struct{}
	ages     ages // guarded by trimming

	reportMu sync.Mutex
	report   trimReport // what the trims since the last log have found
	logged   string     // the trouble that was logged last
}

// trimReport is what there is to log about one or more trims.
type trimReport struct {
	heldBy      []string
	first, next uint64 // the indexes that were deleted against the holds
	err         error
}

// wake has the goroutine retain look at the queue now.
func (r *retainer) wake() { nudge(r.wakeup) }

func (r *retainer) lock()   { r.trimming <- struct{}{} }
func (r *retainer) unlock() { <-r.trimming }

// retain trims whenever a segment ends, and from time to time, since messages age and tailers commit unseen.
func (a *Appender) retain() {
	for {
		start := time.Now()
		pause := time.Second
		a.rollForAge()
		if t := a.trim(store.TrimRequest{}); !t.Freed() { // an idle appender spends at most a thousandth of its time looking
			pause = min(max(pause, 1000*time.Since(start)), a.longestPause())
		}
		a.logTrims()
		select {
		case <-a.stop:
			return
		case <-a.retainer.wakeup:
		case <-time.After(pause):
		}
	}
}

// trim applies the limits once. The request need only say what the caller knows of a full disk.
func (a *Appender) trim(request store.TrimRequest) store.Trimmed {
	r := &a.retainer
	r.lock()
	defer r.unlock()
	ended := r.ended.Load() // read first, so that a roll during the trim is counted twice rather than not at all
	request.Live, request.Headroom = r.live.Load(), r.headroom.Load()
	request.Keep, request.Now, request.Age, request.NoWait = a.retention, r.ages.now(), r.ages.of, true
	t, err := a.dir.View().Trim(request)
	// A tailer that opens has the lock for a moment. Another process that trims has it for longer, and does our work.
	for try := 0; try < 100 && errors.Is(err, core.ErrLocked); try++ {
		time.Sleep(time.Millisecond)
		t, err = a.dir.View().Trim(request)
	}
	room := a.retention.MaxBytes - t.Finished
	if err != nil || t.Unmet != "" || len(t.HeldBy) > 0 && !a.retention.Force {
		// Waiting for the next trim would not help, so rolls do that only if it falls far behind.
		room = max(room, 4*request.Headroom)
	}
	r.allowed.Store(ended + room)
	r.ages.forget(t.Oldest)
	if !errors.Is(err, core.ErrLocked) {
		r.note(t, err, a.retention.Force)
	}
	return t
}

// trimAtClose applies the limits once more, after the last segment is sealed.
func (a *Appender) trimAtClose() {
	if a.retention.Enabled() {
		a.retainer.headroom.Store(0)
		a.trim(store.TrimRequest{})
		a.logTrims()
	}
}

// note keeps the outcome of a trim for logTrims. Losses add up, so that none goes unreported.
func (r *retainer) note(t store.Trimmed, err error, forced bool) {
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	r.report.err = err
	if err == nil && t.Unmet != "" {
		r.report.err = errors.New(t.Unmet)
	}
	switch {
	case !forced:
		r.report.heldBy = t.HeldBy
	case len(t.HeldBy) > 0:
		if len(r.report.heldBy) == 0 {
			r.report.first = t.First
		}
		r.report.heldBy, r.report.next = t.HeldBy, t.Next
	}
}

// logTrims logs every loss, and other trouble when it changes. The logger may append, so the caller holds no lock.
func (a *Appender) logTrims() {
	r := &a.retainer
	r.reportMu.Lock()
	report := r.report
	if a.retention.Force {
		r.report.heldBy = nil
	}
	trouble := fmt.Sprint(report.err, r.report.heldBy)
	isNew := trouble != r.logged
	r.logged = trouble
	r.reportMu.Unlock()

	if a.retention.Force && len(report.heldBy) > 0 {
		a.log().Warn("chronq deleted messages that tailers had yet to commit", "queue", a.dir.Path, "tailers", report.heldBy, "first", report.first, "next", report.next)
	}
	switch {
	case !isNew:
	case report.err != nil:
		a.log().Error("chronq cannot apply retention", "queue", a.dir.Path, "error", report.err)
	case len(report.heldBy) > 0 && !a.retention.Force && (a.retention.MaxAge > 0 || a.retention.MaxBytes > 0):
		a.log().Warn("chronq keeps segments for tailers that have yet to commit them", "queue", a.dir.Path, "tailers", report.heldBy)
	}
}

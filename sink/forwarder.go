package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/tailer"
)

// Forwarder delivers a queue's messages to a Target, at least once, and in order unless [WithResendQueue]
// is set. It is a named tailer that commits only what was acknowledged or dead-lettered; the queue is its
// only store. It is safe for concurrent use, with one Run or CatchUp at a time.
//
// A message is resent if an attempt on it failed, or if it was waiting in the queue while the
// target was failing. That is saved with the position, so it holds after a restart.
type Forwarder struct {
	config      *config
	dir         string
	resend      func(context.Context, Batch) error
	target      Target
	field       *resendField
	deadLetters *queueWriter
	report      *reporter
	closing     context.Context // ends when Close begins
	beginClose  func()

	loop  loop
	lanes lanes

	mu       sync.Mutex
	bookmark *store.Bookmark // nil once closed
	progress progress        // changed only by the loop, which therefore reads it without mu
	meter    meter
	stats    ForwarderStats
	errs     [2]error // of the last attempt on each route; changed only by the loop
	liveErr  error    // of the live lane's last attempt, if resent messages go elsewhere and so cannot clear it
	running  *run

	probeMu sync.Mutex
	probe   *tailer.Tailer // for the lag, since the loop may be stuck in the target
	end     uint64         // of the queue, when last probed

	closeOnce sync.Once
	closeErr  error
}

// run is one call of Run or CatchUp.
type run struct {
	ctx    context.Context
	cancel func()
	done   chan struct{}
	err    error
}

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
	f := &Forwarder{config: c, dir: dir, target: t, resend: t.Send, meter: c.meter}
	resender, resends := t.(Resender)
	switch {
	case resends && c.resendTarget != nil:
		return nil, errors.New("sink: the target's Resend method has no effect with WithResendTarget")
	case resends:
		f.resend = resender.Resend
	case c.resendTarget != nil:
		f.resend = c.resendTarget.Send
	}
	if c.resendField != "" {
		f.field = newResendField(c.resendField)
	}
	if sameFile(dir, c.deadLetters) {
		return nil, fmt.Errorf("sink: the dead letters of %q cannot go to that same queue", dir)
	}
	if err := store.CheckName(name); err != nil {
		return nil, err
	}
	source, err := store.OpenQueue(dir)
	if err != nil {
		return nil, err
	}
	f.closing, f.beginClose = context.WithCancel(context.Background())
	f.report = newReporter(c, f.Stall, slog.String("queue", dir), slog.String("forwarder", name))
	f.deadLetters = newQueueWriter(cmp.Or(c.deadLetters, filepath.Join(dir, "dead", name)), f.report,
		appender.WithFileMode(source.Access.Mode&0o666|0o600)) // as private as the messages
	f.lanes = lanes{
		Forwarder: f, batching: c.batching, catchingUp: true, liveTurn: c.priority == LiveFirst,
		elsewhere: resends || c.resendTarget != nil, routes: [2]route{{schedule: c.schedule}, {schedule: c.schedule}},
	}
	f.loop = loop{source: &f.lanes, report: f.report, refusalLimit: c.refusalLimit}
	if err := f.start(name); err != nil {
		if f.bookmark != nil {
			f.bookmark.Close()
		}
		return nil, errors.Join(err, f.release())
	}
	return f, nil
}

func sameFile(a, b string) bool {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB)
}

func (f *Forwarder) start(name string) (err error) {
	if f.probe, err = f.openTailer(); err != nil {
		return err
	}
	if f.lanes.live.tailer, err = f.openTailer(); err != nil {
		return err
	}
	if f.config.deadLetters != "" { // a wrong directory should show now, not at the first refusal
		if _, err := f.deadLetters.open(); err != nil {
			return fmt.Errorf("dead letters: %w", err)
		}
	}
	// Last, since a name holds back retention from the moment it is registered.
	if f.bookmark, err = store.OpenBookmark(f.dir, name); err != nil {
		return err
	}
	saved, rewind, err := f.bookmark.Load()
	if err != nil {
		return err
	}
	f.progress.Saved = saved
	for way, refusals := range saved.Refusals {
		f.lanes.routes[way].refusals = int(refusals)
	}
	if rewind == nil {
		return nil
	}
	f.report.logAlways(slog.LevelWarn, "chronq forwarded messages that the queue has since lost", errorAttr(rewind))
	return f.bookmark.Save(saved)
}

func (f *Forwarder) openTailer() (*tailer.Tailer, error) {
	if f.config.durableOnly {
		return tailer.Open(f.dir, tailer.DurableOnly())
	}
	return tailer.Open(f.dir)
}

// Run forwards, and waits for more, until Close, when it returns nil, or until ctx ends, which cancels
// the attempt in flight. Outages and holds do not end it. An error in the queue, such as damage, does.
func (f *Forwarder) Run(ctx context.Context) error { return f.runUntil(ctx, math.MaxUint64) }

// CatchUp is Run that returns nil once all that was in the queue at the call is delivered or dead-lettered.
// It does not wait for batches to fill. It waits out an outage, but returns an error that [IsHold].
// If Close stops it short, it returns queue.ErrClosed.
func (f *Forwarder) CatchUp(ctx context.Context) error {
	end, err := f.probeEnd()
	if err != nil && f.closing.Err() == nil {
		end = math.MaxUint64 - 1 // deliver what lies before the trouble, and meet it there
	}
	return f.runUntil(ctx, end)
}

func (f *Forwarder) runUntil(parent context.Context, goal uint64) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	r := &run{ctx: ctx, cancel: cancel, done: make(chan struct{})}
	if err := f.claim(r); err != nil {
		return err
	}
	go func() {
		defer close(r.done)
		defer f.unclaim()
		r.err = f.lanes.run(ctx, goal)
	}()
	if await(ctx, r.done, cancel) && (ctx.Err() == nil || !errors.Is(r.err, ctx.Err())) {
		return r.err
	}
	if parent.Err() == nil && goal != math.MaxUint64 {
		return errClosed
	}
	return parent.Err() // nil if it was Close that cancelled
}

// claim makes r the one run. It waits for one that was cancelled, and has yet to come back from the target.
func (f *Forwarder) claim(r *run) error {
	for {
		f.mu.Lock()
		other, closed := f.running, f.closing.Err() != nil
		if other == nil && !closed {
			f.running = r
		}
		f.mu.Unlock()
		switch {
		case closed:
			return errClosed
		case other == nil:
			return nil
		case other.ctx.Err() == nil:
			return errors.New("sink: the forwarder is already running")
		}
		select {
		case <-other.done:
		case <-f.closing.Done():
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
}

func (f *Forwarder) unclaim() {
	f.mu.Lock()
	f.running = nil
	late := f.bookmark == nil
	f.mu.Unlock()
	if late { // Close could not wait for this run
		_ = f.release()
	}
}

// Close stops a Run once the messages it has read are sent, or at the first failure, and syncs the position.
// When ctx ends it cancels the attempt in flight. What was not acknowledged stays in the queue, so that is no error.
func (f *Forwarder) Close(ctx context.Context) error {
	f.closeOnce.Do(func() {
		f.mu.Lock()
		f.beginClose()
		r := f.running
		f.mu.Unlock()
		if r != nil {
			await(ctx, r.done, r.cancel)
		}
		f.report.watch.stop()
		_, _ = f.probeEnd() // for Stats after Close

		f.mu.Lock()
		bookmark, hung := f.bookmark, f.running != nil
		f.bookmark = nil
		f.mu.Unlock()
		f.closeErr = errors.Join(bookmark.Sync(), bookmark.Close())
		if !hung {
			f.closeErr = errors.Join(f.closeErr, f.release())
		}
		f.report.close(ctx)
	})
	return f.closeErr
}

// release closes what the loop uses.
func (f *Forwarder) release() error {
	for _, t := range []*tailer.Tailer{f.probe, f.lanes.live.tailer, f.lanes.backlog.tailer} {
		if t != nil {
			t.Close()
		}
	}
	return f.deadLetters.close()
}

// DeadLetterDir returns the directory of the queue that takes refused messages, byte for byte.
// To replay them, forward that queue.
func (f *Forwarder) DeadLetterDir() string { return f.deadLetters.dir }

// Package forward is the inside of sink.Forwarder: it feeds the delivery loop from a queue.
//
// Two lanes read the queue, each with a tailer of its own. The live lane reads messages that were never tried. When an
// attempt fails, the saved position moves the live lane past that batch and past all that arrives during the outage,
// and lists those messages as pending. The backlog lane reads the pending ranges and sends them as resent.
// Without the resend queue, the live lane waits until nothing is pending, which keeps the order.
//
// choose.go decides which lane goes next, commit.go sends its batch and records the result, and lane.go reads.
package forward

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/position"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/sink/internal/delivery"
	"github.com/chronq/chronq/sink/internal/queuewriter"
	"github.com/chronq/chronq/tailer"
)

var errClosed = fmt.Errorf("sink: %w", queue.ErrClosed)

// noGoal is the goal of a run that waits for new messages for ever.
const noGoal = math.MaxUint64

// Config holds the settings that only a Forwarder has. The options of package sink describe them.
type Config struct {
	Send   delivery.SendFunc
	Resend delivery.SendFunc // nil if resent batches go to Send

	ResendQueue            bool
	LiveFirst, ResentFirst bool
	ResendField            string
	DeadLetterDir          string
	DeadLetterRetention    roll.Retention
	CatchUpRate            int
	DurableOnly            bool
}

// Forwarder is what a sink.Forwarder wraps.
type Forwarder struct {
	config      Config
	dir         string
	dirFile     *os.File // held open so that no other directory can get its inode number
	deadLetters *queuewriter.Writer
	report      *delivery.Reporter
	closing     context.Context // ends when Close begins
	beginClose  func()

	loop  delivery.Loop
	lanes lanes

	// mu guards these fields. Only the loop changes position and errs, so it reads them without mu.
	mu       sync.Mutex
	store    *position.Store // nil once closed
	position position.Position
	meter    delivery.Meter
	stats    Stats
	errs     [2]error // of the last attempt on each route
	liveErr  error    // of the live lane's last attempt, if resent messages go elsewhere and so cannot clear it
	queueErr error    // why the last run could not go on reading or saving
	running  *run

	probeMu sync.Mutex
	probe   *tailer.Tailer // finds the lag, since the loop may be stuck in the target
	end     uint64         // where the queue ended when it was last probed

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

// New opens the queue at dir and takes the tailer name.
func New(dir, name string, common *delivery.Config, c Config) (*Forwarder, error) {
	mode, err := position.Check(dir, name)
	if err != nil {
		return nil, err
	}
	f := &Forwarder{config: c, dir: dir, meter: common.Meter}
	f.closing, f.beginClose = context.WithCancel(context.Background())
	f.report = delivery.NewReporter(common, f.Stall, slog.String("queue", dir), slog.String("forwarder", name))
	options := []appender.Option{appender.WithLogger(f.report.Logger()), appender.WithRetention(c.DeadLetterRetention)}
	if c.DeadLetterDir == "" {
		f.config.DeadLetterDir = filepath.Join(dir, "dead", name) // there they get the queue's owner and mode
	} else {
		options = append(options, appender.WithFileMode(mode&0o666|0o600)) // they are as private as the messages
	}
	f.deadLetters = queuewriter.New(f.config.DeadLetterDir, options...)
	f.lanes = lanes{
		Forwarder: f, batching: common.Batching, field: newResendField(c.ResendField), liveIsBehind: true, liveTurn: c.LiveFirst,
		routes: [2]delivery.Route{{Schedule: common.Schedule}, {Schedule: common.Schedule}},
	}
	f.loop = delivery.Loop{Source: &f.lanes, Report: f.report, RefusalLimit: common.RefusalLimit}

	// A wrong directory for dead letters should show now, and a limit should apply to those of earlier runs.
	_, missing := os.Stat(f.config.DeadLetterDir)
	if err := f.open(name, c.DeadLetterDir != "" || c.DeadLetterRetention.Enabled() && missing == nil); err != nil {
		return nil, errors.Join(err, f.release())
	}
	return f, nil
}

func (f *Forwarder) open(name string, deadLetters bool) (err error) {
	if f.dirFile, err = os.Open(f.dir); err != nil {
		return err
	}
	if f.isQueueDir(f.config.DeadLetterDir) {
		return fmt.Errorf("sink: the dead letters of %q cannot go to that same queue", f.dir)
	}
	if f.probe, err = f.openTailer(); err != nil {
		return err
	}
	if f.lanes.live.tailer, err = f.openTailer(); err != nil {
		return err
	}
	if deadLetters {
		if _, err := f.deadLetters.Open(); err != nil {
			return fmt.Errorf("dead letters: %w", err)
		}
	}
	// This comes last, since a name holds back retention from the moment it is registered.
	var rewind *queue.RewindError
	if f.store, f.position, rewind, err = position.Open(f.dir, name); err != nil {
		return err
	}
	if rewind != nil {
		f.report.LogAlways(slog.LevelWarn, "chronq forwarded messages that the queue has since lost", delivery.ErrorAttr(rewind))
	}
	for i, refusals := range f.position.Refusals {
		f.lanes.routes[i].Refusals = int(refusals)
	}
	return nil
}

// isQueueDir reports whether path leads to the directory that New opened.
func (f *Forwarder) isQueueDir(path string) bool {
	opened, _ := f.dirFile.Stat()
	found, _ := os.Stat(path)
	return os.SameFile(opened, found)
}

// checkInPlace returns an error if the queue's path no longer leads to it. The saved indexes mean nothing in another queue.
func (f *Forwarder) checkInPlace() error {
	if !f.isQueueDir(f.dir) {
		return fmt.Errorf("%w: the one at %q was moved, deleted or replaced", queue.ErrNoQueue, f.dir)
	}
	return nil
}

func (f *Forwarder) openTailer() (*tailer.Tailer, error) {
	if err := f.checkInPlace(); err != nil {
		return nil, err
	}
	if f.config.DurableOnly {
		return tailer.Open(f.dir, tailer.ZeroCopy(), tailer.DurableOnly())
	}
	return tailer.Open(f.dir, tailer.ZeroCopy())
}

// DeadLetterDir returns the directory of the dead letters.
func (f *Forwarder) DeadLetterDir() string { return f.config.DeadLetterDir }

// Run forwards until Close or the end of ctx.
func (f *Forwarder) Run(ctx context.Context) error { return f.runUntil(ctx, noGoal) }

// CatchUp forwards what the queue holds now.
func (f *Forwarder) CatchUp(ctx context.Context) error {
	end, err := f.probeEnd()
	if err != nil && f.closing.Err() == nil {
		end = noGoal - 1 // the run delivers what lies before the trouble, and then reports it
	}
	return f.runUntil(ctx, end)
}

// runUntil runs the loop on a goroutine of its own, so that it can return even if the target ignores its context.
func (f *Forwarder) runUntil(parent context.Context, goal uint64) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	r := &run{ctx: ctx, cancel: cancel, done: make(chan struct{})}
	if err := f.beginRun(r); err != nil {
		return err
	}
	go func() {
		defer close(r.done)
		defer f.endRun()
		r.err = f.lanes.run(ctx, goal)
	}()
	if delivery.Await(ctx, r.done, cancel) && (ctx.Err() == nil || !errors.Is(r.err, ctx.Err())) {
		return r.err
	}
	if parent.Err() == nil && goal != noGoal {
		return errClosed
	}
	return parent.Err() // nil if it was Close that cancelled the run
}

// beginRun makes r the one run. It waits for a run that was cancelled and has yet to come back from the target.
func (f *Forwarder) beginRun(r *run) error {
	for {
		f.mu.Lock()
		other, closed := f.running, f.closing.Err() != nil
		if other == nil && !closed {
			f.running, f.queueErr = r, nil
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

func (f *Forwarder) endRun() {
	f.mu.Lock()
	f.running, f.queueErr = nil, f.lanes.fatal
	closed := f.store == nil
	f.mu.Unlock()
	if closed { // Close could not wait for this run, and left its files open
		_ = f.release()
	}
}

// Close stops the run, and syncs the position.
func (f *Forwarder) Close(ctx context.Context) error {
	f.closeOnce.Do(func() {
		f.mu.Lock()
		f.beginClose()
		r := f.running
		f.mu.Unlock()
		if r != nil {
			delivery.Await(ctx, r.done, r.cancel)
		}
		f.report.Watch.Stop()
		_, _ = f.probeEnd() // so that Stats has the lag after Close

		f.mu.Lock()
		store, hung := f.store, f.running != nil
		f.store = nil
		f.mu.Unlock()
		f.closeErr = store.Close()
		if !hung {
			f.closeErr = errors.Join(f.closeErr, f.release())
		}
		f.report.Close(ctx)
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
	f.dirFile.Close()
	return f.deadLetters.Close(context.Background())
}

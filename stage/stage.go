// Package stage runs one step of a pipeline: it reads a queue, calls a handler for each message, and appends what the handler
// emits to another queue. Through any kill or power cut, the output holds the answers to each input exactly once, in order.
//
// It works by publishing the outputs and the stage's place in the input together, as one append with a checkpoint. Whatever
// is left of the output after a crash therefore says which input comes next. Only the output is exactly once: the handler is
// called again for an input whose answers were lost, so anything else that it does may be repeated.
//
// The stage is also a named tailer of its input, so that retention keeps what it may need again. That name is committed in
// the background, and only as far as the output is durable.
package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/core"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// Run is the stage called name, which reads the queue in inDir and appends to the one in outDir. It creates the output if need be, and is
// that queue's appender until it returns. A new stage starts at the oldest input. The name follows the rules of [tailer.Named], and
// no other reader of the input may use it.
//
// Run calls handle for each input, on the caller's goroutine. in.Data is valid until handle returns. handle may call emit any number of
// times before it returns, and emit copies its message. The outputs of one input are published together, and may take queue.MaxBatchSize bytes.
// If handle fails or panics, nothing is published for that input, the error or panic is passed on, and the next Run begins with that input.
//
// A stage that has caught up publishes the outputs of each input at once. One that is behind publishes those of many inputs together.
//
// Run returns ctx's error when ctx ends. It returns a *queue.RewindError if a power cut took away input that the stage has answered, and
// a *queue.GapError if input that it needs was deleted; see [OnRewind] and [OnGap]. Before it returns, it makes the output durable.
func Run(ctx context.Context, inDir, outDir, name string, handle func(in tailer.Message, emit func(msg []byte)) error, opts ...Option) (err error) {
	s := &stage{inDir: inDir, outDir: outDir, name: name, handle: handle}
	for _, opt := range opts {
		opt(&s.options)
	}
	s.emit = s.out.emit
	defer func() {
		if err != nil && err != ctx.Err() { //nolint:errorlint // only the bare error is left bare
			err = fmt.Errorf("stage %s: %w", name, err)
		}
	}()
	defer func() { err = join(err, s.close()) }() // also after a panic in handle
	if err := s.open(ctx); err != nil {
		return err
	}

	running, stop := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop(nil)
	background.Go(func() { stop(s.releaseInBackground(running)) })

	if err = s.replay(running); err == nil {
		err = s.process(running)
	}
	if ctx.Err() == nil && running.Err() != nil && errors.Is(err, running.Err()) {
		return context.Cause(running)
	}
	return err
}

// join is errors.Join that leaves a single error as it is.
func join(err, later error) error {
	if later == nil || errors.Is(err, later) {
		return err
	}
	return errors.Join(err, later)
}

// stage is one call of Run.
type stage struct {
	inDir, outDir, name string
	handle              func(in tailer.Message, emit func(msg []byte)) error
	emit                func(msg []byte) // out.emit, made into a func once so that no call allocates
	options

	in     *tailer.Tailer
	hold   *tailer.Tailer // has the stage's name, and is only ever moved and committed
	origin origin
	out    output
}

func (s *stage) open(ctx context.Context) (err error) {
	inOpts := append([]tailer.Option{tailer.ZeroCopy()}, s.tailerOptions...)
	if s.wait {
		inOpts = append(inOpts, tailer.WaitForQueue(ctx))
	}
	// This tailer only shows that the input is there. If a standby kept it open, its segment would stay on disk after a trim.
	probe, err := tailer.Open(s.inDir, inOpts...)
	if err != nil {
		return err
	}
	if err := probe.Close(); err != nil {
		return err
	}
	if sameDir(s.inDir, s.outDir) {
		return errors.New("its input and its output are the same queue")
	}
	// With exact times, an output never seems older than the input that caused it.
	outOpts := append([]appender.Option{appender.WithExactTime()}, s.appenderOptions...)
	if s.out.appender, err = whileLocked(ctx, s.wait, func() (*appender.Appender, error) { return appender.Open(s.outDir, outOpts...) }); err != nil {
		return err
	}
	if s.in, err = tailer.Open(s.inDir, inOpts...); err != nil {
		return err
	}
	input, err := queue.Info(s.inDir)
	if err != nil {
		return err
	}
	at, found, err := s.readCheckpoints(input.ID)
	if err != nil {
		return err
	}
	for _, setup := range s.setups {
		if err := setup(s.out.appender); err != nil {
			return err
		}
	}
	// The name is registered last, so that a stage which is refused does not hold retention back.
	if s.hold, err = whileLocked(ctx, s.wait, func() (*tailer.Tailer, error) { return tailer.Open(s.inDir, tailer.Named(s.name)) }); err != nil {
		return err
	}
	if !found {
		if at, err = s.writeFirstCheckpoints(input.ID); err != nil {
			return err
		}
	}
	s.out.start(checkpointPrefix+s.name, at)
	return s.flushAndRelease()
}

// whileLocked calls open once or, if wait is set, until its error is not queue.ErrLocked.
func whileLocked[T any](ctx context.Context, wait bool, open func() (*T, error)) (*T, error) {
	if !wait {
		return open()
	}
	return core.RetryWhile(ctx, queue.ErrLocked, open)
}

func sameDir(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// flushAndRelease makes all that is complete durable, and releases the input up to there. The background goroutine must not be running.
func (s *stage) flushAndRelease() error {
	err := s.out.finish()
	// After a failed append, what came before it is still released: on a full disk, that may be what makes room.
	if err != nil && s.out.appender.Sync() != nil {
		return err
	}
	return join(err, s.release(s.out.published))
}

// close publishes what is complete, makes it durable, and closes whatever open has opened.
func (s *stage) close() (err error) {
	if s.out.ready {
		err = s.flushAndRelease()
	}
	if s.hold != nil {
		err = join(err, s.hold.Close())
	}
	if s.in != nil {
		err = join(err, s.in.Close())
	}
	if s.out.appender != nil {
		err = join(err, s.out.appender.Close())
	}
	return err
}

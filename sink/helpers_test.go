package sink

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	bg      = context.Background()
	errDown = errors.New("down")
	silent  = WithLogger(slog.New(slog.DiscardHandler))
)

// call is one batch as a target or a listener saw it.
type call struct {
	Batch
	at  time.Duration // since the recorder was made
	err error         // the target's answer, or the listener's reason
}

func (c call) texts() []string {
	var all []string
	for _, m := range c.Messages {
		all = append(all, string(m.Data))
	}
	return all
}

// recorder is a Target and a Listener that remembers its calls.
type recorder struct {
	start time.Time

	mu     sync.Mutex
	answer TargetFunc
	log    []call
}

func record(answer TargetFunc) *recorder { return &recorder{start: time.Now(), answer: answer} }

func (r *recorder) set(answer TargetFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *recorder) Send(ctx context.Context, b Batch) (err error) {
	r.mu.Lock()
	answer, at := r.answer, time.Since(r.start)
	r.mu.Unlock()
	if answer != nil {
		err = answer(ctx, b)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = append(r.log, call{b.clone(), at, err})
	return err
}

func (r *recorder) listen(b Batch, reason error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = append(r.log, call{b.clone(), time.Since(r.start), reason})
	return nil
}

func (r *recorder) calls() []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.log)
}

func each[T any](r *recorder, f func(call) T) (all []T) {
	for _, c := range r.calls() {
		all = append(all, f(c))
	}
	return all
}

func (r *recorder) batches() [][]string { return each(r, call.texts) }
func (r *recorder) all() []string       { return slices.Concat(r.batches()...) }
func (r *recorder) times() []time.Duration {
	return each(r, func(c call) time.Duration { return c.at })
}

// acked returns the messages of the calls that succeeded.
func (r *recorder) acked() (all []string) {
	for _, c := range r.calls() {
		if c.err == nil {
			all = append(all, c.texts()...)
		}
	}
	return all
}

func down(context.Context, Batch) error { return errDown }

func stuck(ctx context.Context, _ Batch) error {
	<-ctx.Done()
	return ctx.Err()
}

// failFirst answers with each of errs, and then with nil.
func failFirst(errs ...error) TargetFunc {
	return func(context.Context, Batch) (err error) {
		if len(errs) > 0 {
			err, errs = errs[0], errs[1:]
		}
		return err
	}
}

// refuse refuses each batch that holds one of bad.
func refuse(bad ...string) TargetFunc {
	return func(_ context.Context, b Batch) error {
		for _, m := range b.Messages {
			if slices.Contains(bad, string(m.Data)) {
				return Permanent(errors.New("bad request"))
			}
		}
		return nil
	}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(bg)
	cancel()
	return ctx
}

// inBubble runs a subtest on a fake clock. The bubble also fails it if a goroutine is left.
func inBubble(t *testing.T, name string, f func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// pass lets d go by in a bubble, and all that it set off come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func newTestSink(t *testing.T, target Target, opts ...Option) *Sink {
	t.Helper()
	s, err := New(target, append([]Option{silent, WithoutJitter()}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close(cancelled()) })
	return s
}

func emit(t *testing.T, s *Sink, msgs ...string) {
	t.Helper()
	for _, m := range msgs {
		require.NoError(t, s.Emit(bg, []byte(m)))
	}
}

// numbers returns the numbers from first up to next, as text.
func numbers(first, next int) (all []string) {
	for i := first; i < next; i++ {
		all = append(all, strconv.Itoa(i))
	}
	return all
}

func seconds(all ...float64) (ds []time.Duration) {
	for _, s := range all {
		ds = append(ds, time.Duration(s*1000+0.5)*time.Millisecond)
	}
	return ds
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	require.Eventually(t, ok, 20*time.Second, time.Millisecond, what)
}

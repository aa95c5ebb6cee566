package sink

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

// resender is a Target with a method of its own for resending.
type resender struct{ live, resent *recorder }

func (r resender) Send(ctx context.Context, b Batch) error   { return r.live.Send(ctx, b) }
func (r resender) Resend(ctx context.Context, b Batch) error { return r.resent.Send(ctx, b) }

func TestRefusedOptions(t *testing.T) {
	dir, missing, target := testq.Dir(t), filepath.Join(t.TempDir(), "missing"), record(nil)
	testq.Write(t, dir, 1)
	open := func(opts ...Option) error { _, err := Open(missing, opts...); return err }
	sink := func(opts ...Option) error { _, err := New(target, opts...); return err }
	forward := func(opts ...Option) error { _, err := NewForwarder(dir, "f", target, opts...); return err }
	_, noTarget := New(nil)
	_, twoWays := NewForwarder(dir, "f", resender{}, WithResendTarget(target))

	for want, err := range map[string]error{
		"the target is nil": noTarget,
		"Resend method has no effect with WithResendTarget": twoWays,
		"zero Option": sink(Option{}),
		"WithResendQueue has no effect on a sink into a Target":    sink(WithResendQueue()),
		"WithAppender has no effect on a sink into a Target":       sink(WithAppender()),
		"WithBufferedWrites has no effect on a sink into a Target": sink(WithBufferedWrites()),
		"WithDeadLetters has no effect on a sink into a queue":     open(WithDeadLetters("x")),
		"WithRefusalLimit has no effect on a sink into a queue":    open(WithRefusalLimit(1)),
		"WithRetryTime has no effect on a forwarder":               forward(WithRetryTime(0)),
		"WithMemoryLimit has no effect on a forwarder":             forward(WithMemoryLimit(1)),
		"WithEagerFirst has no effect without a buffering time":    open(WithEagerFirst()),
		"WithOnEmpty has no effect without a buffering time":       sink(WithOnEmpty(func() {}), WithBufferingTime(0)),
		"WithBufferingTime has no effect without a worker":         sink(WithBufferingTime(time.Second), WithoutWorker()),
		"WithMemoryLimit has no effect with unbounded memory":      sink(WithUnboundedMemory(), WithMemoryLimit(1)),
		"WithResendPriority has no effect without the resend":      forward(WithResendPriority(InTurn)),
		"WithDeadLetters has no effect with a refusal limit of 0":  forward(WithDeadLetters(missing), WithRefusalLimit(0)),
		"cannot go to that same queue":                             forward(WithDeadLetters(dir + "/.")),
		"dead letters: ":                                           forward(WithDeadLetters(testq.Segments(t, dir)[0])),
		"at least 1, not 0":                                        sink(WithBatchSize(0)),
		"a batch's bytes must be":                                  open(WithBatchBytes(queue.MaxBatchSize + 1)),
		"must not be negative":                                     sink(WithBufferingTime(-1)),
		"the waits must be positive":                               sink(WithRetry(time.Minute, time.Second, time.Second)),
		"must be -1, 0 or 1, not 2":                                forward(WithResendQueue(), WithResendPriority(2)),
		"the resend field must be":                                 forward(WithResendField("")),
		"the catch-up rate must be":                                forward(WithCatchUpRate(0)),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.NoDirExists(t, missing)
	assert.Empty(t, testq.Info(t, dir).Tailers, "no refusal registered the name")

	_, err := NewForwarder(missing, "f", target)
	assert.ErrorIs(t, err, queue.ErrNoQueue)
	_, err = NewForwarder(dir, "../f", target)
	assert.ErrorIs(t, err, queue.ErrBadName)
	f, err := NewForwarder(dir, "f", target)
	require.NoError(t, err, "no refusal kept the name")
	assert.ErrorIs(t, forward(), queue.ErrLocked)
	require.NoError(t, f.Close(bg))
}

package tailer

import (
	"context"
	"fmt"
	"time"

	"github.com/chronq/chronq/internal/store"
)

// An Option changes how a tailer works. None is needed to start.
type Option func(*options)

type options struct {
	cursor    store.CursorOptions
	name      string
	named     bool
	zeroCopy  bool
	queueWait context.Context
}

func newOptions(opts []Option) (o options, err error) {
	o.cursor.MaxPause = 100 * time.Millisecond // for a tailer that cannot write the wake file
	o.cursor.PublicError = public
	for _, opt := range opts {
		opt(&o)
	}
	if o.cursor.MaxPause <= 0 {
		return o, fmt.Errorf("polling every %v: the pause must be above zero", o.cursor.MaxPause)
	}
	if o.named {
		err = store.CheckName(o.name)
	}
	return o, err
}

// Named gives the tailer a name under which it can commit, and which retention waits for. One tailer holds a name at a time.
// A name has up to 200 bytes of letters, digits and _ . : @ + = -, and starts with a letter, a digit or _.
func Named(name string) Option { return func(o *options) { o.name, o.named = name, true } }

// DurableOnly shows only messages that a power cut cannot take away. Each then waits for the appender's next sync.
func DurableOnly() Option { return func(o *options) { o.cursor.DurableOnly = true } }

// ZeroCopy makes All, Follow and Backward yield messages whose Data points into the file, as Next does.
// That saves a copy, and gives up keeping them: Data is then valid only in the body of the loop.
func ZeroCopy() Option { return func(o *options) { o.zeroCopy = true } }

// WaitForQueue has Open wait, until ctx ends, for a queue that does not exist yet.
func WaitForQueue(ctx context.Context) Option { return func(o *options) { o.queueWait = ctx } }

// BusySpin has Next spin until a message comes. It has the lowest latency and costs the appender nothing, but takes a whole core.
// By default Next spins for 50 µs, or up to 10 ms after a busy stream, and then sleeps until the appender wakes it.
func BusySpin() Option { return func(o *options) { o.cursor.Wait = store.BusySpin } }

// Poll has Next look again after pauses that grow up to maxPause, which is the latency it gives up.
// It writes nothing and costs the appender nothing. A tailer without write permission always polls, up to 100 ms apart.
func Poll(maxPause time.Duration) Option {
	return func(o *options) { o.cursor.Wait, o.cursor.MaxPause = store.Poll, maxPause }
}

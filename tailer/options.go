package tailer

import (
	"context"
	"fmt"
	"time"

	"github.com/chronq/chronq/internal/store"
)

// An Option changes how a tailer works. None is needed to start.
type Option func(*options)

type waitMode int

const (
	spinThenSleep waitMode = iota
	busySpin
	poll
)

type options struct {
	name        string
	named       bool
	durableOnly bool
	zeroCopy    bool
	queueWait   context.Context
	waitMode    waitMode
	maxPause    time.Duration
}

func newOptions(opts []Option) (options, error) {
	o := options{maxPause: 100 * time.Millisecond} // for a tailer that cannot write the wake file
	for _, opt := range opts {
		opt(&o)
	}
	if o.maxPause <= 0 {
		return o, fmt.Errorf("polling every %v: the pause must be above zero", o.maxPause)
	}
	if o.named {
		return o, store.CheckName(o.name)
	}
	return o, nil
}

// Named gives the tailer a name under which it can commit, and which retention waits for. One tailer holds a name at a time.
// A name has up to 200 bytes of letters, digits and _ . : @ + = -, and starts with a letter, a digit or _.
func Named(name string) Option { return func(o *options) { o.name, o.named = name, true } }

// DurableOnly shows only messages that a power cut cannot take away. Each then waits for the appender's next sync.
func DurableOnly() Option { return func(o *options) { o.durableOnly = true } }

// ZeroCopy makes All, Follow and Backward yield messages whose Data points into the file, as Next does.
// That saves a copy, and gives up keeping them: Data is then valid only until the loop goes on.
func ZeroCopy() Option { return func(o *options) { o.zeroCopy = true } }

// WaitForQueue has Open wait, until ctx ends, for a queue that does not exist yet.
func WaitForQueue(ctx context.Context) Option { return func(o *options) { o.queueWait = ctx } }

// BusySpin has Next spin until a message comes. It has the lowest latency and costs the appender nothing, but takes a whole core.
// By default Next spins for 50 µs, then sleeps until the appender wakes it.
func BusySpin() Option { return func(o *options) { o.waitMode = busySpin } }

// Poll has Next look again after pauses that grow up to maxPause, which is the latency it gives up.
// It writes nothing and costs the appender nothing. A tailer without write permission always polls, up to 100 ms apart.
func Poll(maxPause time.Duration) Option {
	return func(o *options) { o.waitMode, o.maxPause = poll, maxPause }
}

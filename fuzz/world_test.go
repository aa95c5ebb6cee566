package fuzz

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

// world is an appender, its tailers and an operator on a rig. It holds each result against a ledger.
type world struct {
	*rig
	ledger
	rng      *rand.Rand
	clock    *testq.Clock
	injected error // what calls are made to fail with

	appender    *appender.Appender
	segmentSize int
	syncsAll    bool
	marked      uint64 // a durable-only tailer must get this far
	consumers   []*consumer
}

func newWorld(t *testing.T, d disk, rng *rand.Rand) *world {
	w := &world{
		rig: newRig(t, d), ledger: ledger{t: t, trims: rng.IntN(4) > 0}, rng: rng,
		clock:       testq.NewClock(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)),
		segmentSize: pick(rng, 4<<10, 4<<10, 4<<10, 8<<10, 8<<10, 8<<10, 16<<10, 16<<10, 32<<10, 160<<10),
		consumers:   []*consumer{{name: "a"}, {name: "b", durableOnly: rng.IntN(2) == 0}, {}, {durableOnly: true}},
	}
	t.Cleanup(func() { w.rig.crash(false, w.release()...) })
	return w
}

// worked reports whether a call succeeded and its process lived to know. Only an injected error is allowed.
func (w *world) worked(err error) bool {
	if w.dead.Load() {
		return false
	}
	if err != nil && (w.injected == nil || !errors.Is(err, w.injected)) {
		require.NoError(w.t, err)
	}
	return err == nil
}

// release forgets all that is open, and returns it.
func (w *world) release() (open []io.Closer) {
	if w.appender != nil {
		open, w.appender = append(open, w.appender), nil
	}
	for _, c := range w.consumers {
		if c.tailer != nil {
			open, c.tailer = append(open, c.tailer), nil
		}
	}
	return open
}

// crash is the rig's, followed by an audit.
func (w *world) crash(powerCut bool) bool {
	if powerCut = w.rig.crash(powerCut, w.release()...); powerCut {
		w.visible, w.marked = w.durable, 0
	}
	info := w.audit(w.dir(), w.rng)
	if powerCut {
		w.durable = w.visible
	}
	for _, c := range w.consumers {
		if powerCut {
			c.committed = 0
		}
		if c.registered {
			i := slices.IndexFunc(info.Tailers, func(t queue.Tailer) bool { return t.Name == c.name })
			require.GreaterOrEqual(w.t, i, 0, "the name %q was lost", c.name)
			require.NoError(w.t, info.Tailers[i].Err)
			require.GreaterOrEqual(w.t, info.Tailers[i].Next, info.First, "trim passed the name %q", c.name)
		}
	}
	return powerCut
}

// live does random things until it has done so many, or the process is dead.
func (w *world) live(steps int) {
	reading := w.rng.IntN(4) == 0 // some lives are mostly tailers and trim
	for ; steps > 0 && !w.dead.Load(); steps-- {
		switch n := w.rng.IntN(100); {
		case reading && n >= 60:
			w.trim(w.retention())
		case n < 30:
			w.consume(pick(w.rng, w.consumers...), pick(w.rng, 1, 5, 1000, 1000))
		case n < 36:
			w.trim(w.retention())
		case n < 40:
			w.locked(func() {
				if !w.dead.Load() {
					w.writeBack(w.rng)
				}
			})
		case w.appender == nil:
			w.open(w.options()...)
		case n < 48:
			w.sync()
		case n < 51:
			w.close()
		case n < 54:
			w.clock.Add(pick(w.rng, 24*time.Hour, time.Second, -time.Hour))
		default:
			for range pick(w.rng, 1, 1, 3, 8) {
				w.append(w.rng.IntN(4), pick(w.rng, 8, 64, w.segmentSize/16, w.segmentSize/16, w.segmentSize/5))
			}
			if n == 99 {
				w.append(0, 2*w.segmentSize)
			}
		}
	}
}

func (w *world) retention() roll.Retention {
	return pick(w.rng, consumed, roll.Retention{MaxBytes: 1}, roll.Retention{MaxBytes: int64(3 * w.segmentSize)})
}

func (w *world) options() (opts []appender.Option) {
	if w.syncsAll = w.rng.IntN(10) == 0; w.syncsAll {
		opts = append(opts, appender.WithSyncEveryAppend())
	} else if w.rng.IntN(10) == 0 {
		opts = append(opts, appender.WithSyncInterval(50*time.Microsecond))
	}
	if w.trims && w.rng.IntN(8) == 0 {
		opts = append(opts, appender.WithRetention(w.retention()))
	}
	return opts
}

func (w *world) open(opts ...appender.Option) {
	w.note("open")
	a, err := appender.Open(w.dir(), append([]appender.Option{
		appender.WithSegmentSize(int64(w.segmentSize)), appender.WithClock(w.clock.Now), appender.WithSyncOnRequest(), appender.WithoutPretouch(),
	}, opts...)...)
	if w.appender = a; !w.worked(err) {
		return
	}
	w.endsAt(a.NextIndex())
	require.Greater(w.t, a.Epoch(), w.newest)
	w.created, w.newest = true, a.Epoch()
	w.synced()
}

func (w *world) synced() { w.durable, w.marked = w.visible, w.visible }

func (w *world) sync() {
	if w.appender == nil {
		return
	}
	w.note("sync")
	if err := w.appender.Sync(); w.worked(err) {
		w.synced()
	} else {
		w.giveUp(err)
	}
}

func (w *world) close() {
	if w.appender == nil {
		return
	}
	w.note("close")
	if w.worked(w.appender.Close()) {
		w.synced()
	}
	w.appender = nil
}

// giveUp closes an appender that has failed, which must not claim to have synced.
func (w *world) giveUp(err error) {
	if errors.Is(err, queue.ErrFailed) {
		require.ErrorIs(w.t, w.appender.Sync(), queue.ErrFailed)
		require.ErrorIs(w.t, w.appender.Close(), queue.ErrFailed)
		w.appender = nil
	}
}

// append writes one frame, of messages that have up to maxSize bytes in all, in one of the four ways.
func (w *world) append(way, maxSize int) {
	if w.appender == nil || w.dead.Load() {
		return
	}
	msgs := make([][]byte, 1)
	if way >= 2 {
		msgs = make([][]byte, 1+w.rng.IntN(5))
	}
	first := w.next()
	for i := range msgs {
		msgs[i] = fill(make([]byte, w.rng.IntN(maxSize/len(msgs)+1)), w.rng.Uint64())
		w.records = append(w.records, record{msgs[i], w.newest, i > 0})
	}
	w.note(fmt.Sprint("append up to ", w.next()))
	index, err := appendBy(w.appender, way, msgs)
	switch {
	case w.worked(err):
		require.Equal(w.t, first, index)
		if w.visible = w.next(); w.syncsAll {
			w.synced()
		}
	case w.dead.Load() || w.syncsAll && errors.Is(err, queue.ErrFailed): // it may have been published
	default:
		w.records = w.records[:first]
	}
	w.giveUp(err)
}

func (w *world) trim(keep roll.Retention) {
	if w.trims && w.created {
		w.note("trim")
		_, err := queue.Trim(w.dir(), keep)
		w.worked(err)
	}
}

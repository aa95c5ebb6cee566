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

// scenario runs an appender, its tailers and trims on a rig, and checks each result against an oracle.
type scenario struct {
	*rig
	oracle
	rng      *rand.Rand
	clock    *testq.Clock
	injected error // what calls are made to fail with

	appender        *appender.Appender
	segmentSize     int
	names, maxValue int // of checkpoints
	syncsAll        bool
	marked          uint64 // a durable-only tailer must get this far
	consumers       []*consumer
}

func newScenario(t *testing.T, d disk, rng *rand.Rand) *scenario {
	w := &scenario{
		rig: newRig(t, d), oracle: oracle{t: t, trims: rng.IntN(4) > 0}, rng: rng,
		clock:       testq.NewClock(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)),
		segmentSize: pick(rng, 4<<10, 4<<10, 4<<10, 8<<10, 8<<10, 8<<10, 16<<10, 16<<10, 32<<10, 160<<10),
		consumers:   []*consumer{{name: "a"}, {name: "b", durableOnly: rng.IntN(2) == 0}, {}, {durableOnly: true}},
	}
	// Most scenarios have a few small checkpoints. In some, they are larger than a segment.
	shape := pick(rng, [2]int{1, 8}, [2]int{3, 40}, [2]int{3, 40}, [2]int{5, 200}, [2]int{200, 16}, [2]int{2, 5000})
	w.names, w.maxValue = shape[0], shape[1]
	t.Cleanup(func() { w.rig.crash(false, w.release()...) })
	return w
}

// succeeded reports whether a call returned nil while the process was still alive. Only an injected error is allowed.
func (w *scenario) succeeded(err error) bool {
	if w.dead.Load() {
		return false
	}
	if err != nil && (w.injected == nil || !errors.Is(err, w.injected)) {
		require.NoError(w.t, err)
	}
	return err == nil
}

// release forgets all that is open, and returns it.
func (w *scenario) release() (open []io.Closer) {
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

// crash ends the process, and checks what it left. It reports whether the power was cut.
func (w *scenario) crash(powerCut bool) bool {
	if powerCut = w.rig.crash(powerCut, w.release()...); powerCut {
		w.visible, w.marked, w.checkpoints.visible = w.durable, 0, w.checkpoints.durable
	}
	info := w.checkAfterCrash(w.dir(), w.rng)
	if powerCut {
		w.durable, w.checkpoints.durable = w.visible, w.checkpoints.visible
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

// runRandomSteps takes that many random steps, or fewer if the process dies.
func (w *scenario) runRandomSteps(steps int) {
	reading := w.rng.IntN(4) == 0 // some processes mostly read and trim
	for ; steps > 0 && !w.dead.Load(); steps-- {
		switch n := w.rng.IntN(100); {
		case reading && n >= 60:
			w.trim(w.retention())
		case n < 30:
			w.consume(pick(w.rng, w.consumers...), pick(w.rng, 1, 5, 1000, 1000))
		case n < 35:
			w.trim(w.retention())
		case n < 36:
			w.compress()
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
		case n < 52:
			w.close()
		case n < 55:
			w.clock.Add(pick(w.rng, 24*time.Hour, time.Second, -time.Hour, -48*time.Hour))
		case n < 57:
			w.roll()
		case n < 70:
			w.checkpoint()
		default:
			for range pick(w.rng, 1, 1, 3, 8) {
				w.append(w.rng.IntN(ways), pick(w.rng, 8, 64, w.segmentSize/16, w.segmentSize/16, w.segmentSize/5))
			}
			if n == 99 {
				w.append(wayAppend, 2*w.segmentSize)
			}
		}
	}
}

func (w *scenario) retention() roll.Retention {
	return pick(w.rng, consumed, roll.Retention{MaxBytes: 1}, roll.Retention{MaxBytes: int64(3 * w.segmentSize)})
}

func (w *scenario) options() (opts []appender.Option) {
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

func (w *scenario) open(opts ...appender.Option) {
	w.note("open")
	a, err := appender.Open(w.dir(), append([]appender.Option{
		appender.WithSegmentSize(int64(w.segmentSize)), appender.WithClock(w.clock.Now), appender.WithSyncOnRequest(), appender.WithoutPretouch(),
	}, opts...)...)
	if w.appender = a; !w.succeeded(err) {
		return
	}
	w.endsAt(a.NextIndex())
	w.checkpoints.checkpointsAre(w.t, a.Checkpoints(), a.NextIndex())
	require.Greater(w.t, a.Epoch(), w.newest)
	w.created, w.newest = true, a.Epoch()
	w.synced()
}

func (w *scenario) synced() {
	w.durable, w.marked, w.checkpoints.durable = w.visible, w.visible, w.checkpoints.visible
}

func (w *scenario) sync() {
	if w.appender == nil {
		return
	}
	w.note("sync")
	if err := w.appender.Sync(); w.succeeded(err) {
		w.synced()
	} else {
		w.closeIfFailed(err)
	}
}

func (w *scenario) close() {
	if w.appender == nil {
		return
	}
	w.note("close")
	if w.succeeded(w.appender.Close()) {
		w.synced()
	}
	w.appender = nil
}

// closeIfFailed closes an appender that has failed, which must not claim to have synced.
func (w *scenario) closeIfFailed(err error) {
	if errors.Is(err, queue.ErrFailed) {
		require.ErrorIs(w.t, w.appender.Sync(), queue.ErrFailed)
		require.ErrorIs(w.t, w.appender.Close(), queue.ErrFailed)
		w.appender = nil
	}
}

func (w *scenario) roll() {
	if w.appender == nil || w.dead.Load() {
		return
	}
	w.note("roll")
	if err := w.appender.Roll(); !w.succeeded(err) {
		w.closeIfFailed(err)
	}
}

// randomMessages returns n messages that have up to maxSize bytes in all.
func (w *scenario) randomMessages(n, maxSize int) [][]byte {
	msgs := make([][]byte, n)
	for i := range msgs {
		msgs[i] = fillHalf(make([]byte, w.rng.IntN(maxSize/n+1)), w.rng.Uint64())
	}
	return msgs
}

// append writes one frame of random messages, in one of the ways.
func (w *scenario) append(way, maxSize int) {
	n := 1
	if way >= wayAll {
		n += w.rng.IntN(5)
	}
	w.publish(way, w.randomMessages(n, maxSize), nil)
}

// checkpoint writes one frame that changes checkpoints, and has a few messages or none.
func (w *scenario) checkpoint() {
	w.publish(wayAll, w.randomMessages(w.rng.IntN(3), w.segmentSize/16), randomChanges(w.rng, w.names, w.maxValue))
}

// publish writes one frame. The way counts only if there are no changes.
func (w *scenario) publish(way int, msgs [][]byte, changes []appender.Checkpoint) {
	if w.appender == nil || w.dead.Load() {
		return
	}
	first, log := w.next(), &w.checkpoints
	for i, msg := range msgs {
		w.records = append(w.records, record{msg, w.newest, w.clock.Now(), i > 0})
	}
	logged := len(log.appends)
	call := func() (uint64, error) { return appendBy(w.appender, way, msgs) }
	if len(changes) > 0 {
		log.appends = append(log.appends, checkpointAppend{first, w.next(), changes})
		call = func() (uint64, error) { return appendChanging(w.appender, msgs, changes) }
	}
	w.note(fmt.Sprint("append up to ", w.next(), ", with changes: ", len(changes)))
	index, err := call()
	switch {
	case w.succeeded(err):
		require.Equal(w.t, first, index)
		if w.visible, log.visible = w.next(), len(log.appends); w.syncsAll {
			w.synced()
		}
	case w.dead.Load() || w.syncsAll && errors.Is(err, queue.ErrFailed): // it may have been published
	default:
		w.records, log.appends = w.records[:first], log.appends[:logged]
	}
	w.closeIfFailed(err)
}

func (w *scenario) compress() {
	if w.created {
		w.note("compress")
		_, err := queue.Compress(w.t.Context(), w.dir(), 0, nil)
		w.succeeded(err)
	}
}

func (w *scenario) trim(keep roll.Retention) {
	if w.trims && w.created {
		w.note("trim")
		_, err := queue.Trim(w.dir(), keep)
		w.succeeded(err)
	}
}

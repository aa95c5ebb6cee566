package fuzz

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// consumer reads a scenario's queue across crashes: under a name, or with a position in a database of its own.
type consumer struct {
	name        string
	durableOnly bool
	tailer      *tailer.Tailer
	next        uint64
	rewindDue   bool // the next read must be a RewindError
	rewindMay   bool // or it may be one, since trim has deleted the evidence

	kept *queue.Position // the position that a consumer without a name has stored

	registered bool
	from       uint64                  // where the name began
	handled    map[queue.Position]bool // all that it has tried to commit
	committed  uint64                  // it must not resume below this
	read       []queue.Position        // what it has read and not committed
}

// consume reads up to limit messages, and may commit and close.
func (w *scenario) consume(c *consumer, limit int) {
	if !w.created || c.tailer == nil && !w.resume(c) {
		return
	}
	for ; limit > 0 && w.readOne(c); limit-- {
	}
	if c.name != "" && w.rng.IntN(5) > 0 && !w.dead.Load() {
		w.commit(c)
	}
	if w.rng.IntN(8) == 0 {
		require.NoError(w.t, c.tailer.Close())
		c.tailer = nil
	}
}

// resume opens the consumer's tailer, and checks that it skips nothing.
func (w *scenario) resume(c *consumer) bool {
	w.note("resume " + c.name)
	var opts []tailer.Option
	if c.name != "" {
		opts = append(opts, tailer.Named(c.name))
	}
	if c.durableOnly {
		opts = append(opts, tailer.DurableOnly())
	}
	r, err := tailer.Open(w.dir(), opts...)
	if err == nil && c.kept != nil {
		err = r.MoveAfter(*c.kept)
	}
	var epoch, next, first uint64
	if err == nil {
		epoch, next, first, err = w.savedPlace(c)
	}
	if !w.succeeded(err) {
		if r != nil {
			require.NoError(w.t, r.Close())
		}
		return false
	}
	c.tailer, c.next, c.read = r, r.NextIndex(), nil
	lostFrom := w.lostFrom(epoch)
	c.rewindDue, c.rewindMay = lostFrom < next, c.name == "" && lostFrom < min(next, first)
	if c.name != "" || c.kept != nil && !c.rewindMay {
		require.Equal(w.t, min(next, lostFrom), c.next, "resuming at %d of epoch %d", next, epoch)
	}
	if c.name == "" {
		return true
	}
	if !c.registered {
		c.registered, c.from, c.handled = true, c.next, map[queue.Position]bool{}
	}
	require.GreaterOrEqual(w.t, c.next, c.committed, "a commit was lost without a power cut")
	for i := c.from; i < c.next; i++ {
		if !c.handled[queue.Position{Epoch: w.records[i].epoch, Index: i}] {
			require.Failf(w.t, "skipped", "%q resumes at %d, and never had %d", c.name, c.next, i)
		}
	}
	return true
}

// savedPlace returns where the consumer left off, and the oldest index of the queue if that matters.
func (w *scenario) savedPlace(c *consumer) (epoch, next, first uint64, err error) {
	if c.kept != nil {
		var info queue.Summary
		if w.lostFrom(c.kept.Epoch) <= c.kept.Index {
			info, err = queue.Info(w.dir())
		}
		return c.kept.Epoch, c.kept.Index + 1, info.First, err
	} else if c.name == "" {
		return 0, 0, 0, nil
	}
	named, err := (&store.Dir{Path: w.dir()}).Tailers(false)
	if err != nil {
		return 0, 0, 0, err
	}
	saved := named[slices.IndexFunc(named, func(n store.Named) bool { return n.Name == c.name })]
	return saved.Epoch, saved.Next, 0, saved.Err
}

// readOne reports whether there may be more to read.
func (w *scenario) readOne(c *consumer) bool {
	msg, ok, err := c.tailer.TryNext()
	if w.dead.Load() {
		return false
	}
	rewind, rewound := errors.AsType[*queue.RewindError](err)
	require.True(w.t, rewound == c.rewindDue || c.rewindMay, "%q at %d: a rewind is due: %v; got %v", c.name, c.next, c.rewindDue, err)
	c.rewindDue, c.rewindMay = false, false
	gap, gapped := errors.AsType[*queue.GapError](err)
	switch {
	case rewound:
		require.Equal(w.t, c.next, rewind.From)
	case gapped:
		require.True(w.t, c.name == "" && w.trims, "%q met %v", c.name, gap)
		require.Equal(w.t, c.next, gap.First)
		c.next = gap.Next
	case !w.succeeded(err):
		return false
	case !ok && c.durableOnly:
		require.GreaterOrEqual(w.t, c.next, w.marked, "the durable-only tailer %q is stuck", c.name)
		return false
	case !ok:
		require.GreaterOrEqual(w.t, c.next, w.visible, "a tailer is stuck")
		return false
	default:
		w.check(msg, c.next)
		c.next++
		w.visible = max(w.visible, c.next)
		if c.durableOnly {
			w.durable = max(w.durable, c.next)
		}
		if p := msg.Position(); c.name == "" {
			c.kept = &p
		} else {
			c.read = append(c.read, p)
		}
	}
	return true
}

func (w *scenario) commit(c *consumer) {
	n, next, commit := len(c.read), c.next, c.tailer.Commit
	if n > 0 && w.rng.IntN(3) == 0 {
		n = 1 + w.rng.IntN(n)
		last := c.read[n-1]
		next, commit = last.Index+1, func() error { return c.tailer.CommitThrough(last) }
	}
	for _, p := range c.read[:n] {
		c.handled[p] = true
	}
	c.read = c.read[n:]
	w.note(fmt.Sprintf("commit %s at %d", c.name, next))
	if w.succeeded(commit()) {
		c.committed = next
	}
}

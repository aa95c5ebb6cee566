package fuzz

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// record is what the ledger knows of a message.
type record struct {
	data   []byte
	epoch  uint64
	follow bool // it is in a batch, and not the first
}

// ledger holds what was appended, and what the queue has promised about it.
type ledger struct {
	t       *testing.T
	records []record // by index; appends that never returned may be at the end
	visible uint64   // the indexes below this must survive a kill
	durable uint64   // and these a power cut
	created bool     // an appender has opened the queue
	trims   bool     // old messages may be deleted
	newest  uint64   // epoch
	losses  []queue.Position
}

func (l *ledger) next() uint64 { return uint64(len(l.records)) }

// check compares a message with what was appended.
func (l *ledger) check(msg tailer.Message, index uint64) {
	if msg.Index != index || index >= l.next() {
		require.Failf(l.t, "wrong index", "got %d, wanted %d of %d", msg.Index, index, l.next())
	}
	if want := l.records[index]; msg.Position().Epoch != want.epoch || !bytes.Equal(msg.Data, want.data) {
		require.Failf(l.t, "wrong message", "at %v: %.20x, wanted %.20x of epoch %d", msg.Position(), msg.Data, want.data, want.epoch)
	}
}

// endsAt takes note of where the queue ends, which must be a place that its promises allow.
func (l *ledger) endsAt(end uint64) {
	require.GreaterOrEqual(l.t, end, l.visible, "acknowledged messages were lost")
	require.LessOrEqual(l.t, end, l.next(), "the queue holds messages that nobody appended")
	if end < l.next() {
		require.False(l.t, l.records[end].follow, "the queue ends within a batch")
		l.losses = append(l.losses, queue.Position{Epoch: l.newest, Index: end})
	}
	l.records, l.visible = l.records[:end], end
}

// agreed returns the index from which an epoch's messages were lost.
func (l *ledger) agreed(epoch uint64) uint64 {
	index := uint64(math.MaxUint64)
	for _, loss := range l.losses {
		if loss.Epoch >= epoch {
			index = min(index, loss.Index)
		}
	}
	return index
}

// audit reads a queue as a crash left it, before any recovery, and finds out where it ends.
func (l *ledger) audit(dir string, rng *rand.Rand) (info queue.Summary) {
	t := l.t
	r, err := tailer.Open(dir)
	if errors.Is(err, queue.ErrNoQueue) && !l.created {
		return info
	}
	require.NoError(t, err)
	defer r.Close()
	first := r.NextIndex()
	require.True(t, first == 0 || l.trims, "messages were deleted unasked")
	end := first
	for msg, err := range r.All() {
		if err != nil {
			require.NoError(t, err, "at index %d", end)
		}
		l.check(msg, end)
		end++
	}
	l.endsAt(end)

	// Moves take short cuts, which must not lead over a torn tail. A new tailer has not walked there.
	mover, err := tailer.Open(dir)
	require.NoError(t, err)
	defer mover.Close()
	require.NoError(t, mover.MoveToEnd())
	require.Equal(t, end, mover.NextIndex(), "a move found another end than reading did")
	if first < end {
		index := first + rng.Uint64N(end-first)
		require.NoError(t, mover.MoveTo(index))
		msg, ok, err := mover.TryNext()
		require.True(t, ok, err)
		l.check(msg, index)
	}

	require.Equal(t, end-first, testq.ExpectSound(t, dir).Messages) // a crash is not damage
	info = testq.Info(t, dir)
	require.Equal(t, [2]uint64{first, end}, [2]uint64{info.First, info.Next})
	l.durable = max(l.durable, info.Durable)
	return info
}

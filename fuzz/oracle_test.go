package fuzz

import (
	"bytes"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// record is what the oracle knows of a message.
type record struct {
	data    []byte
	epoch   uint64
	time    time.Time
	inBatch bool // it is in a batch, and not the first
}

// oracle holds what was appended, and what the queue has promised about it.
type oracle struct {
	t           *testing.T
	records     []record // by index; appends that never returned may be at the end
	visible     uint64   // the indexes below this must survive a kill
	durable     uint64   // and these a power cut
	created     bool     // an appender has opened the queue
	trims       bool     // old messages may be deleted
	newest      uint64   // the newest epoch
	checkpoints checkpointLog
	losses      []queue.Position // where each crash that lost messages ended the queue
}

func (o *oracle) next() uint64 { return uint64(len(o.records)) }

// check compares a message with what was appended.
func (o *oracle) check(msg tailer.Message, index uint64) {
	if msg.Index != index || index >= o.next() {
		require.Failf(o.t, "wrong index", "got %d, wanted %d of %d", msg.Index, index, o.next())
	}
	if want := o.records[index]; msg.Position().Epoch != want.epoch || !bytes.Equal(msg.Data, want.data) {
		require.Failf(o.t, "wrong message", "at %v: %.20x, wanted %.20x of epoch %d", msg.Position(), msg.Data, want.data, want.epoch)
	} else if !msg.Time().Equal(want.time) {
		require.Failf(o.t, "wrong time", "at %v: %v, wanted %v", msg.Position(), msg.Time(), want.time)
	}
}

// endsAt checks that the queue may end at that index, and forgets the messages from there on.
func (o *oracle) endsAt(end uint64) {
	require.GreaterOrEqual(o.t, end, o.visible, "acknowledged messages were lost")
	require.LessOrEqual(o.t, end, o.next(), "the queue holds messages that nobody appended")
	if end < o.next() {
		require.False(o.t, o.records[end].inBatch, "the queue ends within a batch")
		o.losses = append(o.losses, queue.Position{Epoch: o.newest, Index: end})
	}
	o.records, o.visible = o.records[:end], end
}

// lostFrom returns the index from which the messages of an epoch were lost, or the largest index if none were.
func (o *oracle) lostFrom(epoch uint64) uint64 {
	index := uint64(math.MaxUint64)
	for _, loss := range o.losses {
		if loss.Epoch >= epoch {
			index = min(index, loss.Index)
		}
	}
	return index
}

// checkAfterCrash reads a queue as a crash left it, before any recovery, and finds out where it ends.
func (o *oracle) checkAfterCrash(dir string, rng *rand.Rand) (info queue.Summary) {
	t := o.t
	r, err := tailer.Open(dir)
	if errors.Is(err, queue.ErrNoQueue) && !o.created {
		return info
	}
	require.NoError(t, err)
	defer r.Close()
	first := r.NextIndex()
	require.True(t, first == 0 || o.trims, "messages were deleted unasked")
	end := first
	for msg, err := range r.All() {
		if err != nil {
			require.NoError(t, err, "at index %d", end)
		}
		o.check(msg, end)
		end++
	}
	o.endsAt(end)
	checkpoints, err := queue.Checkpoints(dir)
	require.NoError(t, err)
	o.checkpoints.checkpointsAre(t, checkpoints, end)

	// A move uses the index to skip frames, and must not skip over a torn tail. Only a new tailer shows that.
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
		o.check(msg, index)
	}

	require.Equal(t, end-first, testq.ExpectSound(t, dir).Messages) // a crash is not damage
	info = testq.Info(t, dir)
	require.Equal(t, [2]uint64{first, end}, [2]uint64{info.First, info.Next})
	o.durable = max(o.durable, info.Durable)
	return info
}

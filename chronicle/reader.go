package chronicle

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/chronq/chronq/queue"
)

// Message is one message of a Chronicle queue. It has no time; [Reader.TimeOf] gives the start of its cycle.
type Message struct {
	// Index is Chronicle's own, which Java's tailers report too.
	Index uint64
	// Data points into the read-only mapping of the file. It is valid until the reader's next call or Close.
	Data []byte
}

// Reader is a place in a Chronicle queue. It is for one goroutine at a time.
type Reader struct {
	dir    *directory
	next   uint64 // no message with a lower index comes next
	closed bool

	file    *cycleFile // nil until the file that holds next, or a later one, has a message
	ahead   []extent   // messages that were scanned and have yet to be returned; the first has the index next
	at      place      // behind them
	scratch []extent
}

// Open returns a reader at the oldest message of the Chronicle queue in dir.
// A directory without one is queue.ErrNoQueue, and a weekly roll cycle is queue.ErrUnsupported.
func Open(dir string) (*Reader, error) {
	d, err := openDirectory(dir)
	if err != nil {
		return nil, err
	}
	return &Reader{dir: d, scratch: make([]extent, 0, mostScanned)}, nil
}

// RollCycle returns how the queue divides time into files.
func (r *Reader) RollCycle() RollCycle { return r.dir.roll }

// TimeOf returns the start of the cycle that an index belongs to.
func (r *Reader) TimeOf(index uint64) time.Time {
	cycle, _ := r.dir.roll.split(index)
	return time.UnixMilli(r.dir.roll.startMillis(cycle))
}

// IndexAt returns the lowest index of the cycle that holds the given time.
func (r *Reader) IndexAt(t time.Time) uint64 {
	c := &r.dir.roll
	cycle := max(t.UnixMilli()-c.Epoch.UnixMilli(), 0) / c.Length.Milliseconds()
	return c.index(min(uint64(cycle), 1<<(64-c.shift)-1), 0)
}

// Close unmaps the queue.
func (r *Reader) Close() error {
	r.MoveTo(r.next)
	r.closed = true
	return nil
}

// NextIndex returns the index from which the reader goes on. The next message has it, or a higher one if it starts a cycle.
func (r *Reader) NextIndex() uint64 { return r.next }

// MoveTo makes the first message with that index or a higher one come next. Index 0 is the start of any queue.
// The next read finds the message through Chronicle's index.
func (r *Reader) MoveTo(index uint64) {
	if r.file != nil {
		r.file.Close()
	}
	r.file, r.ahead, r.next = nil, nil, index
}

// MoveToEnd skips every message that is there now.
func (r *Reader) MoveToEnd() error {
	f, err := r.dir.openLast(math.MaxUint64)
	if f == nil {
		return err
	}
	defer f.Close()
	end, err := f.end()
	if err == nil {
		r.MoveTo(f.first + end.sequence)
	}
	return err
}

// TryNext returns the next message, or false at the end of the queue. It never waits.
// A *queue.DamageError comes again until the reader is moved past it.
func (r *Reader) TryNext() (Message, bool, error) {
	if len(r.ahead) == 0 {
		if err := r.readAhead(); len(r.ahead) == 0 {
			return Message{}, false, err
		}
	}
	e := r.ahead[0]
	r.ahead = r.ahead[1:]
	r.next++
	return Message{r.next - 1, r.file.Mem[e.start:e.end:e.end]}, true, nil
}

// Next returns the next message, and waits for one until ctx ends. Java's writers wake nobody,
// so it polls, with pauses that grow from 50 µs to 20 ms.
func (r *Reader) Next(ctx context.Context) (Message, error) {
	for pause := shortestPause; ; pause = sleep(ctx, pause) {
		if msg, ok, err := r.TryNext(); ok || err != nil {
			return msg, err
		}
		if err := ctx.Err(); err != nil {
			return Message{}, err
		}
	}
}

const shortestPause, longestPause = 50 * time.Microsecond, 20 * time.Millisecond

// sleep waits for pause or until ctx ends, and returns the pause to take next.
func sleep(ctx context.Context, pause time.Duration) time.Duration {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return min(2*pause, longestPause)
}

// All yields the messages up to the end of the queue. It stops after an error.
func (r *Reader) All() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			msg, ok, err := r.TryNext()
			if !ok && err == nil || !yield(msg, err) || err != nil {
				return
			}
		}
	}
}

// readAhead scans the next messages, and goes on to a later file when the present one is finished.
func (r *Reader) readAhead() error {
	for !r.closed {
		if err := r.scan(); len(r.ahead) > 0 || err != nil {
			return err
		}
		cycle, _ := r.dir.roll.split(r.next)
		if r.file != nil {
			cycle++
		}
		// End marks can be missing, so a file counts as finished once a later one has a message. The writer may
		// have added to it, or to a file in between, just before that. So look at both again before moving on.
		later, err := r.dir.openFirst(cycle)
		if later == nil && err == nil {
			return nil
		} else if later != nil {
			later.Close()
		}
		if err := r.scan(); len(r.ahead) > 0 || err != nil {
			return err
		}
		if later, err = r.dir.openFirst(cycle); later == nil {
			return err
		}
		r.MoveTo(max(r.next, later.first))
		r.file, r.at = later, later.start
	}
	return queue.ErrClosed
}

// scan fills ahead from the present file, if there is one.
func (r *Reader) scan() (err error) {
	if r.file == nil {
		return nil
	}
	if sequence := r.next - r.file.first; r.at.sequence == sequence {
		r.ahead, err = r.file.scan(&r.at, r.scratch)
	} else {
		r.ahead, r.at, err = r.file.seek(sequence, r.scratch)
	}
	if errors.Is(err, errOutgrown) {
		r.MoveTo(r.next)
		return nil
	}
	return err
}

// Backward yields the messages before the reader's place, newest first. It does not move the reader, and stops after an error.
func (r *Reader) Backward() iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for next := r.next; next > 0; {
			cycle, _ := r.dir.roll.split(next - 1)
			f, err := r.dir.openLast(cycle + 1)
			if err != nil {
				yield(Message{}, err)
			}
			if f == nil || !f.backward(next-f.first, yield) {
				return
			}
			next = f.first
		}
	}
}

// backward yields the file's messages with a number below next, newest first, and closes the file.
// It reports whether to go on. Records lead only forward, so it gathers the messages from one index entry at a time.
func (f *cycleFile) backward(next uint64, yield func(Message, error) bool) bool {
	defer f.Close()
	var gathered, found []extent
	for next > 0 {
		at, err := f.seekNear(max(next, fewestScanned) - fewestScanned)
		first := at.sequence
		for gathered = gathered[:0]; err == nil && at.sequence < next; gathered = append(gathered, found...) {
			if found, err = f.scan(&at, found[:0]); len(found) == 0 {
				break
			}
		}
		if err != nil {
			yield(Message{}, err)
			return false
		}
		for i, e := range slices.Backward(gathered[:min(next, at.sequence)-first]) {
			if !yield(Message{f.first + first + uint64(i), f.Mem[e.start:e.end:e.end]}, nil) {
				return false
			}
		}
		next = first
	}
	return true
}

//go:build faults && linux

package fuzz

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime/metrics"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/tailer"
)

// The soak's processes. Each checks all that it sees against the board, and exits with a message if that is wrong.
const (
	soakAppender = iota
	soakOwnTailer
	soakOtherTailer // of another user
	soakForwarder
	soakRoles

	soakVariable = "CHRONQ_TEST_SOAK"
)

var soakRoleNames = [soakRoles]string{"appender", "own", "other", "forwarder"}

// The limits that the appender can be told to apply.
const (
	bySize = iota
	byAge
	byConsumption
)

var soakLimits = [...]roll.Retention{bySize: {MaxBytes: 24 << 20}, byAge: {MaxAge: 2 * time.Second}, byConsumption: {Consumed: true}}

// The paces that the appender can be told to keep.
const (
	quiet = iota
	trickle
	burst // as fast as the readers follow
	flood // as fast as the disk lets it
)

// board is memory that the soak's processes share. It outlives them all, and is the oracle.
type board struct {
	limit, pace atomic.Int64 // the orders for the appender
	jumpy       atomic.Bool  // it is to use a clock that is off by clockOffset
	clockOffset atomic.Int64
	order       atomic.Int64 // counts the changes of limit and jumpy
	obeyed      atomic.Int64 // the order that the appender has opened the queue with

	appended, appendedBytes atomic.Uint64            // what appends have acknowledged
	seen, committed         [soakRoles]atomic.Uint64 // each reader's next index
	heap                    [soakRoles]atomic.Uint64
}

func mapBoard(path string) (*board, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	mem, err := unix.Mmap(int(f.Fd()), 0, pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*board)(unsafe.Pointer(unsafe.SliceData(mem))), err
}

// slowest returns the least that any reader has committed.
func (b *board) slowest() uint64 {
	return min(b.committed[soakOwnTailer].Load(), b.committed[soakOtherTailer].Load(), b.committed[soakForwarder].Load())
}

// soakMessage returns the message with that index: the true time of its append, some random bytes, and zeros that compress.
func soakMessage(index uint64, at time.Time) []byte {
	msg := make([]byte, 32+mix(index)%1000)
	le.PutUint64(msg, uint64(at.UnixNano()))
	fill(msg[8:8+len(msg)/2], index)
	return msg
}

func soakTimeOf(msg []byte) time.Time { return time.Unix(0, int64(le.Uint64(msg))) }

func init() {
	var role int
	var dir, boardPath string
	if _, err := fmt.Sscanf(os.Getenv(soakVariable), "%d %q %q", &role, &dir, &boardPath); err != nil {
		return
	}
	syscall.Umask(0o002)
	slog.SetDefault(slog.New(slog.DiscardHandler))
	b, err := mapBoard(boardPath)
	if err == nil {
		go b.reportHeap(role)
		err = [...]func(int, string) error{b.runAppender, b.runTailer, b.runTailer, b.runForwarder}[role](role, dir)
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func (b *board) reportHeap(role int) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(100 * time.Millisecond) {
		metrics.Read(sample)
		b.heap[role].Store(sample[0].Value.Uint64())
	}
}

func (b *board) runAppender(_ int, dir string) error {
	for {
		order := b.order.Load()
		opts := []appender.Option{appender.WithFileMode(0o660), appender.WithRetention(soakLimits[b.limit.Load()])}
		if b.jumpy.Load() {
			opts = append(opts, appender.WithClock(func() time.Time { return time.Now().Add(time.Duration(b.clockOffset.Load())) }))
		}
		a, err := appender.Open(dir, opts...)
		if errors.Is(err, syscall.ENOSPC) { // the readers have yet to catch up
			time.Sleep(10 * time.Millisecond)
			continue
		} else if err != nil {
			return err
		}
		if err := b.checkRecovery(a); err != nil {
			return err
		}
		b.obeyed.Store(order)
		for b.order.Load() == order && err == nil {
			err = b.appendSome(a)
		}
		if err := errors.Join(err, a.Close()); err != nil {
			return err
		}
	}
}

// checkRecovery checks that the queue has all that was acknowledged, and a checkpoint that describes its end.
func (b *board) checkRecovery(a *appender.Appender) error {
	next := a.NextIndex()
	if acknowledged := b.appended.Swap(next); next < acknowledged {
		return fmt.Errorf("the queue ends at %d, but %d messages were acknowledged", next, acknowledged)
	}
	if value, ok := a.Checkpoint("next"); next > 0 && (!ok || le.Uint64(value) != next) {
		return fmt.Errorf("the queue ends at %d, but its checkpoint is %x", next, value)
	}
	return nil
}

func (b *board) appendSome(a *appender.Appender) error {
	const mostLag = 8000 // messages, or about 4 MiB
	next, count := a.NextIndex(), 1+rand.IntN(100)
	switch pace := b.pace.Load(); {
	case pace == quiet || pace == burst && next > b.slowest()+mostLag:
		time.Sleep(time.Millisecond)
		return nil
	case pace == trickle:
		count = 1
		defer time.Sleep(100 * time.Millisecond)
	}
	msgs, size := make([][]byte, count), 0
	for i := range msgs {
		msgs[i] = soakMessage(next+uint64(i), time.Now())
		size += len(msgs[i])
	}
	next += uint64(count)
	_, err := a.AppendWithCheckpoint(msgs, "next", le.AppendUint64(nil, next))
	if errors.Is(err, syscall.ENOSPC) && b.pace.Load() != trickle {
		time.Sleep(time.Millisecond)
		return nil
	} else if err == nil {
		b.appended.Store(next)
		b.appendedBytes.Add(uint64(size))
	}
	return err
}

// check takes a message that a reader was given. After a restart it may repeat what it had not committed, but never skip.
func (b *board) check(role int, index uint64, data []byte, restarted bool) error {
	seen, committed := b.seen[role].Load(), b.committed[role].Load()
	if index > seen || index < seen && !restarted || index < committed {
		return fmt.Errorf("got index %d, with %d seen and %d committed", index, seen, committed)
	}
	if len(data) < 8 || !bytes.Equal(data, soakMessage(index, soakTimeOf(data))) {
		return fmt.Errorf("index %d holds the wrong bytes", index)
	}
	b.seen[role].Store(index + 1)
	return nil
}

func (b *board) runTailer(role int, dir string) error {
	t, err := tailer.Open(dir, tailer.Named(soakRoleNames[role]))
	if err != nil {
		return err
	}
	b.committed[role].Store(max(b.committed[role].Load(), t.NextIndex())) // it may have died just after a commit
	for restarted := true; ; restarted = false {
		msg, err := t.Next(context.Background())
		if err == nil {
			err = b.check(role, msg.Index, msg.Data, restarted)
		}
		if next := msg.Index + 1; err == nil && (next%256 == 0 || next+100 >= b.appended.Load()) {
			if err = t.Commit(); err == nil {
				b.committed[role].Store(next)
			}
		}
		if err != nil {
			return err
		}
	}
}

// runForwarder delivers to a target that is down now and then.
func (b *board) runForwarder(role int, dir string) error {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	restarted := true
	target := sink.TargetFunc(func(_ context.Context, batch sink.Batch) error {
		if rand.IntN(100) == 0 {
			return errors.New("the network is down")
		}
		for _, msg := range batch.Messages {
			if err := b.check(role, msg.Position.Index, msg.Data, restarted); err != nil {
				fail(err)
				return err
			}
			restarted = false
		}
		return nil
	})
	f, err := sink.NewForwarder(dir, soakRoleNames[role], target, sink.WithRetry(time.Millisecond, time.Millisecond, 10*time.Millisecond))
	if err != nil {
		return err
	}
	return errors.Join(f.Run(ctx), context.Cause(ctx))
}

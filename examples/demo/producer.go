package main

import (
	"context"
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/roll"
)

func produce(ctx context.Context, dir string, p plan) error {
	a, err := appender.Open(dir, appender.WithRetention(roll.Retention{Consumed: true}))
	if err != nil {
		return err
	}
	err = send(ctx, a, p.fast, 0)
	if err == nil {
		err = send(ctx, a, p.paced, interval)
	}
	return errors.Join(err, a.Close())
}

// send appends one phase: a message each interval, or with no interval all at once.
func send(ctx context.Context, a *appender.Appender, count int, interval time.Duration) error {
	start := time.Now().Add(startDelay)
	if _, err := a.Append(start.AppendFormat(nil, startLayout)); err != nil {
		return err
	}
	time.Sleep(startDelay * 9 / 10) // and spin for the rest, since a sleep may overrun

	for b := new(batcher); b.sent < count && ctx.Err() == nil; {
		elapsed := time.Since(start)
		if elapsed < time.Duration(b.sent)*interval {
			continue
		}
		b.due = count
		if interval > 0 {
			b.due = min(count, int(elapsed/interval)+1)
		}
		_, n, err := a.AppendBatch(4+len(order(b.sent)), b)
		if err != nil {
			return err
		}
		b.sent += n
	}
	return errors.Join(ctx.Err(), a.Sync())
}

// batcher is an appender.BatchAppender for the messages that are due and not yet sent.
type batcher struct{ sent, due int }

// WriteMessages writes straight into the queue's file: each message, and then its length before it.
func (b *batcher) WriteMessages(addr unsafe.Pointer, maxBytes, maxMsgs int) uint64 {
	window := unsafe.Slice((*byte)(addr), maxBytes)
	count, length := 0, 0
	for ; count < min(maxMsgs, b.due-b.sent); count++ {
		msg := order(b.sent + count)
		if length+4+len(msg) > maxBytes {
			break
		}
		copy(window[length+4:], msg)
		binary.LittleEndian.PutUint32(window[length:], uint32(len(msg)))
		length += 4 + len(msg)
	}
	return appender.Pack(count, length)
}

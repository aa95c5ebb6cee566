package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/sink"
)

// writer is an open queue that any goroutine may put messages in.
type writer struct {
	put     func(msg []byte)
	visible func() // waits until all that was put is visible; nothing may be put after it
	close   func()
}

// way is one way to get messages from goroutines into a queue.
type way struct {
	name    string
	channel bool
	copies  bool // so the producer may reuse its buffer
	open    func(dir string) writer
}

func ways() []way {
	all := []way{
		{name: "Sink.Emit", open: func(dir string) writer { return openSink(dir) }},
		{name: "Sink.Emit, WithMappedWrites", open: func(dir string) writer { return openSink(dir, sink.WithMappedWrites()) }},
	}
	for _, depth := range []int{1024, 65536} {
		all = append(all,
			way{fmt.Sprintf("chan [64]byte of %d, Append", depth), true, true, func(dir string) writer { return openArrayChannel(dir, depth) }},
			way{fmt.Sprintf("chan [64]byte of %d, AppendAll", depth), true, true, func(dir string) writer { return openBatchedArrayChannel(dir, depth) }},
			way{fmt.Sprintf("chan []byte of %d, no copy, AppendAll", depth), true, false, func(dir string) writer { return openSliceChannel(dir, depth) }})
	}
	all = append(all, way{name: "direct Append", open: openDirect})
	return slices.DeleteFunc(all, func(w way) bool { return !must(regexp.MatchString(*only, w.name)) })
}

func openSink(dir string, opts ...sink.Option) writer {
	s := must(sink.Open(dir, opts...))
	ctx := context.Background()
	return writer{
		put:     func(msg []byte) { check(s.Emit(ctx, msg)) },
		visible: func() { must(s.Write(nil)) }, // one more message, which Write sees into the queue
		close:   func() { check(s.Close(ctx)) },
	}
}

func openDirect(dir string) writer {
	a := must(appender.Open(dir))
	return writer{put: func(msg []byte) { must(a.Append(msg)) }, visible: func() {}, close: func() { check(a.Close()) }}
}

// openArrayChannel copies each message, as Emit does, without allocating.
func openArrayChannel(dir string, depth int) writer {
	c := make(chan [messageSize]byte, depth)
	return feed(dir, func(msg []byte) { c <- [messageSize]byte(msg) }, func() { close(c) }, func(a *appender.Appender) {
		var msg [messageSize]byte
		for msg = range c {
			must(a.Append(msg[:]))
		}
	})
}

// openBatchedArrayChannel also appends all that waits in one batch.
func openBatchedArrayChannel(dir string, depth int) writer {
	c := make(chan [messageSize]byte, depth)
	return feed(dir, func(msg []byte) { c <- [messageSize]byte(msg) }, func() { close(c) }, func(a *appender.Appender) {
		msgs, batch := make([][messageSize]byte, 1000), make([][]byte, 1000)
		for i := range batch {
			batch[i] = msgs[i][:]
		}
		for msgs[0] = range c {
			n := min(1+len(c), len(msgs))
			for i := 1; i < n; i++ {
				msgs[i] = <-c
			}
			must(a.AppendAll(batch[:n]))
		}
	})
}

// openSliceChannel is a channel at its best: it is spared the copy, since the
// benchmark's messages never change, and its reader appends all that waits in one batch.
func openSliceChannel(dir string, depth int) writer {
	c := make(chan []byte, depth)
	return feed(dir, func(msg []byte) { c <- msg }, func() { close(c) }, func(a *appender.Appender) {
		batch := make([][]byte, 0, 1000)
		for msg := range c {
			batch = append(batch[:0], msg)
			for range min(len(c), cap(batch)-1) {
				batch = append(batch, <-c)
			}
			must(a.AppendAll(batch))
		}
	})
}

func feed(dir string, put func([]byte), end func(), drain func(*appender.Appender)) writer {
	a := must(appender.Open(dir))
	done := make(chan struct{})
	go func() {
		defer close(done)
		drain(a)
	}()
	return writer{put: put, visible: func() { end(); <-done }, close: func() { check(a.Close()) }}
}

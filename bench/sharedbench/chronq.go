package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/sink"
	"github.com/chronq/chronq/tailer"
)

const messageSize = 64

var le = binary.LittleEndian

// serve is one of chronq's processes. Its role is "read" or a writer's number.
func serve(dir, role string) {
	var handle func(command string, n int)
	if role == "read" {
		t := must(tailer.Open(dir, tailer.BusySpin()))
		defer t.Close()
		handle = (&reader{tailer: t}).read
	} else {
		w := &writer{sink: must(sink.Open(dir, sink.WithShared()))}
		defer func() { check(w.sink.Close(context.Background())) }()
		le.PutUint64(w.msg[16:], must(strconv.ParseUint(role, 10, 64)))
		handle = w.write
	}
	fmt.Println("ready")
	for command, n := "", 0; ; handle(command, n) {
		if _, err := fmt.Scan(&command, &n); err != nil {
			return
		}
	}
}

// now reads the monotonic clock that all processes share, as Java's System.nanoTime does.
func now() int64 {
	var t unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &t))
	return t.Nano()
}

type writer struct {
	sink *sink.Sink
	msg  [messageSize]byte
	next uint64
}

func (w *writer) write(command string, n int) {
	ctx, paced := context.Background(), command == "paced"
	le.PutUint64(w.msg[:], 0)
	for i := range n {
		if paced {
			time.Sleep(time.Millisecond)
			le.PutUint64(w.msg[:], uint64(now()))
		}
		le.PutUint64(w.msg[8:], w.next)
		w.next++
		if i < n-1 {
			check(w.sink.Emit(ctx, w.msg[:]))
		} else {
			must(w.sink.Write(w.msg[:])) // it returns when this message, and so all before it, is in the queue
		}
	}
	fmt.Println("done")
}

type reader struct {
	tailer *tailer.Tailer
	next   [2]uint64
}

func (r *reader) read(_ string, n int) {
	var delays [2][]int64
	for range n {
		data := must(r.tailer.Next(context.Background())).Data
		writer := le.Uint64(data[16:])
		if sent := int64(le.Uint64(data)); sent != 0 {
			delays[writer] = append(delays[writer], now()-sent)
		}
		if len(data) != messageSize || le.Uint64(data[8:]) != r.next[writer] {
			log.Fatalf("message %d of writer %d is wrong or missing", r.next[writer], writer)
		}
		r.next[writer]++
	}
	for _, d := range delays {
		if slices.Sort(d); len(d) > 0 {
			fmt.Print(d[len(d)/2], " ", d[len(d)*99/100], " ")
		}
	}
	fmt.Println()
}

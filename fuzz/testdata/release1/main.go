// This program is built against the last release that knows only format version 1.
// It runs one action on a queue, and prints how far that got and how it ended.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

func main() {
	n, err := run(os.Args[1], os.Args[2])
	switch {
	case errors.Is(err, queue.ErrUnsupported):
		fmt.Println(n, "unsupported")
	case err != nil:
		fmt.Println(n, err)
	default:
		fmt.Println(n, "ok")
	}
}

func run(action, dir string) (uint64, error) {
	switch action {
	case "write", "write and die":
		return write(dir, action == "write")
	case "info":
		_, err := queue.Info(dir)
		return 0, err
	case "verify":
		_, err := queue.Verify(context.Background(), dir, nil)
		return 0, err
	case "repair":
		_, err := queue.Repair(context.Background(), dir, dir+"-by-release1", nil)
		return 0, err
	}
	return read(action, dir)
}

// write appends 100 messages in small segments, and syncs the first 40.
func write(dir string, close bool) (uint64, error) {
	a, err := appender.Open(dir, appender.WithSegmentSize(4<<10), appender.WithSyncOnRequest())
	for i := 0; i < 100 && err == nil; i++ {
		if _, err = a.Append([]byte(testq.Message(a.NextIndex()))); i == 39 && err == nil {
			err = a.Sync()
		}
	}
	if err == nil && close {
		err = a.Close()
	}
	return 0, err
}

func read(action, dir string) (n uint64, err error) {
	var opts []tailer.Option
	switch action {
	case "read named":
		opts = append(opts, tailer.Named("billing"))
	case "read durable":
		opts = append(opts, tailer.DurableOnly())
	}
	t, err := tailer.Open(dir, opts...)
	if err != nil {
		return 0, err
	}
	if action == "move to end" {
		return 0, t.MoveToEnd()
	}
	for {
		_, ok, err := t.TryNext()
		if !ok && err == nil && action == "follow" {
			fmt.Println("waiting")
			ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
			_, err = t.Next(ctx)
			ok = err == nil
			cancel()
		}
		if !ok {
			return n, err
		}
		n++
	}
}

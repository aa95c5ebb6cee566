package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
)

const (
	messageSize = 64
	hopCount    = 50_000
	hopInterval = 10 * time.Microsecond
)

var le = binary.LittleEndian

// newMessage returns a message whose first 8 bytes are free for its number.
func newMessage() []byte { return bytes.Repeat([]byte("x"), messageSize) }

// A copier copies each message of one queue to another until ctx ends, and calls handled with each index.
type copier func(ctx context.Context, in, out string, handled func(index uint64)) error

func runStage(ctx context.Context, in, out string, handled func(uint64)) error {
	return stage.Run(ctx, in, out, "copy", func(msg tailer.Message, emit func([]byte)) error {
		emit(msg.Data)
		handled(msg.Index)
		return nil
	})
}

// runPlain keeps no place at all, so it is the least that a hop can cost.
func runPlain(ctx context.Context, in, out string, handled func(uint64)) (err error) {
	t, err := tailer.Open(in)
	if err != nil {
		return err
	}
	defer t.Close()
	a, err := appender.Open(out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	for {
		msg, err := t.Next(ctx)
		if err == nil {
			_, err = a.Append(msg.Data)
		}
		if err != nil {
			return err
		}
		handled(msg.Index)
	}
}

func stageRate(dir string) ([]float64, error) { return rateOf(runStage, dir) }
func plainRate(dir string) ([]float64, error) { return rateOf(runPlain, dir) }

// rateOf times a copier on a backlog that was appended one message at a time. The clock stops when the last input has been
// handled, so the append of a stage's last batch is left out. That is at most a thousand messages.
func rateOf(run copier, dir string) ([]float64, error) {
	in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	a, err := appender.Open(in)
	if err != nil {
		return nil, err
	}
	msg, last := newMessage(), uint64(*count-1)
	for i := uint64(0); i <= last && err == nil; i++ {
		le.PutUint64(msg, i)
		_, err = a.Append(msg)
	}
	if err := errors.Join(err, a.Close()); err != nil {
		return nil, err
	}
	if err := intoPageCache(in); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var start time.Time
	var elapsed time.Duration
	err = run(ctx, in, out, func(index uint64) {
		switch index {
		case 0:
			start = time.Now()
		case last:
			elapsed = time.Since(start)
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		return nil, err
	}
	return []float64{each(elapsed)}, checkCopy(out)
}

// intoPageCache reads a queue's segments. An appender drops its older pages and Chronicle Queue keeps them, and neither is to be timed on reading the disk.
func intoPageCache(dir string) error {
	files, err := filepath.Glob(filepath.Join(dir, "*.cq"))
	for _, name := range files {
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return err
}

func each(elapsed time.Duration) float64 { return float64(elapsed) / float64(*count) }

func checkCopy(dir string) error {
	t, err := tailer.Open(dir, tailer.ZeroCopy())
	if err != nil {
		return err
	}
	defer t.Close()
	for msg, err := range t.All() {
		if err != nil || len(msg.Data) != messageSize || le.Uint64(msg.Data) != msg.Index {
			return errors.Join(err, fmt.Errorf("output %d is wrong", msg.Index))
		}
	}
	if t.NextIndex() != uint64(*count) {
		return fmt.Errorf("there are %d outputs", t.NextIndex())
	}
	return nil
}

// hopThrough sends one message at a time through a copier, and times each from before its append until its copy has been read.
func hopThrough(run copier) func(dir string) ([]float64, error) {
	return func(dir string) ([]float64, error) {
		in, out := filepath.Join(dir, "in"), filepath.Join(dir, "out")
		a, err := appender.Open(in)
		if err != nil {
			return nil, err
		}
		defer a.Close()
		ctx, stop := context.WithCancelCause(context.Background())
		ended := make(chan struct{})
		defer func() { stop(nil); <-ended }()
		go func() {
			defer close(ended)
			stop(run(ctx, in, out, func(uint64) {}))
		}()
		t, err := tailer.Open(out, tailer.WaitForQueue(ctx), tailer.BusySpin())
		if err != nil {
			return nil, errors.Join(err, context.Cause(ctx))
		}
		defer t.Close()

		msg, latencies := newMessage(), make([]time.Duration, hopCount)
		for i := range latencies {
			le.PutUint64(msg, uint64(i))
			start := time.Now()
			if _, err := a.Append(msg); err != nil {
				return nil, err
			}
			if got, err := t.Next(ctx); err != nil || le.Uint64(got.Data) != uint64(i) {
				return nil, errors.Join(fmt.Errorf("output %d is wrong", i), err, context.Cause(ctx))
			}
			for latencies[i] = time.Since(start); time.Since(start) < hopInterval; {
			}
		}
		slices.Sort(latencies)
		return []float64{float64(latencies[hopCount/2]), float64(latencies[hopCount*99/100])}, nil
	}
}

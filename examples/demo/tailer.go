package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/chronq/chronq/tailer"
)

const commitEvery = 1 << 20

func tail(ctx context.Context, out io.Writer, dir string, p plan) (err error) {
	t, err := tailer.Open(dir, tailer.Named("demo"), tailer.WaitForQueue(ctx))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	if err := showRate(ctx, out, t, p.fast); err != nil {
		return err
	}
	if err := showLatency(ctx, out, t, p.paced); err != nil {
		return err
	}
	return t.Commit()
}

func showRate(ctx context.Context, out io.Writer, t *tailer.Tailer, count int) error {
	start, err := readStart(ctx, t)
	if err != nil {
		return err
	}
	for n := range count {
		if err := readOrder(ctx, t, n); err != nil {
			return err
		}
		if n%commitEvery == 0 {
			if err := t.Commit(); err != nil {
				return err
			}
		}
	}
	elapsed := time.Since(start)
	if err := t.Commit(); err != nil {
		return err
	}
	rate := float64(count) / elapsed.Seconds() / 1e6
	fmt.Fprintf(out, "rate     %d messages at full speed in %v: %.1f million a second, %.0f MB/s\n",
		count, elapsed.Round(time.Millisecond), rate, rate*float64(len(order(0))))
	return nil
}

// showLatency measures from when each message was due, so that a stall counts against all that it delays.
func showLatency(ctx context.Context, out io.Writer, t *tailer.Tailer, count int) error {
	latencies := slices.Repeat([]time.Duration{-1}, count) // touches its pages before the clock starts
	start, err := readStart(ctx, t)
	if err != nil {
		return err
	}
	for n := range latencies {
		if err := readOrder(ctx, t, n); err != nil {
			return err
		}
		latencies[n] = time.Since(start) - time.Duration(n)*interval
	}
	slices.Sort(latencies)
	fmt.Fprintf(out, "latency  %d messages at a million a second: p50 %v, p90 %v, p99 %v, max %v\n",
		count, latencies[count/2], latencies[count*9/10], latencies[count*99/100], latencies[count-1])
	return nil
}

func readStart(ctx context.Context, t *tailer.Tailer) (time.Time, error) {
	msg, err := t.Next(ctx)
	if err != nil {
		return time.Time{}, err
	}
	return time.Parse(startLayout, string(msg.Data))
}

func readOrder(ctx context.Context, t *tailer.Tailer, n int) error {
	msg, err := t.Next(ctx)
	if err == nil && !bytes.Equal(msg.Data, order(n)) {
		return fmt.Errorf("message %d is %q, not %q", msg.Index, msg.Data, order(n))
	}
	return err
}

package main

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/chronq/chronq/bench/internal/sys"
	pages "github.com/chronq/chronq/internal/sys"
)

// memoryState is the state of the machine's memory at the start of a run.
// It matters because a page that was just freed is several times cheaper to get than any other.
type memoryState int

const (
	justFreed memoryState = iota // the run gets pages that were freed just before it, as in a short burst
	coldFree                     // there is free memory, but nothing has touched it lately
	fullCache                    // there is no free memory, so each new page must be reclaimed
)

// coolingPerGiB is how long freed memory stays cheap. Linux hands a sixteenth
// of a virtual machine's free memory back to its host every two seconds.
const coolingPerGiB = 1500 * time.Millisecond

// memory brings the machine into the state that a run needs.
type memory struct {
	config
	coldAt   time.Time // when the memory that earlier runs freed will have gone cold
	ballast  *os.File  // a deleted, sparse file whose pages fill the page cache
	ballastN int64     // the bytes of ballast that have been read
}

// freed records that deleting a run's files has freed that much page cache.
func (m *memory) freed(bytes int64) {
	if now := time.Now(); m.coldAt.Before(now) {
		m.coldAt = now
	}
	m.coldAt = m.coldAt.Add(time.Duration(float64(coolingPerGiB) * float64(bytes) / gib))
}

// prepare returns once memory is in the wanted state and the disk is idle.
func (m *memory) prepare(ctx context.Context, want memoryState) error {
	if want == justFreed {
		// The run before may have freed too little: an appender that met slow pages has lived on a few of its own.
		pages.NewReservoir(int(2 * burstVolume * min(m.scale, 1))).Close()
		return nil
	}
	start := time.Now()
	pause := m.idle
	if want == fullCache {
		if err := m.fill(); err != nil {
			return err
		}
	} else if pause > 0 {
		pause = max(pause, time.Until(m.coldAt))
	}
	if err := sys.SyncFileSystem(m.dir); err != nil {
		return err
	}
	select {
	case <-time.After(time.Until(start.Add(pause))):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// fill reads as much more of the ballast as there is free memory. A hole takes page cache but no disk.
func (m *memory) fill() error {
	free, err := sys.FreeMemory()
	if err != nil {
		return err
	}
	if m.ballast == nil {
		if m.ballast, err = os.CreateTemp(m.dir, "chronq-bench-"); err != nil {
			return err
		}
		if err := os.Remove(m.ballast.Name()); err != nil {
			return err
		}
	}
	const readers = 2
	share := int64(float64(free)*min(m.scale, 1)) / readers
	from := m.ballastN
	m.ballastN += readers * share
	if err := m.ballast.Truncate(m.ballastN); err != nil {
		return err
	}
	var reading sync.WaitGroup
	errs := make([]error, readers)
	for i := range errs {
		reading.Go(func() { errs[i] = touch(m.ballast, from+int64(i)*share, share) })
	}
	reading.Wait()
	return errors.Join(errs...)
}

// touch reads one byte of each page, which brings the page in without copying all of it.
func touch(f io.ReaderAt, from, length int64) (err error) {
	var b [1]byte
	for at := from; at < from+length && err == nil; at += int64(os.Getpagesize()) {
		_, err = f.ReadAt(b[:], at)
	}
	return err
}

// release frees the ballast.
func (m *memory) release() {
	if m.ballast != nil {
		_ = m.ballast.Close() // it holds no data
		m.ballast, m.ballastN = nil, 0
	}
}

// watchCache samples the page cache that the files under dir take, until the returned function is called.
// That function returns the peak, or zero if the kernel cannot tell.
func watchCache(dir string) (stop func() int64) {
	done, result := make(chan struct{}), make(chan int64)
	go func() {
		var peak int64
		for running := true; running; {
			select {
			case <-time.After(500 * time.Millisecond):
			case <-done:
				running = false
			}
			if bytes, err := sys.CacheUse(dir); err == nil {
				peak = max(peak, bytes)
			}
		}
		result <- peak
	}()
	return func() int64 {
		close(done)
		return <-result
	}
}

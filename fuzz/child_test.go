package fuzz

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// This is what the test binary does as a child of the kill tests. Every child ends by SIGKILL, unless a check fails.

const (
	roleVariable = "CHRONQ_TEST_ROLE"
	finished     = "finished" // the last line of a child that had no step left to die at
	childName    = "child"
)

// childJob is what a child process is to do.
type childJob struct {
	Role, Dir string
	Seed      uint64
	DieAt     int    // the step at which it kills itself; each call has one before and one after it
	DieAfter  sys.Op // or the call after which it does

	progress *progress
}

func (p childJob) encode() string {
	b, _ := json.Marshal(p) // it cannot fail
	return string(b)
}

// progress lies in shared memory. Children record in it which calls have begun and returned, so it is exact at a kill.
type progress struct {
	begun, acked       atomic.Uint64 // where the last append will end, and where the last that returned did
	handled, committed atomic.Uint64 // the same for commits
	// Where the last append with a checkpoint will end, and where the one before it did.
	checkpointed, checkpointedBefore atomic.Uint64
}

func openProgress(dir string) (*progress, error) {
	f, err := os.OpenFile(dir+".progress", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := f.Truncate(pageSize); err != nil {
		return nil, err
	}
	p, err := unix.MmapPtr(int(f.Fd()), 0, nil, pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*progress)(p), err
}

func (b *progress) close() { _ = unix.MunmapPtr(unsafe.Pointer(b), pageSize) }

// messageAt builds in buf the message that belongs at a position. Most are short, and a few pass a small segment.
func messageAt(buf []byte, p queue.Position) []byte {
	id := mix(p.Epoch<<20 ^ p.Index)
	size := id >> 32 % 100
	if id%512 == 0 {
		size *= 80
	}
	return fillHalf(padded(buf[:0], int(size)), id)
}

// endCheckpoint is the checkpoint that a child publishes with an append that ends at that index.
func endCheckpoint(end uint64) appender.Checkpoint {
	return appender.Checkpoint{Name: "end", Value: fill(make([]byte, 8+end%300), end)}
}

// wayCheckpoint is one more way for a child to append: with an endCheckpoint.
const wayCheckpoint = ways

// checker checks consecutive messages.
type checker struct {
	next, epoch uint64
	want        []byte
}

func (c *checker) message(msg tailer.Message) error {
	p := msg.Position()
	if c.want = messageAt(c.want, p); p.Index != c.next || p.Epoch < c.epoch || !bytes.Equal(msg.Data, c.want) {
		return fmt.Errorf("wanted index %d of epoch %d or later, and got %v: %.40x", c.next, c.epoch, p, msg.Data)
	}
	c.next, c.epoch = c.next+1, p.Epoch
	return nil
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func die(lastLine string) {
	fmt.Println(lastLine)
	must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

func runChild(encoded string) {
	var p childJob
	err := json.Unmarshal([]byte(encoded), &p)
	must(err)
	p.progress, err = openProgress(p.Dir)
	must(err)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	fmt.Println("ready")
	switch p.Role {
	case "append":
		p.appendAlways()
	case "tail":
		p.tail(true)
	case "trim always":
		for {
			_, err := queue.Trim(p.Dir, consumed)
			must(err)
			time.Sleep(time.Millisecond)
		}
	case "compress always":
		for {
			_, err := queue.Compress(context.Background(), p.Dir, 0, nil)
			must(err)
			time.Sleep(time.Millisecond)
		}
	case "trim":
		p.countSteps()
		_, err := queue.Trim(p.Dir, consumed)
		must(err)
	case "commit":
		p.countSteps()
		p.tail(false)
	case "recover":
		p.countSteps()
		p.open(smallSegments)
	case "continue":
		a := p.open(onRequest)
		p.append(a, wayCheckpoint, make([][]byte, 2))
		must(a.Close())
		p.countSteps()
		p.open(onRequest)
	default:
		p.appendThen(p.Role)
	}
	die(finished)
}

// countSteps starts counting system calls, and kills the child at the step that its job names. The appender prepares
// its spare segment at no fixed moment, so the calls of its own goroutines do not count, nor does removing their files.
func (p *childJob) countSteps() {
	goroutine := func() string {
		b := make([]byte, 32)
		return string(bytes.Fields(b[:runtime.Stack(b, false)])[1])
	}
	caller, step := goroutine(), 0
	sys.Intercept(func(c sys.Call, do func() error) error {
		if !changes(c.Op) || goroutine() != caller || c.Op == sys.OpRemove && !strings.HasSuffix(c.Path, ".cq") {
			return do()
		}
		if step == p.DieAt {
			die("before " + string(c.Op))
		}
		err := do()
		if step+1 == p.DieAt || c.Op == p.DieAfter {
			die("after " + string(c.Op))
		}
		step += 2
		return err
	})
}

// open checks that recovery neither loses nor finds a message.
func (p *childJob) open(opts ...appender.Option) *appender.Appender {
	a, err := appender.Open(p.Dir, opts...)
	must(err)
	if want := p.progress.acked.Load(); a.NextIndex() != want {
		must(fmt.Errorf("recovery ended the queue at %d, and tailers at %d", a.NextIndex(), want))
	}
	return a
}

// append appends the next messages, one for each buffer.
func (p *childJob) append(a *appender.Appender, way int, msgs [][]byte) {
	next := p.progress.acked.Load()
	for i := range msgs {
		msgs[i] = messageAt(msgs[i], queue.Position{Epoch: a.Epoch(), Index: next + uint64(i)})
	}
	end := next + uint64(len(msgs))
	p.progress.begun.Store(end)
	var err error
	if way == wayCheckpoint {
		p.progress.checkpointedBefore.Store(p.progress.checkpointed.Load())
		p.progress.checkpointed.Store(end)
		_, err = appendChanging(a, msgs, []appender.Checkpoint{endCheckpoint(end)})
	} else {
		_, err = appendBy(a, way, msgs)
	}
	must(err)
	p.progress.acked.Store(end)
}

func (p *childJob) appendAlways() {
	rng := rand.New(rand.NewPCG(p.Seed, 0))
	msgs := make([][]byte, 8)
	for {
		clock := testq.NewClock(time.Now()) // it jumps both ways below
		opts := []appender.Option{
			appender.WithSegmentSize(pick[int64](rng, 4<<10, 32<<10, 256<<10, 256<<20)),
			pick(rng, onRequest, onRequest, appender.WithSyncInterval(100*time.Microsecond), appender.WithSyncEveryAppend()),
		}
		if rng.IntN(4) == 0 {
			opts = append(opts, pick(rng, appender.WithClock(clock.Now), appender.WithExactTime()))
		}
		a := p.open(opts...)
		for range rng.IntN(pick(rng, 10, 100, 10_000)) {
			if way := pick(rng, wayAppend, rng.IntN(wayCheckpoint+1)); way < wayAll {
				p.append(a, way, msgs[:1])
			} else {
				p.append(a, way, msgs[:1+rng.IntN(len(msgs))])
			}
			if rng.IntN(500) == 0 {
				must(a.Sync())
				clock.Add(time.Duration(rng.IntN(49)-24) * time.Hour)
			}
		}
		must(a.Close())
		if rng.IntN(2) == 0 { // or a child that is left alone for long would run far ahead
			time.Sleep(time.Millisecond)
		}
	}
}

// appendThen leaves several segments unsynced, and then counts the steps of a roll, a sync or Close.
func (p *childJob) appendThen(action string) {
	clock := testq.NewClock(time.UnixMilli(0))
	a := p.open(appender.WithSegmentSize(64<<10), appender.WithClock(clock.Now), onRequest)
	clock.Add(time.Duration(a.Epoch()) * time.Millisecond)
	for range 2 { // rolls by the clock, so that each run has the same steps
		p.append(a, wayCheckpoint, make([][]byte, 3))
		clock.Add(24 * time.Hour)
		p.append(a, wayAppend, make([][]byte, 1))
	}
	p.countSteps()
	switch action {
	case "roll": // a batch too large for the spare segment, so that the roll has every step
		p.append(a, wayCheckpoint, make([][]byte, 2000))
	case "sync":
		must(a.Sync())
	default:
		must(a.Close())
	}
}

// tail reads under a name, for ever or to the end.
func (p *childJob) tail(follow bool) {
	r, err := tailer.Open(p.Dir, tailer.Named(childName))
	must(err)
	check := checker{next: r.NextIndex()}
	if low, high := p.progress.committed.Load(), p.progress.handled.Load(); low > 0 && (check.next < low || check.next > high) {
		must(fmt.Errorf("the name resumes at %d, with %d committed and %d handled", check.next, low, high))
	}
	commit := func() {
		p.progress.handled.Store(check.next)
		must(r.Commit())
		p.progress.committed.Store(check.next)
	}
	messages := r.All()
	if follow {
		messages = r.Follow(context.Background())
	}
	for msg, err := range messages {
		must(errors.Join(err, check.message(msg)))
		if follow && check.next%7 == 0 {
			commit()
		}
	}
	commit()
}

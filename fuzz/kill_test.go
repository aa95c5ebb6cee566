package fuzz

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// waitLimit is how long a test waits for what should come at once.
const waitLimit = 30 * time.Second

// child is a process that runs a childJob.
type child struct {
	*exec.Cmd
	out    *bufio.Reader
	errors bytes.Buffer
}

// killTest is a queue whose appenders, named tailer and trims run in child processes. This process reads it throughout.
type killTest struct {
	t         *testing.T
	dir       string
	progress  *progress
	followers []*follower
}

// oldCheckpoint is written once, and must outlive every kill and trim.
var oldCheckpoint = appender.Checkpoint{Name: "old", Value: []byte("written before the first message")}

// newKillTest starts two followers. The one that has a name commits after every commitEvery messages.
func newKillTest(t *testing.T, commitEvery uint64) *killTest {
	testq.SkipIfEmulated(t, "it cannot start its own binary")
	k := &killTest{t: t, dir: filepath.Join(testq.Scratch(t), "q")}
	a := testq.Appender(t, k.dir)
	_, _, err := a.AppendPacked(nil, oldCheckpoint, endCheckpoint(0))
	require.NoError(t, errors.Join(err, a.Close()))
	k.progress, err = openProgress(k.dir)
	require.NoError(t, err)
	t.Cleanup(k.progress.close)
	k.follow(commitEvery, tailer.Named("watcher"))
	k.follow(0, tailer.Poll(time.Millisecond))
	return k
}

// start returns once the child is about to touch the queue.
func (k *killTest) start(role string, p childJob) *child {
	p.Role, p.Dir = role, k.dir
	c := &child{Cmd: exec.Command(os.Args[0])}
	c.Env, c.Stderr = append(os.Environ(), roleVariable+"="+p.encode()), &c.errors
	_, err := c.StdinPipe() // the child ends when this closes, should the test die
	require.NoError(k.t, err)
	out, err := c.StdoutPipe()
	require.NoError(k.t, err)
	require.NoError(k.t, c.Start())
	k.t.Cleanup(func() {
		_ = c.Process.Kill()
		_ = c.Wait()
	})
	c.out = bufio.NewReader(out)
	if _, err := c.out.ReadString('\n'); err != nil {
		k.waitKilled(c)
	}
	return c
}

// waitKilled waits for a child to die of SIGKILL, and returns the line that it printed last.
func (k *killTest) waitKilled(c *child) string {
	lastLine, _ := c.out.ReadString('\n')
	_ = c.Wait()
	status := c.ProcessState.Sys().(syscall.WaitStatus)
	require.True(k.t, status.Signaled() && status.Signal() == syscall.SIGKILL && c.errors.Len() == 0, "%v: %s", c.ProcessState, &c.errors)
	return strings.TrimSpace(lastLine)
}

func (k *killTest) kill(c *child) {
	_ = c.Process.Kill() // waitKilled reports if it had died already
	k.waitKilled(c)
}

// follower is a tailer that waits in Next while others die.
type follower struct {
	next atomic.Uint64
	err  atomic.Pointer[error]
}

func (k *killTest) follow(commitEvery uint64, opt tailer.Option) {
	named := commitEvery > 0
	f, r := &follower{}, testq.Tailer(k.t, k.dir, opt)
	k.followers = append(k.followers, f)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	k.t.Cleanup(func() {
		cancel()
		<-done
	})
	go func() {
		defer close(done)
		var check checker
		for msg, err := range r.Follow(ctx) {
			if gap, ok := errors.AsType[*queue.GapError](err); ok && !named && gap.First == check.next {
				check.next, err = gap.Next, nil
			} else if err == nil {
				err = check.message(msg)
			}
			if err == nil && named && check.next%commitEvery == 0 {
				err = r.Commit()
			}
			if err != nil {
				f.err.Store(&err)
				return
			}
			f.next.Store(check.next)
		}
	}()
}

// checkAfterKill checks a queue whose appender is dead, and waits until the followers are at its end.
func (k *killTest) checkAfterKill() {
	t := k.t
	info := testq.Info(t, k.dir)
	require.False(t, info.AppenderAlive)
	require.Contains(t, []uint64{k.progress.acked.Load(), k.progress.begun.Load()}, info.Next, "the queue ends where an append did")
	k.progress.acked.Store(info.Next) // the next appender must start there
	k.progress.begun.Store(info.Next)
	if k.progress.checkpointed.Load() > info.Next { // that append was not published
		k.progress.checkpointed.Store(k.progress.checkpointedBefore.Load())
	}
	want := checkpointValues{}
	want.apply([]appender.Checkpoint{oldCheckpoint, endCheckpoint(k.progress.checkpointed.Load())})
	requireCheckpoints(t, k.dir, want)
	for _, f := range k.followers {
		for start := time.Now(); f.next.Load() != info.Next; time.Sleep(200 * time.Microsecond) {
			if err := f.err.Load(); err != nil {
				require.NoError(t, *err)
			}
			require.Less(t, time.Since(start), waitLimit, "a tailer is stuck at %d of %d", f.next.Load(), info.Next)
		}
	}
}

// finish checks that the queue is sound, that it recovers, and that the named tailer gets the rest.
func (k *killTest) finish() {
	testq.ExpectSound(k.t, k.dir)
	for _, role := range []string{"close", "commit"} {
		require.Equal(k.t, finished, k.waitKilled(k.start(role, childJob{DieAt: -1})))
		k.checkAfterKill()
	}
	require.Equal(k.t, k.progress.acked.Load(), k.progress.committed.Load())
	testq.ExpectSound(k.t, k.dir)
}

func TestKillsAtRandomMoments(t *testing.T) {
	forEachSeed(t, *kills, func(t *testing.T, rng *rand.Rand) (count int) {
		k := newKillTest(t, 64)
		others := map[string]*child{}
		for _, role := range []string{"tail", "trim always", "compress always"} {
			others[role] = k.start(role, childJob{})
		}
		// The pause is a busy wait, since a sleep would take a millisecond or more.
		pause := func() {
			for start, d := time.Now(), time.Duration(rng.IntN(pick(rng, 500, 2000, 5000)))*time.Microsecond; time.Since(start) < d; {
				_ = syscall.Getppid()
			}
		}
		for count < 60 {
			writer := k.start("append", childJob{Seed: rng.Uint64()})
			pause()
			if role := pick(rng, "tail", "tail", "trim always", "compress always", "", ""); role != "" {
				k.kill(others[role])
				others[role] = k.start(role, childJob{})
				count++
			}
			k.kill(writer)
			count++
			k.checkAfterKill()
			if rng.IntN(8) == 0 {
				testq.ExpectSound(t, k.dir)
			}
		}
		for _, c := range others {
			k.kill(c)
		}
		k.finish()
		t.Logf("%d messages", k.progress.acked.Load())
		return count
	})
}

// TestKillAtEachStep kills a process before and after each call that changes something.
func TestKillAtEachStep(t *testing.T) {
	for _, c := range []struct {
		role  string
		calls []sys.Op // the calls that it must reach
	}{
		{"roll", []sys.Op{sys.OpCreate, sys.OpReserve, sys.OpWrite, sys.OpRename}},
		{"sync", []sys.Op{sys.OpTruncate, sys.OpSyncRange, sys.OpSync, sys.OpWrite}},
		{"close", []sys.Op{sys.OpTruncate, sys.OpSyncRange, sys.OpWrite}},
		{"recover", []sys.Op{sys.OpRemove, sys.OpWrite, sys.OpTruncate, sys.OpSyncRange, sys.OpRename}},
		{"continue", []sys.Op{sys.OpCreate, sys.OpSync, sys.OpRename}},
		{"commit", []sys.Op{sys.OpCreate, sys.OpRename, sys.OpSync, sys.OpWrite}},
		{"trim", []sys.Op{sys.OpSync, sys.OpRemove}},
	} {
		t.Run(c.role, func(t *testing.T) {
			t.Parallel()
			k := newKillTest(t, 1)
			dieIn := func(job childJob) (lastLine string) {
				switch c.role {
				case "recover": // an unsynced tail, and a segment that nothing leads to
					require.Equal(t, "after rename", k.waitKilled(k.start("roll", childJob{DieAfter: sys.OpRename, DieAt: -1})))
					k.checkAfterKill()
				case "trim":
					k.finish()
				case "commit":
					if job.DieAt != 0 { // so that each run registers the name
						k.finish()
						require.NoError(t, queue.RemoveTailer(k.dir, childName))
						k.progress.committed.Store(0)
					}
				}
				lastLine = k.waitKilled(k.start(c.role, job))
				k.checkAfterKill()
				testq.ExpectSound(t, k.dir)
				return lastLine
			}
			for step := 0; dieIn(childJob{DieAt: step}) != finished; {
				step++
			}
			// Background work can shift the steps from run to run, so each kind of call is also aimed at by name.
			for _, op := range c.calls {
				require.Equal(t, "after "+string(op), dieIn(childJob{DieAfter: op, DieAt: -1}))
			}
			k.finish()
		})
	}
}

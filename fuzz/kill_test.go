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

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// patience is how long a test waits for what should come at once.
const patience = 30 * time.Second

// child is a process that plays a role.
type child struct {
	*exec.Cmd
	out    *bufio.Reader
	errors bytes.Buffer
}

// arena is a queue whose appenders, named tailer and trims are children, and which this process follows throughout.
type arena struct {
	t         *testing.T
	dir       string
	board     *board
	followers []*follower
}

// newArena's named follower commits after so many messages.
func newArena(t *testing.T, commitEvery uint64) *arena {
	testq.SkipIfEmulated(t, "it cannot start its own binary")
	a := &arena{t: t, dir: filepath.Join(testq.Scratch(t), "q")}
	testq.Write(t, a.dir, 0)
	var err error
	a.board, err = openBoard(a.dir)
	require.NoError(t, err)
	t.Cleanup(a.board.close)
	a.follow(commitEvery, tailer.Named("watcher"))
	a.follow(0, tailer.Poll(time.Millisecond))
	return a
}

// start returns once the child is about to touch the queue.
func (a *arena) start(role string, p part) *child {
	p.Role, p.Dir = role, a.dir
	c := &child{Cmd: exec.Command(os.Args[0])}
	c.Env, c.Stderr = append(os.Environ(), roleVariable+"="+p.encode()), &c.errors
	_, err := c.StdinPipe() // the child ends when this closes, should the test die
	require.NoError(a.t, err)
	out, err := c.StdoutPipe()
	require.NoError(a.t, err)
	require.NoError(a.t, c.Start())
	a.t.Cleanup(func() {
		_ = c.Process.Kill()
		_ = c.Wait()
	})
	c.out = bufio.NewReader(out)
	if _, err := c.out.ReadString('\n'); err != nil {
		a.bury(c)
	}
	return c
}

// bury waits for a child to die of SIGKILL, and returns its last words.
func (a *arena) bury(c *child) string {
	words, _ := c.out.ReadString('\n')
	_ = c.Wait()
	status := c.ProcessState.Sys().(syscall.WaitStatus)
	require.True(a.t, status.Signaled() && status.Signal() == syscall.SIGKILL && c.errors.Len() == 0, "%v: %s", c.ProcessState, &c.errors)
	return strings.TrimSpace(words)
}

func (a *arena) kill(c *child) {
	_ = c.Process.Kill() // bury tells if it had died already
	a.bury(c)
}

// follower is a tailer that waits in Next while others die.
type follower struct {
	next atomic.Uint64
	err  atomic.Pointer[error]
}

func (a *arena) follow(commitEvery uint64, opt tailer.Option) {
	named := commitEvery > 0
	f, r := &follower{}, testq.Tailer(a.t, a.dir, opt)
	a.followers = append(a.followers, f)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	a.t.Cleanup(func() {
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

// settle checks a queue whose appender is dead, and waits until the followers are at its end.
func (a *arena) settle() {
	t := a.t
	info := testq.Info(t, a.dir)
	require.False(t, info.AppenderAlive)
	require.Contains(t, []uint64{a.board.acked.Load(), a.board.begun.Load()}, info.Next, "the queue ends where an append did")
	a.board.acked.Store(info.Next) // the next appender must start there
	a.board.begun.Store(info.Next)
	for _, f := range a.followers {
		for start := time.Now(); f.next.Load() != info.Next; time.Sleep(200 * time.Microsecond) {
			if err := f.err.Load(); err != nil {
				require.NoError(t, *err)
			}
			require.Less(t, time.Since(start), patience, "a tailer is stuck at %d of %d", f.next.Load(), info.Next)
		}
	}
}

// finish checks that the queue is sound, that it recovers, and that the named tailer gets the rest.
func (a *arena) finish() {
	testq.ExpectSound(a.t, a.dir)
	for _, role := range []string{"close", "commit"} {
		require.Equal(a.t, finished, a.bury(a.start(role, part{DieAt: -1})))
		a.settle()
	}
	require.Equal(a.t, a.board.acked.Load(), a.board.committed.Load())
	testq.ExpectSound(a.t, a.dir)
}

func TestKillsAtRandomMoments(t *testing.T) {
	histories(t, *kills, func(t *testing.T, rng *rand.Rand) (count int) {
		a := newArena(t, 64)
		others := map[string]*child{"tail": a.start("tail", part{}), "trim always": a.start("trim always", part{})}
		// The pause is spun, since a sleep would take a millisecond or more.
		pause := func() {
			for start, d := time.Now(), time.Duration(rng.IntN(pick(rng, 500, 2000, 5000)))*time.Microsecond; time.Since(start) < d; {
				_ = syscall.Getppid()
			}
		}
		for count < 60 {
			writer := a.start("append", part{Seed: rng.Uint64()})
			pause()
			if role := pick(rng, "tail", "tail", "trim always", "", ""); role != "" {
				a.kill(others[role])
				others[role] = a.start(role, part{})
				count++
			}
			a.kill(writer)
			count++
			a.settle()
			if rng.IntN(8) == 0 {
				testq.ExpectSound(t, a.dir)
			}
		}
		for _, c := range others {
			a.kill(c)
		}
		a.finish()
		t.Logf("%d messages", a.board.acked.Load())
		return count
	})
}

// TestKillAtEachStep kills a process before and after each call that changes something.
func TestKillAtEachStep(t *testing.T) {
	for _, c := range []struct {
		role  string
		calls []sys.Op // that it must get to
	}{
		{"roll", []sys.Op{sys.OpCreate, sys.OpReserve, sys.OpWrite, sys.OpRename}},
		{"sync", []sys.Op{sys.OpTruncate, sys.OpSyncRange, sys.OpSync, sys.OpWrite}},
		{"close", []sys.Op{sys.OpTruncate, sys.OpSyncRange, sys.OpWrite}},
		{"recover", []sys.Op{sys.OpRemove, sys.OpWrite, sys.OpTruncate, sys.OpSyncRange, sys.OpRename}},
		{"commit", []sys.Op{sys.OpCreate, sys.OpRename, sys.OpSync, sys.OpWrite}},
		{"trim", []sys.Op{sys.OpSync, sys.OpRemove}},
	} {
		t.Run(c.role, func(t *testing.T) {
			t.Parallel()
			a, calls := newArena(t, 1), map[sys.Op]int{}
			for step, words := 0, ""; words != finished; step++ {
				switch c.role {
				case "recover": // an unsynced tail, and a segment that nothing leads to
					require.Equal(t, "after rename", a.bury(a.start("roll", part{DieAfter: sys.OpRename, DieAt: -1})))
					a.settle()
				case "trim":
					a.finish()
				case "commit":
					if step > 0 { // so that each run registers the name
						a.finish()
						require.NoError(t, queue.RemoveTailer(a.dir, childName))
						a.board.committed.Store(0)
					}
				}
				words = a.bury(a.start(c.role, part{DieAt: step}))
				calls[sys.Op(strings.TrimPrefix(words, "after "))]++
				a.settle()
				testq.ExpectSound(t, a.dir)
			}
			a.finish()
			for _, op := range c.calls {
				require.Positive(t, calls[op], op)
			}
			t.Log(calls)
		})
	}
}

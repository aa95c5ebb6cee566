//go:build faults && linux

package fuzz

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

var soakTime = flag.Duration("soak", 30*time.Second, "how long TestSoak runs; it makes at least one round")

const (
	soakDisk = 96 << 20
	// No process may ever hold more than this. Thousands of segments pass through each, so a leak for each one shows.
	mostThreads, mostDescriptors, mostMappings, mostHeap = 40, 100, 400, 32 << 20
)

// TestSoak leaves an appender, tailers of two users and a forwarder running on a small disk. In each round it
// takes them through the three kinds of retention, with bursts, trickles, kills, clock jumps and compression.
func TestSoak(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		s := startSoak(t)
		const roundTime = 25 * time.Second
		rounds := 0
		for start := time.Now(); rounds == 0 || time.Since(start)+roundTime < *soakTime; rounds++ {
			s.mayKill = time.Since(start) <= *soakTime/2 // the second half gives leaks time to grow
			s.limitSize()
			s.limitAge()
			s.deleteConsumed()
		}
		s.catchUp()
		testq.ExpectSound(t, s.disk.dir())
		t.Logf("%d rounds, %d messages, %d MiB, %d kills, %d segments compressed", rounds, s.appended.Load(), s.appendedBytes.Load()>>20, s.kills, s.compressions)
		t.Logf("at most %d threads, %d descriptors, %d mappings and %d KiB of heap", s.threads, s.descriptors, s.mappings, s.heapBytes>>10)
	})
}

type soak struct {
	*board
	t                  *testing.T
	rng                *rand.Rand
	disk               *mount
	program, boardPath string
	children           [soakRoles]*soakChild
	mayKill            bool
	invariant          func() // checked at every step, if set

	kills, compressions                       int
	threads, descriptors, mappings, heapBytes int
}

type soakChild struct {
	*exec.Cmd
	stderr strings.Builder
	exited chan struct{}
}

func startSoak(t *testing.T) *soak {
	s := &soak{t: t, rng: rand.New(rand.NewPCG(*firstSeed, 0)), disk: newExt4(t, soakDisk).openToAll()}
	s.program, s.boardPath = filepath.Join(publicDir(t), "soak"), s.disk.point+".board"
	self, err := os.ReadFile("/proc/self/exe")
	require.NoError(t, errors.Join(err, os.WriteFile(s.program, self, 0o755)))
	require.NoError(t, errors.Join(os.WriteFile(s.boardPath, make([]byte, pageSize), 0o600), os.Chmod(s.boardPath, 0o666)))
	s.board, err = mapBoard(s.boardPath)
	require.NoError(t, err)
	t.Cleanup(func() {
		for role := range s.children {
			s.kill(role)
		}
	})
	s.start(soakAppender)
	s.apply(bySize, false)
	for role := soakOwnTailer; role < soakRoles; role++ {
		s.start(role)
	}
	s.await("the readers have registered", func() bool { return len(s.info().Tailers) == soakRoles-1 })
	return s
}

func (s *soak) start(role int) {
	c := &soakChild{Cmd: exec.Command(s.program), exited: make(chan struct{})}
	user := &syscall.Credential{Uid: 5001, Gid: 5001}
	if role == soakOtherTailer {
		user = &syscall.Credential{Uid: 5002, Gid: 5002, Groups: []uint32{5001}}
	}
	c.Env = []string{fmt.Sprintf("%s=%d %q %q", soakVariable, role, s.disk.dir(), s.boardPath)}
	c.Dir, c.Stderr, c.SysProcAttr = "/", &c.stderr, &syscall.SysProcAttr{Credential: user, Pdeathsig: syscall.SIGKILL}
	require.NoError(s.t, c.Start())
	go func() {
		_ = c.Wait() // none ever exits well
		close(c.exited)
	}()
	s.children[role] = c
}

func (s *soak) kill(role int) {
	if c := s.children[role]; c != nil {
		_ = c.Process.Kill()
		<-c.exited
		s.children[role] = nil
		require.Empty(s.t, c.stderr.String(), soakRoleNames[role])
	}
}

// step lets a moment pass, and checks what must always hold.
func (s *soak) step() {
	time.Sleep(20 * time.Millisecond)
	for role, c := range s.children {
		if c == nil {
			continue
		}
		select {
		case <-c.exited:
			require.Failf(s.t, "a process has ended", "%s: %v: %s", soakRoleNames[role], c.ProcessState, &c.stderr)
		default:
		}
		proc := fmt.Sprint("/proc/", c.Process.Pid)
		threads, _ := os.ReadDir(proc + "/task")
		descriptors, _ := os.ReadDir(proc + "/fd")
		mappings, _ := os.ReadFile(proc + "/maps")
		s.threads, s.descriptors = max(s.threads, len(threads)), max(s.descriptors, len(descriptors))
		s.mappings, s.heapBytes = max(s.mappings, strings.Count(string(mappings), "\n")), max(s.heapBytes, int(s.heap[role].Load()))
		require.True(s.t, s.threads <= mostThreads && s.descriptors <= mostDescriptors && s.mappings <= mostMappings && s.heapBytes <= mostHeap,
			"%s: %d threads, %d descriptors, %d mappings, %d bytes of heap", soakRoleNames[role], s.threads, s.descriptors, s.mappings, s.heapBytes)
	}
	if s.invariant != nil {
		s.invariant()
	}
}

// disturb is step, but now and then it kills a process and starts it again.
func (s *soak) disturb() {
	if s.step(); s.mayKill && s.rng.IntN(8) == 0 {
		role := s.rng.IntN(soakRoles)
		s.kill(role)
		s.start(role)
		s.kills++
	}
}

func (s *soak) repeat(d time.Duration, step func()) {
	for start := time.Now(); time.Since(start) < d; {
		step()
	}
}

func (s *soak) await(what string, done func() bool) {
	for start := time.Now(); !done(); s.step() {
		require.Less(s.t, time.Since(start), waitLimit, "still waiting until %s", what)
	}
}

// info describes the queue, and tells the appender how far the forwarder has committed.
func (s *soak) info() queue.Summary {
	info := testq.Info(s.t, s.disk.dir())
	for _, named := range info.Tailers {
		if require.NoError(s.t, named.Err); named.Name == soakRoleNames[soakForwarder] {
			s.committed[soakForwarder].Store(named.Next)
		}
	}
	return info
}

// apply has the appender open the queue again, with another limit.
func (s *soak) apply(limit int64, jumpy bool) {
	s.invariant = nil
	s.limit.Store(limit)
	s.jumpy.Store(jumpy)
	order := s.order.Add(1)
	s.await("the appender has opened the queue", func() bool { return s.obeyed.Load() == order })
}

// push appends at the given pace, among kills, until the given number of bytes has gone through the queue.
func (s *soak) push(pace int64, bytes uint64) {
	s.pace.Store(pace)
	goal := s.appendedBytes.Load() + bytes
	s.await("the messages have gone through", func() bool {
		s.disturb()
		s.info()
		return s.appendedBytes.Load() >= goal
	})
}

func (s *soak) catchUp() {
	s.pace.Store(quiet)
	s.repeat(150*time.Millisecond, s.step)
	s.await("the readers have caught up", func() bool { return s.info().Next == s.slowest() })
}

func (s *soak) limitSize() {
	limit := soakLimits[bySize].MaxBytes
	s.apply(bySize, false)
	s.invariant = func() { // a count takes time, so one alone may see both an old segment and the one that replaces it
		dir := s.disk.dir()
		require.LessOrEqual(s.t, min(diskUse(dir), diskUse(dir), diskUse(dir)), limit)
	}
	s.push(burst, 2*soakDisk)
	s.pace.Store(trickle)
	s.repeat(5*time.Second, s.step)
	require.Greater(s.t, s.info().Bytes, limit*2/3)

	const seconds, syncs = 3, 4
	written, appended := s.disk.written(), s.appendedBytes.Load()
	s.repeat(seconds*time.Second, s.step)
	written, appended = s.disk.written()-written, s.appendedBytes.Load()-appended
	// The allowance is for a roll, a trim, or the kernel writing the tailers' positions, any of which may fall in these seconds.
	require.LessOrEqual(s.t, written, int64(3*appended+syncs*32<<10+256<<10), "bytes to the device, for %d appended", appended)
	s.t.Logf("a trickle of %d KiB after a burst wrote %d KiB to the device", appended>>10, written>>10)
	s.compress()
}

// compress compresses the finished segments as root, while they are read and deleted.
func (s *soak) compress() {
	done, err := queue.Compress(s.t.Context(), s.disk.dir(), 0, nil)
	if !errors.Is(err, syscall.ENOSPC) {
		require.NoError(s.t, err)
	}
	s.compressions += len(done.Files)
}

func (s *soak) limitAge() {
	keep := soakLimits[byAge]
	deadline := keep.MaxAge + keep.AgeSlack() + 3*time.Second
	s.pace.Store(trickle)
	s.apply(byAge, true)
	for _, offset := range []time.Duration{365 * 24 * time.Hour, 0, -time.Hour, 0} {
		s.clockOffset.Store(int64(offset))
		s.repeat(400*time.Millisecond, s.disturb)
	}
	s.apply(byAge, false)
	s.repeat(time.Second, s.disturb)
	s.catchUp()

	first, start := s.info().Next, time.Now()
	s.pace.Store(trickle)
	s.repeat(time.Second, s.step)
	s.pace.Store(quiet)
	r := testq.Tailer(s.t, s.disk.dir())
	require.NoError(s.t, r.MoveToTime(start))
	require.Equal(s.t, first, r.NextIndex(), "times are right again after the jumps")
	require.NoError(s.t, r.Close())
	s.await("the queue is empty", func() bool {
		info := s.info()
		if time.Since(start) < keep.MaxAge {
			require.LessOrEqual(s.t, info.First, first, "messages were deleted early")
		}
		require.Less(s.t, s.oldestAge(), deadline)
		return info.First == info.Next
	})
}

// oldestAge returns the true age of the oldest message.
func (s *soak) oldestAge() time.Duration {
	now := time.Now()
	r, err := tailer.Open(s.disk.dir())
	require.NoError(s.t, err)
	defer r.Close()
	msg, ok, err := r.TryNext()
	if require.NoError(s.t, err); !ok {
		return 0
	}
	return now.Sub(soakTimeOf(msg.Data))
}

// deleteConsumed fills the disk while a reader is away, and then sends more than the disk holds.
func (s *soak) deleteConsumed() {
	s.apply(byConsumption, false)
	s.kill(soakOtherTailer)
	s.pace.Store(flood)
	s.await("the disk is full", func() bool { return s.info().Bytes > soakDisk*3/4 })
	s.repeat(300*time.Millisecond, s.step)
	s.start(soakOtherTailer)
	s.push(burst, soakDisk/2)
	s.compress()
	s.push(flood, soakDisk)
	s.catchUp()
	s.await("the consumed segments are gone", func() bool { return diskUse(s.disk.dir()) < soakDisk/8 })
}

package fuzz

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink"
)

// groupSize is how many messages a writer emits as one batch, which must stay whole.
const groupSize = 3

// emitGroup emits the writer's batch with that number.
func emitGroup(ctx context.Context, s *sink.Sink, writer, number int) error {
	var msgs [][]byte
	for i := range groupSize {
		msgs = append(msgs, fmt.Appendf(nil, "%d %d %d %s", writer, number, i, strings.Repeat(".", number%7*50)))
	}
	return s.EmitWithCheckpoints(ctx, msgs)
}

// readGroups returns the numbers of each writer's batches. It checks that each batch is whole, and that none is repeated or out of order.
func readGroups(t *testing.T, dir string) map[int][]int {
	groups, all := map[int][]int{}, testq.ReadAll(t, dir)
	require.Zero(t, len(all)%groupSize)
	for group := range slices.Chunk(all, groupSize) {
		fields := strings.Fields(group[0])
		for i, msg := range group {
			require.True(t, strings.HasPrefix(msg, fields[0]+" "+fields[1]+" "+strconv.Itoa(i)+" "), "a batch is not whole: %.20q", group)
		}
		writer, _ := strconv.Atoi(fields[0])
		number, _ := strconv.Atoi(fields[1])
		if before := groups[writer]; len(before) > 0 {
			require.Greater(t, number, before[len(before)-1], "writer %d", writer)
		}
		groups[writer] = append(groups[writer], number)
	}
	return groups
}

func sharedOptions(segmentSize int64) []sink.Option {
	return []sink.Option{
		sink.WithShared(), sink.WithMemoryLimit(20_000), sink.WithRetry(time.Millisecond, time.Millisecond, time.Millisecond),
		sink.WithAppender(appender.WithSegmentSize(segmentSize)),
	}
}

const sharedWriterVariable = "CHRONQ_TEST_SHARED_WRITER"

// writeSharedUntilEOF is a child of the kill test. After each Flush, and after Close, it prints how many batches it has emitted.
func writeSharedUntilEOF(writer int, dir string) {
	s, err := sink.Open(dir, sharedOptions(1<<20)...)
	must(err)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	number := 0
	for ; ctx.Err() == nil; number++ {
		if number%50 == 1 {
			must(s.Flush(context.Background()))
			fmt.Println(number)
			time.Sleep(time.Millisecond) // this keeps the queue small
		}
		must(emitGroup(context.Background(), s, writer, number))
	}
	must(s.Close(context.Background()))
	fmt.Println(number)
	os.Exit(0)
}

func TestKillsAmongSharedWriters(t *testing.T) {
	if writer, dir, ok := strings.Cut(os.Getenv(sharedWriterVariable), " "); ok {
		n, _ := strconv.Atoi(writer)
		writeSharedUntilEOF(n, dir)
	}
	testq.SkipIfEmulated(t, "it cannot start its own binary")
	type process struct {
		*exec.Cmd
		stdin  io.Closer
		stdout testq.Buffer
		stderr bytes.Buffer
	}
	name := t.Name()
	forEachSeed(t, *kills/3, func(t *testing.T, rng *rand.Rand) (count int) {
		dir := filepath.Join(testq.Scratch(t), "q")
		var all, living []*process
		start := func() {
			p := &process{Cmd: exec.Command(os.Args[0], "-test.run=^"+name+"$")}
			p.Env = append(os.Environ(), fmt.Sprint(sharedWriterVariable, "=", len(all), " ", dir), "GORACE=atexit_sleep_ms=0")
			p.Stdout, p.Stderr = &p.stdout, &p.stderr
			var err error
			p.stdin, err = p.StdinPipe()
			require.NoError(t, err)
			require.NoError(t, p.Start())
			t.Cleanup(func() { _ = p.Process.Kill() })
			all, living = append(all, p), append(living, p)
			require.Eventually(t, func() bool { return p.stdout.String() != "" }, waitLimit, time.Millisecond, "a new writer flushes")
		}
		start()
		start()
		for ; count < 20; count++ {
			start()
			time.Sleep(time.Duration(rng.IntN(3000)) * time.Microsecond)
			i := pick(rng, 0, 0, 1, 2) // the oldest is most often the holder
			_ = living[i].Process.Kill()
			require.ErrorContains(t, living[i].Wait(), "killed", &living[i].stderr)
			living = slices.Delete(living, i, i+1)
		}
		for _, p := range living {
			require.NoError(t, p.stdin.Close())
			require.NoError(t, p.Wait(), &p.stderr)
		}

		groups := readGroups(t, dir)
		for writer, p := range all {
			lines, got := strings.Fields(p.stdout.String()), groups[writer]
			promised, _ := strconv.Atoi(lines[len(lines)-1])
			require.GreaterOrEqual(t, len(got), promised, "writer %d", writer)
			require.Equal(t, len(got)-1, got[len(got)-1], "writer %d has a gap", writer)
		}
		checkpoints, err := queue.Checkpoints(dir)
		require.NoError(t, err)
		require.Empty(t, checkpoints)
		testq.ExpectSound(t, dir)
		t.Logf("%d messages, and %d epochs", testq.Info(t, dir).Next, countEpochs(t, dir))
		return count
	})
}

func countEpochs(t *testing.T, dir string) int {
	epochs := map[uint64]bool{}
	for msg, err := range testq.Tailer(t, dir).All() {
		require.NoError(t, err)
		epochs[msg.Epoch] = true
	}
	return len(epochs)
}

// flushedGroups is what one writer was promised.
type flushedGroups struct {
	durable []int
	trouble bool // a Flush said that messages were lost
}

// writeUntilDead emits and flushes until the power fails, or for a while if it does not.
func writeUntilDead(r *rig, s *sink.Sink, writer int, rng *rand.Rand) (promised flushedGroups) {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	var pending []int
	for number := 0; number < 30 && !r.dead.Load() && emitGroup(ctx, s, writer, number) == nil; number++ {
		pending = append(pending, number)
		if rng.IntN(3) > 0 && len(pending) < 8 { // more could fill the memory, and Emit would wait for a disk that is dead
			continue
		}
		switch err := s.Flush(ctx); {
		case r.dead.Load():
		case err == nil:
			promised.durable, pending = append(promised.durable, pending...), nil
		case strings.Contains(err.Error(), "lost after a failed sync"):
			promised.trouble, pending = true, nil
		}
	}
	return promised
}

// cutPowerUnderSharedWriters has three writers share a queue through some power cuts, and through failed calls if failCalls is set.
func cutPowerUnderSharedWriters(t *testing.T, d disk, rng *rand.Rand, rounds int, failCalls bool) {
	r, promises := newRig(t, d), map[int]flushedGroups{}
	expired, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	for range rounds {
		var sinks []*sink.Sink
		for range 3 {
			s, err := sink.Open(r.dir(), sharedOptions(16<<10)...)
			require.NoError(t, err)
			sinks = append(sinks, s)
		}
		f := fault{after: rng.IntN(250), powerCut: true}
		if failCalls && rng.IntN(3) == 0 {
			f = fault{after: rng.IntN(20), only: pick(rng, sys.OpSyncRange, sys.OpWrite), err: pick(rng, syscall.EIO, syscall.ENOSPC)}
		}
		r.arm(f)
		var writers sync.WaitGroup
		results := make([]flushedGroups, len(sinks))
		for i, s := range sinks {
			writer, own := len(promises)+i, rand.New(rand.NewPCG(rng.Uint64(), 0))
			writers.Go(func() {
				results[i] = writeUntilDead(r, s, writer, own)
				if i == 0 && own.IntN(2) == 0 && !r.dead.Load() { // the holder leaves, and another takes over
					ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
					defer cancel()
					_ = s.Close(ctx)
				}
			})
		}
		writers.Wait()
		r.locked(func() { r.writeBack(rng) })
		r.crash(true, closerFunc(func() {
			for _, s := range sinks {
				_ = s.Close(expired)
			}
			require.Eventually(t, func() bool { return !sinksAreRunning() }, waitLimit, time.Millisecond)
		}))
		for _, result := range results {
			promises[len(promises)] = result
		}

		testq.Write(t, r.dir(), 0) // recovery
		groups := readGroups(t, r.dir())
		for writer, promised := range promises {
			got := groups[writer]
			require.Subset(t, got, promised.durable, "writer %d", writer)
			if !failCalls && len(got) > 0 {
				require.Equal(t, len(got)-1, got[len(got)-1], "writer %d has a gap", writer)
			}
			assert.False(t, promised.trouble && !failCalls)
		}
	}
	testq.ExpectSound(t, r.dir())
}

type closerFunc func()

func (f closerFunc) Close() error { f(); return nil }

// sinksAreRunning reports whether a sink is still closing, which it may be after a Close that ran out of time.
func sinksAreRunning() bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return strings.Contains(stacks.String(), "chronq/sink/internal/shared")
}

func TestPowerCutsUnderSharedWriters(t *testing.T) {
	const rounds = 5
	forEachSeed(t, *cuts/10, func(t *testing.T, rng *rand.Rand) int {
		cutPowerUnderSharedWriters(t, newSimDisk(t, randomSurvival(rand.New(rand.NewPCG(rng.Uint64(), 0)))), rng, rounds, rng.IntN(2) == 0)
		return rounds
	})
}

package fuzz

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/stage"
	"github.com/chronq/chronq/tailer"
)

// In these tests each input begins with a unique id, which decides how many outputs it has. An output holds the input's
// index, its own number, and the sum of the last few ids. So a lost, repeated or wrongly replayed input changes the output.

const (
	stageWindow = 3
	undoPart    = 255 // the number of the output that takes back the inputs from its index on
)

type stageOutput struct{ index, part, sum uint64 }

func (o stageOutput) encode() []byte {
	return le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, o.index), o.part), o.sum)
}

// stageState is the ids of the last inputs.
type stageState [stageWindow]uint64

func (s *stageState) answer(index, id uint64) (outputs []stageOutput) {
	*s = stageState{s[1], s[2], id}
	for part := range mix(id) % 4 {
		outputs = append(outputs, stageOutput{index, part, s[0] + s[1] + s[2]})
	}
	return outputs
}

func (s *stageState) handle(in tailer.Message, emit func([]byte)) error {
	for _, o := range s.answer(in.Index, le.Uint64(in.Data)) {
		emit(o.encode())
	}
	return nil
}

var (
	stageOptions = []stage.Option{stage.WithReplayLast(stageWindow), stage.WithAppenderOptions(smallSegments, onRequest, appender.WithoutPretouch())}
	undoRewinds  = stage.OnRewind(func(first, _ uint64, emit func([]byte)) error {
		emit(stageOutput{index: first, part: undoPart}.encode())
		return nil
	})
)

// requireAnswered checks that, apart from what was taken back, the output has exactly the answers to the inputs with these ids.
func requireAnswered(t *testing.T, outDir string, ids []uint64) (undone int) {
	t.Helper()
	var want, got []stageOutput
	var state stageState
	for index, id := range ids {
		want = append(want, state.answer(uint64(index), id)...)
	}
	for _, text := range testq.ReadAll(t, outDir) {
		msg := []byte(text)
		if o := (stageOutput{le.Uint64(msg), le.Uint64(msg[8:]), le.Uint64(msg[16:])}); o.part != undoPart {
			got = append(got, o)
		} else {
			got = slices.DeleteFunc(got, func(earlier stageOutput) bool { return earlier.index >= o.index })
			undone++
		}
	}
	for i := range min(len(want), len(got)) {
		require.Equal(t, want[i], got[i], "output %d", i)
	}
	require.Equal(t, len(want), len(got))
	return undone
}

// stageScenario is a producer, a stage and a trim of its input on one simulated disk.
type stageScenario struct {
	*rig
	t        *testing.T
	rng      *rand.Rand
	outDir   string
	options  []stage.Option
	producer *appender.Appender
	ids      []uint64 // of the inputs, by index
	trimmed  uint64   // the oldest input that is left
}

func newStageScenario(t *testing.T, rng *rand.Rand, survives survival) *stageScenario {
	s := &stageScenario{rig: newRig(t, newSimDisk(t, survives)), t: t, rng: rng, options: slices.Clone(stageOptions)}
	s.outDir = filepath.Join(filepath.Dir(s.dir()), "out")
	// The stage registers its name before anything is trimmed.
	s.openProducer()
	s.runStage(func() {})
	t.Cleanup(func() { s.crash(false) })
	return s
}

// lives reports whether the process is alive. While it is, no call may fail.
func (s *stageScenario) lives(err error) bool {
	if s.dead.Load() {
		return false
	}
	require.NoError(s.t, err)
	return true
}

func (s *stageScenario) openProducer() {
	if s.producer != nil {
		return
	}
	var err error
	if s.producer, err = appender.Open(s.dir(), smallSegments, onRequest, appender.WithoutPretouch()); s.lives(err) {
		s.ids = s.ids[:s.producer.NextIndex()]
	}
}

func (s *stageScenario) produce(count int) {
	for ; count > 0 && !s.dead.Load(); count-- {
		id := s.rng.Uint64()
		s.ids = append(s.ids, id)
		_, err := s.producer.Append(append(le.AppendUint64(nil, id), make([]byte, s.rng.IntN(400))...))
		s.lives(err)
	}
}

func (s *stageScenario) trim() {
	if trimmed, err := queue.Trim(s.dir(), consumed); s.lives(err) {
		s.trimmed = max(s.trimmed, trimmed.Next)
	}
}

// step does one random thing beside the stage.
func (s *stageScenario) step() {
	switch n := s.rng.IntN(10); {
	case s.dead.Load():
	case n < 4:
		s.produce(1 + s.rng.IntN(8))
	case n < 6:
		s.lives(s.producer.Sync())
	case n < 8:
		s.trim()
	default:
		s.locked(func() {
			if !s.dead.Load() {
				s.writeBack(s.rng)
			}
		})
	}
}

// runStage runs the stage to the end of its input, and calls meanwhile for each input.
func (s *stageScenario) runStage(meanwhile func()) {
	var state stageState
	s.lives(stage.Run(context.Background(), s.dir(), s.outDir, "s", func(in tailer.Message, emit func([]byte)) error {
		err := state.handle(in, emit)
		if meanwhile(); s.dead.Load() {
			return errDead
		}
		return err
	}, append(s.options, stage.StopAtEnd())...))
}

func (s *stageScenario) crash(powerCut bool) bool {
	var open []io.Closer
	if s.producer != nil {
		open, s.producer = append(open, s.producer), nil
	}
	return s.rig.crash(powerCut, open...)
}

// finish lets the stage catch up, checks its output, and returns how many rewinds it has handled.
func (s *stageScenario) finish() int {
	s.openProducer()
	s.produce(5)
	s.lives(s.producer.Sync())
	s.runStage(func() {})
	return requireAnswered(s.t, s.outDir, s.ids)
}

func TestAStageAnswersExactlyOnceThroughPowerCuts(t *testing.T) {
	const cutsEach = 6
	rewinds, trims := 0, 0
	forEachSeed(t, *cuts/3, func(t *testing.T, rng *rand.Rand) int {
		s := newStageScenario(t, rng, randomSurvival(rand.New(rand.NewPCG(rng.Uint64(), 0))))
		// A stage that reads only durable input must never meet a rewind, and would stop at one.
		s.options = append(s.options, pick(rng, undoRewinds, undoRewinds, stage.WithTailerOptions(tailer.DurableOnly())))
		for cuts := 0; cuts < cutsEach; {
			f := fault{after: rng.IntN(pick(rng, 30, 100, 300)), powerCut: rng.IntN(4) > 0}
			if rng.IntN(3) == 0 {
				f.only, f.after = sys.OpSyncRange, rng.IntN(12)
			}
			s.arm(f)
			s.openProducer()
			for runs := 1 + rng.IntN(3); runs > 0 && !s.dead.Load(); runs-- {
				for range rng.IntN(10) {
					s.step()
				}
				s.runStage(func() {
					if n := rng.IntN(200); n < 40 {
						s.step()
					} else if n < 43 {
						s.locked(func() { s.die(rng.IntN(4) > 0) })
					}
				})
			}
			if s.crash(rng.IntN(4) > 0) {
				cuts++
			}
		}
		rewinds, trims = rewinds+s.finish(), trims+int(min(s.trimmed, 1))
		return cutsEach
	})
	t.Logf("%d rewinds were handled, and %d inputs were trimmed", rewinds, trims)
	require.True(t, rewinds > 0 && trims > 0, "the test is too tame")
}

// A running stage releases its input in the background. The power is cut as soon as a trim has made use of that.
func TestInputThatARunningStageReleasedIsNotNeededAfterAPowerCut(t *testing.T) {
	s := newStageScenario(t, rand.New(rand.NewPCG(*firstSeed, 0)), func(path string, _ int) bool { return filepath.Ext(path) == ".pos" })
	s.options = append(s.options, stage.WithAppenderOptions(appender.WithSegmentSize(1<<20)))
	s.produce(100)
	deadline := time.Now().Add(waitLimit)
	s.runStage(func() {
		s.produce(1)
		s.lives(s.producer.Sync())
		time.Sleep(5 * time.Millisecond)
		if s.trim(); s.trimmed > 0 || time.Now().After(deadline) {
			s.locked(func() { s.die(true) })
		}
	})
	require.NotZero(t, s.trimmed)
	s.crash(true)
	s.finish()
}

const stageDirVariable = "CHRONQ_TEST_STAGE_DIR"

// TestStageChild is the process that the next test kills.
func TestStageChild(t *testing.T) {
	dir := os.Getenv(stageDirVariable)
	if dir == "" {
		t.Skip("it runs only as a child")
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() { // the test that started it may die
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	fmt.Println("started")
	err := stage.Run(ctx, filepath.Join(dir, "in"), filepath.Join(dir, "out"), "s", new(stageState).handle,
		stage.WithReplayLast(stageWindow), stage.WithAppenderOptions(appender.WithSegmentSize(256<<10)))
	require.ErrorIs(t, err, context.Canceled)
}

func TestAStageAnswersExactlyOnceThroughKills(t *testing.T) {
	testq.SkipIfEmulated(t, "it cannot start its own binary")
	dir, rng := testq.Scratch(t), rand.New(rand.NewPCG(*firstSeed, 0))
	inDir, outDir := filepath.Join(dir, "in"), filepath.Join(dir, "out")
	producer := testq.Appender(t, inDir, appender.WithSegmentSize(256<<10))
	var ids []uint64
	produce := func(count int) {
		for range count {
			ids = append(ids, rng.Uint64())
			_, err := producer.Append(le.AppendUint64(nil, ids[len(ids)-1]))
			require.NoError(t, err)
		}
	}
	outputs := func() uint64 {
		info, err := queue.Info(outDir)
		require.True(t, err == nil || errors.Is(err, queue.ErrNoQueue), "%v", err)
		return info.Next
	}
	for range *kills / 2 {
		produce(pick(rng, 0, 100, 10_000))
		before, child := outputs(), exec.Command(os.Args[0], "-test.run=^TestStageChild$")
		child.Env = append(os.Environ(), stageDirVariable+"="+dir)
		_, err := child.StdinPipe()
		require.NoError(t, err)
		var said testq.Buffer
		child.Stdout, child.Stderr = &said, &said
		require.NoError(t, child.Start())
		// Most kills come while the stage is writing, and the rest while it starts.
		working := rng.IntN(4) > 0
		for deadline := time.Now().Add(waitLimit); time.Now().Before(deadline) && (said.String() == "" || working && outputs() == before); {
			produce(1)
			time.Sleep(100 * time.Microsecond)
		}
		for end := time.Now().Add(time.Duration(rng.IntN(2000)) * time.Microsecond); time.Now().Before(end); {
			produce(1)
			time.Sleep(time.Microsecond)
		}
		_ = child.Process.Kill()
		_ = child.Wait()
		require.Equal(t, syscall.SIGKILL, child.ProcessState.Sys().(syscall.WaitStatus).Signal(), "%s", said.String())
		require.True(t, !working || outputs() > before, "the stage is stuck")
		_, err = queue.Trim(inDir, consumed)
		require.NoError(t, err)
	}
	require.NoError(t, stage.Run(t.Context(), inDir, outDir, "s", new(stageState).handle, stage.WithReplayLast(stageWindow), stage.StopAtEnd()))
	require.Zero(t, requireAnswered(t, outDir, ids))
	testq.ExpectSound(t, outDir)
	require.NotZero(t, testq.Info(t, inDir).First, "no input was released")
}

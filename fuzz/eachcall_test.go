package fuzz

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

var (
	powerCut = fault{powerCut: true}
	kill     = fault{}
	ioError  = fault{err: syscall.EIO}
)

// atEachCall runs a subtest with the fault at its first call, then at its second, until it has no call left.
// run arms the fault on the rig that it returns. The result is the kinds of call that got the fault.
func atEachCall(t *testing.T, f fault, run func(t *testing.T, d *simDisk, f fault) *rig) map[sys.Op]bool {
	kinds, before := map[sys.Op]bool{}, openFiles(t)
	for more := true; more && !t.Failed(); f.after++ {
		more = false
		t.Run("", func(t *testing.T) {
			r := run(t, newSimDisk(t, randomSurvival(rand.New(rand.NewPCG(*firstSeed, uint64(f.after))))), f)
			r.locked(func() {
				if more = len(r.faulted) > 0; more {
					kinds[r.faulted[0].Op] = true
				}
			})
		})
	}
	t.Logf("%d calls", f.after-1)
	require.LessOrEqual(t, openFiles(t), before, "a fault left a file open")
	return kinds
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/dev/fd")
	require.NoError(t, err)
	return len(entries)
}

// runEveryOperation recovers from a kill, rolls, syncs, registers, commits, compresses, trims and closes, all under the fault.
// The next process must then recover from whatever it left, before the power fails.
func runEveryOperation(t *testing.T, d *simDisk, f fault) *rig {
	w := newScenario(t, d, rand.New(rand.NewPCG(1, 0)))
	w.names, w.maxValue = 3, 40
	w.trims, w.segmentSize, w.injected, w.consumers = true, 4<<10, f.err, []*consumer{{name: "a"}, {durableOnly: true}}
	appendSome := func() {
		for i := range 8 {
			w.append(i%ways, 700)
		}
		w.checkpoint()
	}
	w.open()
	appendSome()
	w.crash(false)
	w.arm(f)
	for _, step := range []func(){
		func() { w.open() }, appendSome, w.sync,
		func() { w.consume(w.consumers[0], 1000) },
		func() { w.consume(w.consumers[1], 1000) },
		w.compress,
		func() { w.trim(consumed) },
		appendSome, w.close,
	} {
		if !w.dead.Load() {
			step()
		}
	}
	if f.err == nil {
		w.crash(f.powerCut)
	}
	w.checkRecovery()
	w.trim(roll.Retention{MaxBytes: 1})
	w.crash(true)
	return w.rig
}

// reopenOften makes short epochs under the fault, as a job that runs every minute does. Each Open replaces
// the last segment by a copy that goes on, until the clock is set back. A tailer has that segment open throughout.
func reopenOften(t *testing.T, d *simDisk, f fault) *rig {
	w := newScenario(t, d, rand.New(rand.NewPCG(1, 0)))
	w.trims, w.segmentSize, w.injected, w.consumers = false, 32<<10, f.err, []*consumer{{name: "a"}, {}}
	w.names, w.maxValue = 3, 40
	epoch := func() {
		w.open()
		w.append(wayAll, 100)
		w.checkpoint()
		for _, c := range w.consumers {
			if !w.dead.Load() {
				w.consume(c, 1000)
			}
		}
		w.close()
	}
	epoch()
	epoch()
	require.Len(t, testq.Segments(t, d.dir()), 1)
	w.arm(f)
	for _, step := range []time.Duration{time.Minute, -time.Hour} {
		if w.clock.Add(step); !w.dead.Load() {
			epoch()
		}
	}
	if f.err == nil {
		w.crash(f.powerCut)
	}
	w.checkRecovery()
	w.crash(true)
	return w.rig
}

func TestOpenContinuesASmallSegmentAtEachCall(t *testing.T) {
	for _, f := range []fault{powerCut, kill, ioError} {
		require.True(t, atEachCall(t, f, reopenOften)[sys.OpRename])
	}
}

func TestPowerCutAtEachCall(t *testing.T) {
	require.Len(t, atEachCall(t, powerCut, runEveryOperation), 9, "each kind of call that changes something")
}

func TestKillAtEachCallAndThenAPowerCut(t *testing.T) {
	require.Len(t, atEachCall(t, kill, runEveryOperation), 9, "each kind of call that changes something")
}

func TestFailureOfEachCall(t *testing.T) {
	require.Len(t, atEachCall(t, ioError, runEveryOperation), 15, "each kind of call")
}

// smallQueue returns a rig with a closed queue of 40 messages, of which the name billing has committed 10.
func smallQueue(t *testing.T, d *simDisk) *rig {
	r := newRig(t, d)
	testq.Write(t, d.dir(), 40, smallSegments)
	require.NoError(t, queue.SetTailer(d.dir(), "billing", 10))
	return r
}

// attempt runs a change under the fault, cuts the power, and reports whether the change was acknowledged.
func attempt(t *testing.T, r *rig, f fault, change func() error) (done bool) {
	r.arm(f)
	err := change()
	if done = err == nil && !r.dead.Load(); err != nil && f.err != nil {
		require.ErrorIs(t, err, f.err)
	}
	r.crash(true)
	return done
}

func TestRepairIsWholeOrAbsentAtEachCall(t *testing.T) {
	for _, f := range []fault{powerCut, ioError} {
		atEachCall(t, f, func(t *testing.T, d *simDisk, f fault) *rig {
			r, repaired := smallQueue(t, d), d.dir()+"-repaired"
			done := attempt(t, r, f, func() error {
				_, err := queue.Repair(context.Background(), d.dir(), repaired, nil)
				return err
			})
			if _, err := os.Stat(repaired); done || err == nil {
				requireHolds(t, repaired, 10, 40, tailer.Named("billing"))
				require.EqualValues(t, 40, testq.ExpectSound(t, repaired).Messages)
			} else {
				require.ErrorIs(t, err, fs.ErrNotExist)
			}
			return r
		})
	}
}

func TestChangeToANameIsDurableAtEachCall(t *testing.T) {
	for after, change := range map[uint64]func(dir string) error{
		30: func(dir string) error { return queue.SetTailer(dir, "billing", 30) },
		0:  func(dir string) error { return queue.RemoveTailer(dir, "billing") },
	} {
		for _, f := range []fault{powerCut, ioError} {
			atEachCall(t, f, func(t *testing.T, d *simDisk, f fault) *rig {
				r, allowed := smallQueue(t, d), []uint64{after}
				if !attempt(t, r, f, func() error { return change(d.dir()) }) {
					allowed = append(allowed, 10)
				}
				require.Contains(t, allowed, testq.Tailer(t, d.dir(), tailer.Named("billing")).NextIndex())
				return r
			})
		}
	}
}

// A reader whose call fails must say so, and never give a shorter queue or call it damage.
func TestFailureOfEachCallOfAReader(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 30, smallSegments)
	testq.Write(t, dir, 10, smallSegments)
	withTailer := func(count func(r *tailer.Tailer) (uint64, error)) func() (uint64, error) {
		return func() (uint64, error) {
			r, err := tailer.Open(dir)
			if err != nil {
				return 0, err
			}
			defer r.Close()
			return count(r)
		}
	}
	for name, count := range map[string]func() (uint64, error){
		"Verify": func() (uint64, error) {
			report, err := queue.Verify(context.Background(), dir, nil)
			if len(report.Damage) > 0 {
				return 0, report.Damage[0]
			}
			return report.Messages, err
		},
		"Info": func() (uint64, error) {
			info, err := queue.Info(dir)
			return info.Durable, err
		},
		"Backward": withTailer(func(r *tailer.Tailer) (n uint64, err error) {
			if err = r.MoveToEnd(); err == nil {
				for _, err = range r.Backward() {
					n++
				}
			}
			return n, err
		}),
	} {
		t.Run(name, func(t *testing.T) {
			atEachCall(t, ioError, func(t *testing.T, d *simDisk, f fault) *rig {
				r := newRig(t, d)
				r.arm(f)
				if n, err := count(); err != nil {
					require.ErrorIs(t, err, f.err)
				} else {
					require.EqualValues(t, 40, n)
				}
				return r
			})
		})
	}
}

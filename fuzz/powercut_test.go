package fuzz

import (
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

// errInjected is no errno, so that nothing else can be taken for it.
var errInjected = errors.New("an injected failure")

func simulatedWorld(t *testing.T, rng *rand.Rand) *world {
	return newWorld(t, newSimDisk(t, randomLuck(rand.New(rand.NewPCG(rng.Uint64(), 0)))), rng)
}

// suffer lets the world live through so many power cuts, with kills between them.
func (w *world) suffer(cuts int, maxDelay time.Duration) {
	for cuts > 0 {
		w.arm(w.randomFault(maxDelay))
		w.live(w.rng.IntN(40))
		if w.crash(w.rng.IntN(4) > 0) {
			cuts--
		}
	}
	w.heal()
}

// randomFault favours the first calls, which are recovery's, and syncs. A crash may come up to maxDelay after its call.
func (w *world) randomFault(maxDelay time.Duration) fault {
	rng := w.rng
	f := fault{after: rng.IntN(pick(rng, 25, 80, 200)), powerCut: rng.IntN(4) > 0}
	if rng.IntN(3) == 0 {
		f = pick(rng, fault{only: sys.OpSyncRange}, fault{only: sys.OpSync}, fault{only: sys.OpSync, suffix: "/q"}, fault{only: sys.OpSync, suffix: ".pos"})
		f.after, f.powerCut = rng.IntN(pick(rng, 2, 10)), rng.IntN(2) == 0
	}
	if w.injected != nil && rng.IntN(3) > 0 {
		f.err, f.repeats = w.injected, pick(rng, 0, 0, 0, 3, 40)
	} else if maxDelay > 0 && rng.IntN(2) == 0 {
		f.delay = time.Duration(rng.Int64N(int64(maxDelay)))
	}
	return f
}

// heal checks that, with no more faults, the queue takes messages and every consumer gets to its end.
func (w *world) heal() {
	w.disarm()
	w.close()
	w.injected, w.syncsAll = nil, false
	w.open()
	w.append(0, 64)
	w.sync()
	for _, c := range w.consumers {
		w.consume(c, 1<<30)
		require.Equal(w.t, w.next(), c.next)
	}
}

func TestPowerCutsLoseNothingDurable(t *testing.T) {
	histories(t, *cuts, func(t *testing.T, rng *rand.Rand) int {
		simulatedWorld(t, rng).suffer(5, 0)
		return 5
	})
}

func TestPowerCutsAfterFailedCallsLoseNothingDurable(t *testing.T) {
	histories(t, *cuts/2, func(t *testing.T, rng *rand.Rand) int {
		w := simulatedWorld(t, rng)
		w.injected = errInjected
		w.suffer(4, 0)
		return 4
	})
}

// tour makes every kind of call: it recovers from a kill, rolls, syncs, registers, commits, trims and closes.
func tour(t *testing.T, seed int, f fault) (w *world, struck []sys.Call) {
	w = newWorld(t, newSimDisk(t, randomLuck(rand.New(rand.NewPCG(*firstSeed, uint64(seed))))), rand.New(rand.NewPCG(1, 0)))
	w.trims, w.segmentSize, w.injected, w.consumers = true, 4<<10, f.err, []*consumer{{name: "a"}, {durableOnly: true}}
	appendSome := func() {
		for i := range 8 {
			w.append(i%4, 700)
		}
	}
	w.open()
	appendSome()
	w.crash(false)
	w.arm(f)
	for _, step := range []func(){
		func() { w.open() }, appendSome, w.sync,
		func() { w.consume(w.consumers[0], 1000) },
		func() { w.consume(w.consumers[1], 1000) },
		func() { w.trim(roll.Retention{Consumed: true}) },
		appendSome, w.close,
	} {
		if !w.dead.Load() {
			step()
		}
	}
	w.locked(func() { struck, w.fault = w.struck, nil })
	return w, struck
}

// atEachCall runs the tour once for each of its calls, with the fault at that call, and returns their kinds.
func atEachCall(t *testing.T, f fault, then func(w *world)) map[sys.Op]bool {
	kinds := map[sys.Op]bool{}
	for more := true; more && !t.Failed(); f.after++ {
		more = false
		t.Run("", func(t *testing.T) {
			w, struck := tour(t, f.after, f)
			if more = len(struck) > 0; more {
				kinds[struck[0].Op] = true
			}
			then(w)
		})
	}
	t.Logf("%d calls", f.after-1)
	return kinds
}

func TestPowerCutAtEachCall(t *testing.T) {
	for _, powerCut := range []bool{true, false} {
		kinds := atEachCall(t, fault{powerCut: powerCut}, func(w *world) {
			if w.crash(true); !powerCut { // the power lasts until the next process has synced
				w.heal()
				w.trim(roll.Retention{MaxBytes: 1})
				w.crash(true)
			}
			w.heal()
		})
		require.Len(t, kinds, 9, "each kind of call that changes something")
	}
}

func TestFailureOfEachCall(t *testing.T) {
	before := openFiles(t)
	kinds := atEachCall(t, fault{err: syscall.EIO}, func(w *world) {
		w.heal()
		w.trim(roll.Retention{MaxBytes: 1})
		w.crash(true)
		w.heal()
	})
	require.Len(t, kinds, 15, "each kind of call")
	require.Equal(t, before, openFiles(t), "a failure left a file open")
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/dev/fd")
	require.NoError(t, err)
	return len(entries)
}

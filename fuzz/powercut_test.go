package fuzz

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/sys"
)

// errInjected is no errno, so that nothing else can be taken for it.
var errInjected = errors.New("an injected failure")

func simulatedScenario(t *testing.T, rng *rand.Rand) *scenario {
	return newScenario(t, newSimDisk(t, randomSurvival(rand.New(rand.NewPCG(rng.Uint64(), 0)))), rng)
}

// runWithPowerCuts runs the scenario through that many power cuts, with kills between them.
func (w *scenario) runWithPowerCuts(cuts int, maxDelay time.Duration) {
	for cuts > 0 {
		w.arm(w.randomFault(maxDelay))
		w.runRandomSteps(w.rng.IntN(40))
		if w.crash(w.rng.IntN(4) > 0) {
			cuts--
		}
	}
	w.checkRecovery()
}

// randomFault favours the first calls, which are recovery's, and syncs. A crash may come up to maxDelay after its call.
func (w *scenario) randomFault(maxDelay time.Duration) fault {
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

// checkRecovery checks that, with no more faults, the queue takes messages and every consumer gets to its end.
func (w *scenario) checkRecovery() {
	w.disarm()
	w.close()
	w.injected, w.syncsAll = nil, false
	w.open()
	w.append(wayAppend, 64)
	w.sync()
	for _, c := range w.consumers {
		w.consume(c, 1<<30)
		require.Equal(w.t, w.next(), c.next)
	}
}

func TestPowerCutsLoseNothingDurable(t *testing.T) {
	forEachSeed(t, *cuts, func(t *testing.T, rng *rand.Rand) int {
		simulatedScenario(t, rng).runWithPowerCuts(5, 0)
		return 5
	})
}

func TestPowerCutsAfterFailedCallsLoseNothingDurable(t *testing.T) {
	forEachSeed(t, *cuts/2, func(t *testing.T, rng *rand.Rand) int {
		w := simulatedScenario(t, rng)
		w.injected = errInjected
		w.runWithPowerCuts(4, 0)
		return 4
	})
}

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

package fuzz

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"testing"

	"github.com/stretchr/testify/require"
)

// The defaults keep make test quick. A long run raises the counts.
var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first random subtest; later ones count up from it")
	cuts      = flag.Int("cuts", 600, "how many simulated power cuts to make")
	damages   = flag.Int("damages", 100, "how many random inputs FuzzDamagedQueue starts from")
	kills     = flag.Int("kills", 120, "how many processes to kill at random moments")
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	if role := os.Getenv(roleVariable); role != "" {
		runChild(role)
	}
	debug.SetGCPercent(800) // the heap is tiny, and collecting it would be a sixth of the work
	os.Exit(m.Run())
}

// forEachSeed runs one subtest for each seed, until the counts that they return add up to total or one fails.
func forEachSeed(t *testing.T, total int, run func(t *testing.T, rng *rand.Rand) (count int)) {
	done, seed := 0, *firstSeed
	for ; done < total && !t.Failed(); seed++ {
		count := 1 // for a subtest that is skipped
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { count = run(t, rand.New(rand.NewPCG(seed, 0))) })
		done += count
	}
	t.Logf("%d in all, with seeds %d to %d", done, *firstSeed, seed-1)
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// fill gives b the bytes of the message with that id.
func fill(b []byte, id uint64) []byte {
	rest := b
	for ; len(rest) >= 8; rest = rest[8:] {
		id = mix(id)
		le.PutUint64(rest, id)
	}
	for i := range rest {
		rest[i] = byte(mix(id) >> (8 * i))
	}
	return b
}

// fillHalf is fill for the first half of b. The rest stays as it is, so that a segment of such messages is worth compressing.
func fillHalf(b []byte, id uint64) []byte {
	fill(b[:(len(b)+1)/2], id)
	return b
}

// mix is one step of the SplitMix64 generator.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// requireFewAllocations runs f, and fails if it allocates so much that it must have trusted a damaged length.
func requireFewAllocations(t *testing.T, f func()) {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	f()
	require.Less(t, allocated()-before, uint64(32<<20), "bytes allocated")
}

package fuzz

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

// checkpointValues holds the value of each name.
type checkpointValues map[string]string

func valuesOf(checkpoints []queue.Checkpoint) checkpointValues {
	values := checkpointValues{}
	for _, c := range checkpoints {
		values[c.Name] = string(c.Value)
	}
	return values
}

func (v checkpointValues) apply(changes []appender.Checkpoint) {
	for _, c := range changes {
		if v[c.Name] = string(c.Value); c.Remove {
			delete(v, c.Name)
		}
	}
}

// String shortens the values, which may be large.
func (v checkpointValues) String() string {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(v)) {
		fmt.Fprintf(&b, "%s=%.4x(%d) ", name, v[name], len(v[name]))
	}
	return fmt.Sprintf("%d names: %.600s", len(v), b.String())
}

// checkpointLog is the oracle's record of the appends that changed checkpoints.
type checkpointLog struct {
	appends []checkpointAppend
	visible int // this many of them must survive a kill
	durable int // and this many a power cut
}

// checkpointAppend published the messages from first up to next, which may be none, with its changes.
type checkpointAppend struct {
	first, next uint64
	changes     []appender.Checkpoint
}

// checkpointsAre checks that got is the state after an append at which a queue may end if its messages end at that index.
// It forgets the later appends.
func (l *checkpointLog) checkpointsAre(t *testing.T, got []queue.Checkpoint, end uint64) {
	have, state, match := valuesOf(got), checkpointValues{}, -1
	for n := 0; ; n++ {
		last := n == len(l.appends)
		// The next append cannot be missing if one of its messages, or a later one, is there.
		if n >= l.visible && (last || l.appends[n].first >= end) && maps.Equal(have, state) {
			match = n
		}
		if last || l.appends[n].next > end {
			break
		}
		state.apply(l.appends[n].changes)
	}
	if match < 0 {
		require.Failf(t, "the checkpoints do not belong to the messages", "the queue ends at %d\nit has %v\nthe newest possible are %v", end, have, state)
	}
	l.appends, l.visible = l.appends[:match], match
}

// randomChanges sets or removes a few of the given number of names. A name may come twice.
func randomChanges(rng *rand.Rand, names, maxValue int) (changes []appender.Checkpoint) {
	for range pick(rng, 1, 1, 1, 2, 1+names/2) {
		value := fill(make([]byte, pick(rng, 0, 8, rng.IntN(maxValue+1), maxValue)), rng.Uint64())
		changes = append(changes, appender.Checkpoint{Name: fmt.Sprint("name ", rng.IntN(names)), Value: value, Remove: rng.IntN(6) == 0})
	}
	return changes
}

// appendChanging publishes msgs, which may be empty, with the simplest call that can make the changes.
func appendChanging(a *appender.Appender, msgs [][]byte, changes []appender.Checkpoint) (first uint64, err error) {
	switch c := changes[0]; {
	case len(changes) == 1 && !c.Remove:
		return a.AppendWithCheckpoint(msgs, c.Name, c.Value)
	case len(changes) == 1 && len(msgs) == 0:
		return a.NextIndex(), a.RemoveCheckpoint(c.Name)
	}
	first, _, err = a.AppendPacked(pack(msgs), changes...)
	return first, err
}

func pack(msgs [][]byte) (b []byte) {
	for _, msg := range msgs {
		b = packed.Append(b, msg)
	}
	return b
}

func requireCheckpoints(t *testing.T, dir string, want checkpointValues) {
	t.Helper()
	got, err := queue.Checkpoints(dir)
	require.NoError(t, err)
	require.True(t, maps.Equal(want, valuesOf(got)), "wanted %v\ngot %v", want, valuesOf(got))
}

// largeChanges are more than one frame holds when the appender writes all checkpoints again.
func largeChanges(seed uint64) (changes []appender.Checkpoint) {
	for i := range uint64(5) {
		changes = append(changes, appender.Checkpoint{Name: fmt.Sprint("large ", i), Value: fill(make([]byte, queue.MaxCheckpointValue), seed+i)})
	}
	return changes
}

// A segment starts with a copy of all checkpoints. A crash may leave any part of that copy, and a trim then deletes the originals.
func TestLargeCheckpointsOutliveARollAndATrimAtEachCall(t *testing.T) {
	for _, f := range []fault{powerCut, kill} {
		atEachCall(t, f, func(t *testing.T, d *simDisk, f fault) *rig {
			w := newScenario(t, d, rand.New(rand.NewPCG(1, 0)))
			w.trims, w.segmentSize, w.consumers = true, 4<<10, nil
			w.open()
			w.publish(wayAll, w.randomMessages(2, 100), largeChanges(1))
			w.sync()
			w.arm(f)
			w.roll()
			w.publish(wayAll, w.randomMessages(2, 100), []appender.Checkpoint{{Name: "large 2", Remove: true}})
			w.sync()
			w.trim(roll.Retention{MaxBytes: 1})
			w.crash(f.powerCut)
			w.checkRecovery()
			w.trim(roll.Retention{MaxBytes: 1})
			w.crash(true)
			return w.rig
		})
	}
}

// Recovery must complete a torn copy before it seals the segment, since a second crash may stop Open right after that.
func TestATornCopyOfTheCheckpointsIsCompletedAtEachCall(t *testing.T) {
	want := checkpointValues{}
	want.apply(largeChanges(1))
	atEachCall(t, powerCut, func(t *testing.T, d *simDisk, f fault) *rig {
		r, random := newRig(t, d), d.survives
		a := testq.Appender(t, d.dir(), onRequest, smallSegments)
		_, err := appendChanging(a, [][]byte{[]byte(testq.Message(0))}, largeChanges(1))
		require.NoError(t, err)
		require.NoError(t, a.Sync())
		require.NoError(t, a.Roll())
		paths := testq.Segments(t, d.dir())
		d.survives = func(path string, part int) bool { return path != paths[len(paths)-1] || part < 300<<10 }
		r.crash(true, a)

		d.survives = random
		attempt(t, r, f, func() error {
			a, err := appender.Open(d.dir(), onRequest, smallSegments)
			if err != nil {
				return err
			}
			return a.Close()
		})
		requireCheckpoints(t, d.dir(), want)
		return r
	})
}

// In a long segment the appender writes all checkpoints again now and then, and the mark says where.
func TestCheckpointsInALongSegmentSurvivePowerCuts(t *testing.T) {
	forEachSeed(t, *cuts/100, func(t *testing.T, rng *rand.Rand) int {
		w := simulatedScenario(t, rng)
		w.segmentSize, w.consumers = 3<<20, nil
		w.open()
		w.publish(wayAll, nil, randomChanges(rng, 40, 100))
		for range 20 + rng.IntN(20) {
			w.publish(wayAll, w.randomMessages(1, 128<<10), pick(rng, nil, randomChanges(rng, 4, 100)))
			if rng.IntN(8) == 0 {
				w.sync()
			}
		}
		w.crash(true)
		w.checkRecovery()
		w.crash(true)
		return 1
	})
}

func TestTheMostNamesOutliveAKillATrimAndARepair(t *testing.T) {
	rig, dir := onSimDisk(t, loseAll)
	a, want := testq.Appender(t, dir, onRequest, smallSegments), checkpointValues{}
	var changes []appender.Checkpoint
	for i := range uint64(queue.MaxCheckpoints) {
		changes = append(changes, appender.Checkpoint{Name: fmt.Sprint(i), Value: fill(make([]byte, i%9), i)})
	}
	changes[7].Name = strings.Repeat("\x00\xff", queue.MaxCheckpointName/2)
	_, _, err := a.AppendPacked(nil, changes...)
	require.NoError(t, err)
	want.apply(changes)
	testq.Fill(t, a, 10)
	_, err = a.AppendWithCheckpoint([][]byte{[]byte("refused")}, "one too many", nil)
	require.ErrorIs(t, err, queue.ErrTooLarge)
	require.NoError(t, a.Roll())
	testq.Fill(t, a, 10)
	rig.crash(false, a)
	requireCheckpoints(t, dir, want)

	testq.Write(t, dir, 0, smallSegments)
	_, err = queue.Trim(dir, roll.Retention{MaxBytes: 1})
	require.NoError(t, err)
	rig.crash(true)
	require.GreaterOrEqual(t, testq.Info(t, dir).First, uint64(10))
	requireCheckpoints(t, dir, want)

	_, err = queue.Repair(context.Background(), dir, dir+"-repaired", nil)
	require.NoError(t, err)
	requireCheckpoints(t, dir+"-repaired", want)
}

func TestRepairKeepsCheckpointsAtEachCall(t *testing.T) {
	want := checkpointValues{"kept": "new"}
	atEachCall(t, powerCut, func(t *testing.T, d *simDisk, f fault) *rig {
		r, repaired := newRig(t, d), d.dir()+"-repaired"
		a := testq.Appender(t, d.dir(), onRequest, smallSegments)
		for _, changes := range [][]appender.Checkpoint{
			{{Name: "kept", Value: []byte("old")}, {Name: "removed", Value: bytes.Repeat([]byte("x"), 100)}},
			{{Name: "kept", Value: []byte("new")}},
			{{Name: "removed", Remove: true}},
		} {
			testq.Fill(t, a, 15)
			_, err := appendChanging(a, nil, changes)
			require.NoError(t, err)
		}
		require.NoError(t, a.Close())
		done := attempt(t, r, f, func() error {
			_, err := queue.Repair(context.Background(), d.dir(), repaired, nil)
			return err
		})
		if _, err := os.Stat(repaired); done || err == nil {
			requireCheckpoints(t, repaired, want)
		}
		return r
	})
}

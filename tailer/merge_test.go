package tailer_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

var longAgo = time.Date(2020, 1, 31, 12, 0, 0, 0, time.UTC)

// queueWithTimes returns a closed queue with one message for each time, which is given in milliseconds after longAgo.
func queueWithTimes(t *testing.T, millis ...int) string {
	dir, clock := testq.Dir(t), testq.NewClock(longAgo)
	a := testq.Appender(t, dir, appender.WithClock(clock.Now), appender.WithSegmentSize(4096))
	for _, ms := range millis {
		clock.Add(longAgo.Add(time.Duration(ms) * time.Millisecond).Sub(clock.Now()))
		testq.Fill(t, a, 1)
	}
	require.NoError(t, a.Close())
	return dir
}

func TestAMergeOfFinishedQueuesIsAStableSort(t *testing.T) {
	testq.SkipSyncs(t)
	type entry struct {
		millis, source int
		text           string
	}
	random := rand.New(rand.NewPCG(1, 2))
	var want, got []entry
	var tailers []*tailer.Tailer
	for source, count := range []int{300, 0, 1, 40, 300} {
		var millis []int
		for i, ms := 0, 0; i < count; i++ {
			ms += random.IntN(3)
			millis, want = append(millis, ms), append(want, entry{ms, source, testq.Message(uint64(i))})
		}
		tailers = append(tailers, testq.Tailer(t, queueWithTimes(t, millis...)))
	}
	slices.SortStableFunc(want, func(a, b entry) int { return cmp.Compare(a.millis, b.millis) })

	var kept []tailer.Merged
	for msg, err := range tailer.Merge(tailers...).All() {
		require.NoError(t, err)
		kept = append(kept, msg)
	}
	for _, r := range tailers {
		require.NoError(t, r.Close()) // the messages are copies
	}
	for _, msg := range kept {
		got = append(got, entry{int(msg.Time().Sub(longAgo).Milliseconds()), msg.Source, string(msg.Data)})
	}
	require.Equal(t, want, got)
}

func TestAMergeReportsAGapAndKeepsTheOrder(t *testing.T) {
	testq.SkipSyncs(t)
	cut := queueWithTimes(t, make([]int, 400)...)
	require.NoError(t, os.Remove(testq.Segments(t, cut)[0]))
	gapped := testq.Tailer(t, cut)
	oldest := gapped.NextIndex()
	require.NoError(t, gapped.MoveTo(0))

	var sources []int
	for msg, err := range tailer.Merge(testq.Tailer(t, queueWithTimes(t, 5)), gapped).All() {
		if len(sources) == 0 {
			require.Equal(t, &queue.GapError{First: 0, Next: oldest}, err)
		} else {
			require.NoError(t, err)
		}
		sources = append(sources, msg.Source)
	}
	require.Equal(t, append(slices.Repeat([]int{1}, 1+400-int(oldest)), 0), sources)
}

func TestAQuietQueueHoldsAMessageBackForTheDelay(t *testing.T) {
	clock := testq.NewClock(time.Now().Add(-time.Minute))
	busyDir, slowDir := testq.Dir(t), testq.Dir(t)
	busy, slow := testq.Appender(t, busyDir), testq.Appender(t, slowDir, appender.WithClock(clock.Now))
	m := tailer.Merge(testq.Tailer(t, busyDir), testq.Tailer(t, slowDir))
	m.Delay = time.Hour
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	testq.Fill(t, busy, 2)
	_, err := m.Next(ended)
	require.ErrorIs(t, err, context.Canceled, "the message is younger than the delay")
	testq.Fill(t, slow, 1)
	msg, err := m.Next(ended)
	require.NoError(t, err)
	require.Equal(t, 1, msg.Source, "the late message is older, and no queue is quiet")

	m.Delay = 50 * time.Millisecond
	msg, err = m.Next(t.Context())
	require.NoError(t, err)
	require.Equal(t, 0, msg.Source)
	require.GreaterOrEqual(t, time.Since(msg.Time()), m.Delay)

	m.Delay = time.Hour
	m.Drop(1)
	msg, err = m.Next(ended)
	require.NoError(t, err, "a queue that was dropped is not waited for")
	require.EqualValues(t, 1, msg.Index)
}

func TestAMergeDoesNotWaitForATimeInTheFuture(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 1, appender.WithClock(testq.NewClock(time.Now().Add(time.Hour)).Now))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := tailer.Merge(testq.Tailer(t, dir), testq.Tailer(t, queueWithTimes(t))).Next(ended)
	require.NoError(t, err)
}

func TestAWaitingMergeSaysWhichTailerWasClosed(t *testing.T) {
	closed := testq.Tailer(t, queueWithTimes(t))
	m := tailer.Merge(testq.Tailer(t, queueWithTimes(t)), closed)
	time.AfterFunc(20*time.Millisecond, func() { _ = closed.Close() })
	msg, err := m.Next(t.Context())
	require.ErrorIs(t, err, queue.ErrClosed)
	require.Equal(t, 1, msg.Source)
}

// Three queues form a chain: each message of one causes a message in the next. The Merger gets them last queue first.
func TestAnEffectNeverComesBeforeItsCause(t *testing.T) {
	const count, hops = 20_000, 3
	for _, delay := range []time.Duration{0, 2 * time.Millisecond} {
		t.Run(fmt.Sprint("delay ", delay), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			var writers sync.WaitGroup
			defer writers.Wait()
			defer cancel()
			tailers := make([]*tailer.Tailer, hops)
			var causes *tailer.Tailer
			for hop := range hops {
				dir := testq.Dir(t)
				a, from := testq.Appender(t, dir, appender.WithExactTime()), causes
				tailers[hops-1-hop], causes = testq.Tailer(t, dir), testq.Tailer(t, dir)
				writers.Go(func() {
					for i := range count {
						if from == nil && i%50 == 0 {
							time.Sleep(100 * time.Microsecond) // so that the Merger often finds queues quiet
						} else if from != nil {
							if _, err := from.Next(ctx); err != nil {
								return
							}
						}
						_, err := a.Append([]byte(strconv.Itoa(i)))
						assert.NoError(t, err)
					}
				})
			}
			m := tailer.Merge(tailers...)
			m.Delay = delay
			var seen [hops]int
			for msg, err := range m.Follow(ctx) {
				require.NoError(t, err)
				require.Equal(t, strconv.Itoa(seen[msg.Source]), string(msg.Data))
				seen[msg.Source]++
				require.True(t, slices.IsSorted(seen[:]), "messages seen of each queue: %v", seen)
				if seen[0] == count {
					break
				}
			}
		})
	}
}

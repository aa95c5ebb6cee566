package fuzz

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

// model is a queue and the slice that it should equal. rapid calls its exported methods in a random order.
type model struct {
	dir      string
	clock    *testq.Clock
	appender *appender.Appender

	messages       []modelMessage
	first, durable uint64
	latest         time.Time // the time of the last frame, or of the segment's start
	setbacks       int       // how often the times have gone back
	checkpoints    checkpointValues
	readers        []*modelReader
	commits        map[string]uint64
}

type modelMessage struct {
	data     string
	position queue.Position
	time     time.Time
	setbacks int
}

type modelReader struct {
	*tailer.Tailer
	name string
	next uint64
}

func TestQueueBehavesLikeASlice(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", fmt.Sprint(*firstSeed)))
	}
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	dir := filepath.Join(testq.Scratch(t), "q")
	rapid.Check(t, func(t *rapid.T) {
		m := &model{dir: dir, clock: testq.NewClock(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)), commits: map[string]uint64{}, checkpoints: checkpointValues{}}
		m.readers = []*modelReader{{name: "a"}, {name: "b"}, {}}
		defer m.close(t)
		m.Reopen(t)
		actions := rapid.StateMachineActions(m)
		actions["AppendMore"], actions["ReadMore"] = m.Append, m.Read
		t.Repeat(actions)
		t.Repeat(actions)
		report, err := queue.Verify(t.Context(), dir, nil)
		require.NoError(t, err)
		require.Empty(t, report.Damage)
		require.Equal(t, m.next()-m.first, report.Messages)
	})
}

func (m *model) close(t *rapid.T) {
	for _, r := range m.readers {
		r.close(t)
	}
	if m.appender != nil {
		_ = m.appender.Close() // Reopen checks it
	}
	require.NoError(t, os.RemoveAll(m.dir))
}

func (r *modelReader) close(t *rapid.T) {
	if r.Tailer != nil {
		require.NoError(t, r.Close())
		r.Tailer = nil
	}
}

func (m *model) next() uint64 { return uint64(len(m.messages)) }

// stamp returns the time of a frame that is written now. Times stand still while the clock is at most a second behind them.
func (m *model) stamp() time.Time {
	now := m.clock.Now()
	if m.latest.Sub(now) > time.Second {
		m.latest = now
		m.setbacks++
	} else if now.After(m.latest) {
		m.latest = now
	}
	return m.latest
}

// record adds a frame of messages with the given sizes to the model, and returns them.
func (m *model) record(sizes []int, at time.Time) (msgs [][]byte) {
	for i, size := range sizes {
		msgs = append(msgs, fillHalf(make([]byte, size), m.next()))
		m.messages = append(m.messages, modelMessage{string(msgs[i]), queue.Position{Epoch: m.appender.Epoch(), Index: m.next()}, at, m.setbacks})
	}
	return msgs
}

// reader draws a reader, and opens it if need be.
func (m *model) reader(t *rapid.T) *modelReader {
	r := m.readers[rapid.IntRange(0, len(m.readers)-1).Draw(t, "reader")]
	if r.Tailer != nil {
		return r
	}
	var opts []tailer.Option
	if r.next = m.first; r.name != "" {
		if _, known := m.commits[r.name]; !known {
			m.commits[r.name] = m.first
		}
		opts, r.next = append(opts, tailer.Named(r.name)), m.commits[r.name]
	}
	var err error
	r.Tailer, err = tailer.Open(m.dir, opts...)
	require.NoError(t, err)
	return r
}

func (m *model) same(t *rapid.T, index uint64, msg tailer.Message) {
	require.Less(t, index, m.next())
	if want := m.messages[index]; want != (modelMessage{string(msg.Data), msg.Position(), msg.Time(), want.setbacks}) {
		t.Fatalf("got %v of %v, wanted %v of %v: %.20x, %.20x", msg.Position(), msg.Time(), want.position, want.time, msg.Data, want.data)
	}
}

func (m *model) Check(t *rapid.T) {
	require.Equal(t, m.next(), m.appender.NextIndex())
	require.Equal(t, m.checkpoints, valuesOf(m.appender.Checkpoints()))
	for _, r := range m.readers {
		if r.Tailer != nil {
			require.Equal(t, r.next, r.NextIndex())
		}
	}
}

func (m *model) Reopen(t *rapid.T) {
	if m.appender != nil {
		require.NoError(t, m.appender.Close())
	}
	size := rapid.SampledFrom([]int64{4 << 10, 5001, 20 << 10, 300 << 10}).Draw(t, "segment size")
	a, err := appender.Open(m.dir, appender.WithSegmentSize(size), appender.WithClock(m.clock.Now), appender.WithCycle(roll.Hourly), onRequest)
	require.NoError(t, err)
	require.False(t, a.Recovered().Unclean)
	m.appender, m.durable = a, m.next()
	m.stamp()
}

func (m *model) Append(t *rapid.T) {
	way, maxSize := rapid.IntRange(0, ways-1).Draw(t, "way"), rapid.SampledFrom([]int{10, 700, 30_000}).Draw(t, "largest")
	for range rapid.IntRange(1, 6).Draw(t, "frames") {
		sizes := rapid.SliceOfN(rapid.IntRange(0, maxSize), 1, 1+min(way/wayAll, 1)*6).Draw(t, "sizes")
		for i := range sizes {
			sizes[i] = maxSize - sizes[i] // rapid favours small numbers
		}
		first := m.next()
		index, err := appendBy(m.appender, way, m.record(sizes, m.stamp()))
		require.NoError(t, err)
		require.Equal(t, first, index)
	}
}

func (m *model) Checkpoint(t *rapid.T) {
	rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	changes, first := randomChanges(rng, 6, pick(rng, 10, 10, 3000)), m.next()
	msgs := m.record(rapid.SliceOfN(rapid.IntRange(0, 700), 0, 3).Draw(t, "sizes"), m.stamp())
	index, err := appendChanging(m.appender, msgs, changes)
	require.NoError(t, err)
	require.Equal(t, first, index)
	m.checkpoints.apply(changes)
}

// AppendAt appends with a time of its own, which is kept exactly even if it is a nanosecond earlier than the last.
func (m *model) AppendAt(t *rapid.T) {
	step := rapid.SampledFrom([]time.Duration{0, 1, -1, time.Hour, -100 * 365 * 24 * time.Hour}).Draw(t, "step")
	at := m.clock.Now().Add(step)
	if at.Before(m.latest) {
		m.setbacks++
	}
	m.latest = at
	_, _, err := m.appender.AppendPackedAt(at, pack(m.record([]int{5, 50}, at)))
	require.NoError(t, err)
}

func (m *model) Tick(t *rapid.T) {
	m.clock.Add(rapid.SampledFrom([]time.Duration{time.Nanosecond, time.Millisecond, time.Minute, time.Hour, 1000 * time.Hour, -time.Second / 2, -2 * time.Hour, -1000 * time.Hour}).Draw(t, "step"))
}

func (m *model) Sync(t *rapid.T) {
	require.NoError(t, m.appender.Sync())
	m.durable = m.next()
}

func (m *model) Read(t *rapid.T) {
	r := m.reader(t)
	for range rapid.IntRange(1, 40).Draw(t, "reads") {
		msg, ok, err := r.TryNext()
		if gap, gapped := errors.AsType[*queue.GapError](err); gapped {
			// A tailer may read on in a deleted segment that it has open, so the gap starts wherever that ends.
			require.Equal(t, &queue.GapError{First: r.next, Next: gap.Next}, gap)
			require.True(t, r.next < gap.Next && gap.Next <= m.first, gap)
			r.next = gap.Next
			continue
		}
		require.NoError(t, err)
		require.Equal(t, r.next < m.next(), ok)
		if !ok {
			return
		}
		m.same(t, r.next, msg)
		r.next++
	}
}

func (m *model) Move(t *rapid.T) {
	r, index := m.reader(t), rapid.Uint64Range(0, m.next()+1).Draw(t, "index")
	switch way := rapid.SampledFrom([]string{"index", "after", "time", "start", "end"}).Draw(t, "way"); {
	case way == "start":
		require.NoError(t, r.MoveToStart())
		r.next = m.first
	case way == "end":
		require.NoError(t, r.MoveToEnd())
		r.next = m.next()
	case index > m.next():
		require.ErrorIs(t, r.MoveTo(index), queue.ErrOutOfRange)
	case way == "index" || index == m.next():
		require.NoError(t, r.MoveTo(index))
		r.next = index
	case way == "after":
		require.NoError(t, r.MoveAfter(m.messages[index].position))
		r.next = index + 1
	default:
		m.moveToTime(t, r, m.messages[index].time.Add(time.Duration(rapid.IntRange(-1, 1).Draw(t, "off"))))
	}
}

// moveToTime checks a move exactly if the times have never gone back, or no message is earlier. Otherwise
// several places may be right, but if a message has that very time, the move must find such a one.
func (m *model) moveToTime(t *rapid.T, r *modelReader, at time.Time) {
	require.NoError(t, r.MoveToTime(at))
	kept := m.messages[m.first:]
	if m.setbacks == 0 || !slices.ContainsFunc(kept, func(msg modelMessage) bool { return msg.time.Before(at) }) {
		r.next = m.first + uint64(sort.Search(len(kept), func(i int) bool { return !kept[i].time.Before(at) }))
		return
	}
	r.next = r.NextIndex()
	require.True(t, m.first <= r.next && r.next <= m.next(), r.next)
	if !slices.ContainsFunc(kept, func(msg modelMessage) bool { return msg.time.Equal(at) }) {
		return
	}
	require.Less(t, r.next, m.next())
	found := m.messages[r.next]
	require.True(t, found.time.Equal(at), "a move to %v found %v", at, found.time)
	if r.next > m.first {
		before := m.messages[r.next-1]
		require.True(t, before.time.Before(at) || before.setbacks != found.setbacks, "an earlier message has that time too")
	}
}

func (m *model) ReadBackward(t *rapid.T) {
	r := m.reader(t)
	next := r.next
	for msg, err := range r.Backward() {
		require.NoError(t, err)
		next--
		m.same(t, next, msg)
	}
	require.Equal(t, min(m.first, r.next), next)
}

func (m *model) Commit(t *rapid.T) {
	r := m.reader(t)
	switch {
	case r.name == "":
		require.Error(t, r.Commit())
	case r.next > 0 && rapid.Bool().Draw(t, "through"):
		index := r.next - 1 - rapid.Uint64Range(0, r.next-1).Draw(t, "back")
		require.NoError(t, r.CommitThrough(m.messages[index].position))
		m.commits[r.name] = index + 1
	default:
		require.NoError(t, r.Commit())
		m.commits[r.name] = r.next
	}
}

// Administer closes a reader, and may set, rewind or remove its name.
func (m *model) Administer(t *rapid.T) {
	r := m.reader(t)
	r.close(t)
	switch way := rapid.SampledFrom([]string{"leave", "set", "rewind", "remove"}).Draw(t, "way"); {
	case r.name == "":
	case way == "set":
		m.commits[r.name] = m.next() - rapid.Uint64Range(0, m.next()-m.first).Draw(t, "back")
		require.NoError(t, queue.SetTailer(m.dir, r.name, m.commits[r.name]))
	case way == "rewind":
		m.commits[r.name] = m.first
		require.NoError(t, queue.RewindTailer(m.dir, r.name))
	case way == "remove":
		delete(m.commits, r.name)
		require.NoError(t, queue.RemoveTailer(m.dir, r.name))
	}
}

func (m *model) Trim(t *rapid.T) {
	m.Sync(t) // or a sync in the background could come between the plan and the trim
	keep := rapid.SampledFrom([]roll.Retention{{}, consumed, {MaxBytes: 1}, {MaxBytes: 30_000}, {MaxBytes: 1, Force: true}}).Draw(t, "retention")
	plan, err := queue.PlanTrim(m.dir, keep)
	require.NoError(t, err)
	trimmed, err := queue.Trim(m.dir, keep)
	require.NoError(t, err)
	if keep.MaxBytes <= 1 { // the appender reserves ahead whenever it likes
		require.Equal(t, plan, trimmed)
	}
	if len(trimmed.Files) > 0 {
		require.True(t, keep.Enabled())
		require.Equal(t, m.first, trimmed.First)
		m.first = trimmed.Next
		for name, next := range m.commits {
			require.True(t, next >= m.first || keep.Force && slices.Contains(trimmed.HeldBy, name), "trim passed %q", name)
		}
	}
	if keep.MaxBytes == 1 && (keep.Force || len(trimmed.HeldBy) == 0) {
		left, err := filepath.Glob(filepath.Join(m.dir, "*.cq"))
		require.NoError(t, err)
		require.Len(t, left, 1)
	}
}

func (m *model) Compress(t *rapid.T) {
	_, err := queue.Compress(t.Context(), m.dir, 0, nil)
	require.NoError(t, err)
}

func (m *model) Info(t *rapid.T) {
	info, err := queue.Info(m.dir)
	require.NoError(t, err)
	require.Equal(t, [3]uint64{m.first, m.next(), m.appender.Epoch()}, [3]uint64{info.First, info.Next, info.Epoch})
	require.True(t, info.AppenderAlive && m.durable <= info.Durable && info.Durable <= info.Next, "%+v", info)
	if m.first < m.next() {
		require.Equal(t, [2]time.Time{m.messages[m.first].time, m.messages[m.next()-1].time}, [2]time.Time{info.FirstTime, info.LastTime})
	}
	checkpoints, err := queue.Checkpoints(m.dir)
	require.NoError(t, err)
	require.Equal(t, m.checkpoints, valuesOf(checkpoints))
	commits := map[string]uint64{}
	for _, named := range info.Tailers {
		require.NoError(t, named.Err)
		require.Equal(t, m.next()-max(named.Next, m.first), named.Lag)
		commits[named.Name] = named.Next
	}
	require.Equal(t, m.commits, commits)
}

package dump

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/match"
	"github.com/chronq/chronq/internal/testq"
)

func TestMergedSelectionsAgreeWithASortedSlice(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var dirs []string
	var all []stored
	for _, count := range []int{60, 0, 9, 60} {
		dir, clock := testq.Dir(t), testq.NewClock(noon)
		a := testq.Appender(t, dir, appender.WithClock(clock.Now))
		for i := range count {
			clock.Add(time.Duration(random.IntN(2)) * time.Second)
			_, err := a.Append(fmt.Append(nil, i))
			require.NoError(t, err)
			all = append(all, stored{text: fmt.Sprint(dir, "\t", i), time: clock.Now()})
		}
		require.NoError(t, a.Close())
		dirs = append(dirs, dir)
	}
	slices.SortStableFunc(all, func(a, b stored) int { return a.time.Compare(b.time) })
	file := filepath.Join(t.TempDir(), "out")
	moment := rapid.Map(rapid.IntRange(-1, 40), func(n int) *time.Time { return new(noon.Add(time.Duration(n) * time.Second)) })
	odd, err := match.New([]string{"[13579]$"}, nil, match.Options{})
	require.NoError(t, err)

	rapid.Check(t, func(t *rapid.T) {
		j := &Job{Path: dirs[0], Others: dirs[1:], Workers: maybe(t, "workers", rapid.IntRange(1, 3), 0), Selection: Selection{
			Next: Unbounded, Since: maybe(t, "since", moment, nil), Until: maybe(t, "until", moment, nil),
			Last: maybe(t, "last", rapid.Uint64Max(140), Unbounded), Limit: maybe(t, "limit", rapid.Uint64Max(140), Unbounded),
			Reverse: rapid.Bool().Draw(t, "reverse"), Filter: maybe(t, "filter", rapid.Just(odd), nil),
		}}
		j.Follow = j.Until != nil && !j.Reverse && rapid.Bool().Draw(t, "follow")
		want := []string{}
		for _, m := range all {
			if (j.Since == nil || !m.time.Before(*j.Since)) && (j.Until == nil || !m.time.After(*j.Until)) && (j.Filter == nil || m.text[len(m.text)-1]%2 == 1) {
				want = append(want, m.text)
			}
		}
		want = want[len(want)-int(min(j.Last, uint64(len(want)))):]
		if j.Reverse {
			slices.Reverse(want)
		}
		require.Equal(t, want[:min(j.Limit, uint64(len(want)))], printed(t, j, file))
	})
}

func TestAMergeFollowsPastAQuietQueue(t *testing.T) {
	dirs := []string{testq.Dir(t), testq.Dir(t), testq.Dir(t)}
	writers := []*appender.Appender{testq.Appender(t, dirs[0]), testq.Appender(t, dirs[1]), testq.Appender(t, dirs[2])}
	var want []string
	for i := range 6 {
		want = append(want, fmt.Sprint(dirs[i%2], "\t", i))
	}
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for i := range want {
			time.Sleep(30 * time.Millisecond)
			_, err := writers[i%2].Append(fmt.Append(nil, i))
			assert.NoError(t, err)
		}
	}()
	j := &Job{Path: dirs[0], Others: dirs[1:], Selection: Selection{Follow: true, Next: Unbounded, Last: Unbounded, Limit: 6}}
	require.Equal(t, want, printed(t, j, filepath.Join(t.TempDir(), "out")))
}

func TestAReplayPausesOnlyBetweenTheMessagesThatItPrints(t *testing.T) {
	dir, clock := testq.Dir(t), testq.NewClock(noon)
	a := testq.Appender(t, dir, appender.WithClock(clock.Now))
	for i, pause := range []time.Duration{0, 1000 * time.Hour, 10 * time.Second, 1000 * time.Hour} {
		clock.Add(pause)
		_, err := a.AppendAll([][]byte{[]byte("no"), []byte([]string{"no", "yes", "yes", "no"}[i])})
		require.NoError(t, err)
	}
	filter, err := match.New([]string{"yes"}, nil, match.Options{})
	require.NoError(t, err)
	start := time.Now()
	j := &Job{Path: dir, Pace: 50, Selection: Selection{Filter: filter, Next: Unbounded, Last: Unbounded, Limit: Unbounded}}
	require.Equal(t, []string{"yes", "yes"}, printed(t, j, filepath.Join(t.TempDir(), "out")))
	require.GreaterOrEqual(t, time.Since(start), 200*time.Millisecond)
}

package dump

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/match"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

// A fixed seed makes a failure repeat. -rapid.seed=0 picks a new one.
func init() { _ = flag.Set("rapid.seed", "1") }

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

type stored struct {
	text, json string
	time       time.Time
	matches    []string // of patterns
}

// mixedQueue has runs of single messages, small batches, and a batch and messages larger than a chunk, in several segments.
func mixedQueue(t *testing.T) (dir string, all []stored) {
	dir = testq.Dir(t)
	clock := testq.NewClock(noon)
	a := testq.Appender(t, dir, appender.WithClock(clock.Now), appender.WithSegmentSize(128<<10))
	for round, size := range []int{1, 1, 30, 1, 700, 2, 5000, 1, 500, 300, 1} {
		var msgs [][]byte
		for range size {
			i, padding := len(all), len(all)*7%90
			switch i {
			case 40, 5900:
				padding = chunkBytes
			case 5800:
				padding = gatherBytes
			}
			all = append(all, stored{text: fmt.Sprintf("%d%s%c", i, strings.Repeat(".", padding), 'a'+i%26), time: clock.Now()})
			msgs = append(msgs, []byte(all[i].text))
		}
		if size > 1 && round != 8 {
			_, err := a.AppendAll(msgs)
			require.NoError(t, err)
			msgs = nil
		}
		for _, msg := range msgs {
			_, err := a.Append(msg)
			require.NoError(t, err)
		}
		clock.Add(time.Second)
	}
	require.NoError(t, a.Close())
	s, err := queue.Info(dir)
	require.NoError(t, err)
	for i, m := range all {
		all[i].json = fmt.Sprintf(`{"epoch":%d,"index":%d,"time":"%s","text":"%s"}`, s.Epoch, i, m.time.Format("2006-01-02T15:04:05.000000000Z"), m.text)
	}
	for _, p := range patterns {
		re := regexp.MustCompile(p)
		for i := range all {
			if re.MatchString(all[i].text) {
				all[i].matches = append(all[i].matches, p)
			}
		}
	}
	return dir, all
}

func printed(t require.TestingT, j *Job, file string) []string {
	out, err := os.Create(file)
	require.NoError(t, err)
	defer out.Close()
	j.Out = NewOutput(out)
	j.Notef = func(format string, args ...any) { t.Errorf(format, args...) }
	require.NoError(t, j.Run(context.Background()))
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	lines := strings.Split(string(text), "\n")
	lines = lines[:len(lines)-1]
	require.EqualValues(t, len(lines), j.Printed())
	return lines
}

func maybe[T any](t *rapid.T, label string, g *rapid.Generator[T], otherwise T) T {
	if rapid.IntRange(0, 2).Draw(t, "set "+label) == 2 {
		return g.Draw(t, label)
	}
	return otherwise
}

// "z " can lie only across the end of one message and the length of the next.
var patterns = []string{"77", "q", "^12", "x$|000", `^\d\d\d\D`, "z ", "absent"}

// drawFilter returns a filter, and which messages it should keep.
func drawFilter(t *rapid.T) (*match.Filter, func(stored) bool) {
	pattern := rapid.SampledFrom(patterns)
	include, exclude := rapid.SliceOfN(pattern, 0, 2).Draw(t, "include"), rapid.SliceOfN(pattern, 0, 1).Draw(t, "exclude")
	f, err := match.New(include, exclude, match.Options{})
	require.NoError(t, err)
	return f, func(m stored) bool {
		matches := func(p string) bool { return slices.Contains(m.matches, p) }
		return (len(include) == 0 || slices.ContainsFunc(include, matches)) && !slices.ContainsFunc(exclude, matches)
	}
}

func TestSelectionsAgreeWithASlice(t *testing.T) {
	dir, all := mixedQueue(t)
	file := filepath.Join(t.TempDir(), "out")
	index := rapid.OneOf(rapid.Uint64Max(50), rapid.Uint64Max(uint64(len(all))))
	moment := rapid.Map(rapid.IntRange(-1, 24), func(n int) *time.Time { return new(noon.Add(time.Duration(n) * time.Second / 2)) })

	rapid.Check(t, func(t *rapid.T) {
		j := &Job{Path: dir, Workers: maybe(t, "workers", rapid.IntRange(1, 5), 0), Selection: Selection{
			First: maybe(t, "first", rapid.Ptr(index, false), nil), Next: maybe(t, "next", index, Unbounded),
			Since: maybe(t, "since", moment, nil), Until: maybe(t, "until", moment, nil),
			Last: maybe(t, "last", index, Unbounded), Limit: maybe(t, "limit", index, Unbounded),
			Reverse: rapid.Bool().Draw(t, "reverse"),
		}}
		j.Format = rapid.SampledFrom([]Format{Lines, JSON}).Draw(t, "format")
		var keep func(stored) bool
		j.Filter, keep = drawFilter(t)

		var want []string
		for i, m := range all {
			if (j.First == nil || uint64(i) >= *j.First) && uint64(i) < j.Next &&
				(j.Since == nil || !m.time.Before(*j.Since)) && (j.Until == nil || !m.time.After(*j.Until)) && keep(m) {
				if j.Format == JSON {
					m.text = m.json
				}
				want = append(want, m.text)
			}
		}
		want = want[len(want)-int(min(j.Last, uint64(len(want)))):]
		if j.Reverse {
			slices.Reverse(want)
		}
		want = want[:min(j.Limit, uint64(len(want)))]
		got := printed(t, j, file)
		require.True(t, slices.Equal(want, got), "got %d messages, want %d", len(got), len(want))
	})
}

func TestANameGetsEveryMessageAcrossRuns(t *testing.T) {
	dir, all := mixedQueue(t)
	file := filepath.Join(t.TempDir(), "out")
	testq.SkipSyncs(t)
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, queue.SetTailer(dir, "n", 0))
		filter, keep := drawFilter(t)
		unordered := rapid.Bool().Draw(t, "unordered")
		var want, got []string
		for _, limit := range append(rapid.SliceOfN(rapid.Uint64Max(3000), 0, 2).Draw(t, "limits"), Unbounded) {
			got = append(got, printed(t, &Job{
				Path: dir, Workers: rapid.IntRange(0, 3).Draw(t, "workers"), Unordered: unordered,
				Selection: Selection{Name: "n", Filter: filter, Next: Unbounded, Last: Unbounded, Limit: limit},
			}, file)...)
		}
		for _, m := range all {
			if keep(m) {
				want = append(want, m.text)
			}
		}
		if unordered {
			slices.Sort(want)
			slices.Sort(got)
		}
		require.True(t, slices.Equal(want, got), "got %d messages, want %d", len(got), len(want))
		s, err := queue.Info(dir)
		require.NoError(t, err)
		require.Zero(t, s.Tailers[0].Lag)
	})
}

func TestTimesSelectFromBothSidesOfAClockThatWasSetBack(t *testing.T) {
	dir, empty := testq.Dir(t), testq.Dir(t)
	testq.Write(t, empty, 0)
	a := testq.Appender(t, dir)
	for i, minute := range []time.Duration{0, 1, 2, 3, 0, 1, 2, 3} {
		_, _, err := a.AppendPackedAt(noon.Add(minute*time.Minute+5), packed.Append(nil, fmt.Append(nil, i)))
		require.NoError(t, err)
	}
	since, until := noon.Add(5+1), noon.Add(2*time.Minute+5) // to the nanosecond
	for want, s := range map[string]Selection{
		"1 2 5 6": {Last: Unbounded}, "6 5 2 1": {Last: Unbounded, Reverse: true}, "2 5 6": {Last: 3, Follow: true},
	} {
		s.Since, s.Until, s.Next, s.Limit = &since, &until, Unbounded, Unbounded
		for _, others := range [][]string{nil, {empty}} {
			j := &Job{Path: dir, Others: others, NoSource: true, Selection: s}
			require.Equal(t, want, strings.Join(printed(t, j, filepath.Join(t.TempDir(), "out")), " "))
		}
	}
}

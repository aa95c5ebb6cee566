package roll_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/roll"
)

func zone(t *testing.T, name string) *time.Location {
	z, err := time.LoadLocation(name)
	require.NoError(t, err)
	return z
}

func TestPeriod(t *testing.T) {
	york, havana := zone(t, "America/New_York"), zone(t, "America/Havana")
	for name, c := range map[string]struct {
		cycle          roll.Cycle
		at, start, end string
	}{
		"second":                  {roll.Every(time.Second), "2027-01-02T03:04:05.9Z", "2027-01-02T03:04:05Z", "2027-01-02T03:04:06Z"},
		"day":                     {roll.Daily, "2027-01-02T23:59:59Z", "2027-01-02T00:00:00Z", "2027-01-03T00:00:00Z"},
		"week from Monday":        {roll.Weekly, "2027-01-02T12:00:00Z", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
		"before 1970":             {roll.Daily, "1969-07-20T20:17:00Z", "1969-07-20T00:00:00Z", "1969-07-21T00:00:00Z"},
		"market close":            {roll.Daily.In(york).Offset(17 * time.Hour), "2027-01-04T16:59:59-05:00", "2027-01-03T17:00:00-05:00", "2027-01-04T17:00:00-05:00"},
		"negative offset":         {roll.Daily.Offset(-time.Hour), "2027-01-02T23:30:00Z", "2027-01-02T23:00:00Z", "2027-01-03T23:00:00Z"},
		"half-hour zone":          {roll.Hourly.In(zone(t, "Asia/Kolkata")), "2027-01-02T10:10:00+05:30", "2027-01-02T10:00:00+05:30", "2027-01-02T11:00:00+05:30"},
		"23-hour day":             {roll.Daily.In(york), "2027-03-14T12:00:00-04:00", "2027-03-14T00:00:00-05:00", "2027-03-15T00:00:00-04:00"},
		"25-hour day":             {roll.Daily.In(york), "2027-11-07T01:30:00-05:00", "2027-11-07T00:00:00-04:00", "2027-11-08T00:00:00-05:00"},
		"a start that is skipped": {roll.Daily.In(york).Offset(150 * time.Minute), "2027-03-14T03:10:00-04:00", "2027-03-14T03:00:00-04:00", "2027-03-15T02:30:00-04:00"},
		"a start that repeats":    {roll.Daily.In(york).Offset(90 * time.Minute), "2027-11-07T01:10:00-05:00", "2027-11-07T01:30:00-04:00", "2027-11-08T01:30:00-05:00"},
		"a midnight that repeats": {roll.Daily.In(havana), "2024-11-03T00:30:00-05:00", "2024-11-03T00:00:00-04:00", "2024-11-04T00:00:00-05:00"},
		"the first 1 o'clock":     {roll.Hourly.In(york), "2027-11-07T01:30:00-04:00", "2027-11-07T01:00:00-04:00", "2027-11-07T01:00:00-05:00"},
		"the second 1 o'clock":    {roll.Hourly.In(york), "2027-11-07T01:30:00-05:00", "2027-11-07T01:00:00-05:00", "2027-11-07T02:00:00-05:00"},
	} {
		at, err := time.Parse(time.RFC3339, c.at)
		require.NoError(t, err)
		require.NoError(t, c.cycle.Validate(), name)
		start, end := c.cycle.Period(at)
		assert.Equal(t, c.start, start.Format(time.RFC3339), name)
		assert.Equal(t, c.end, end.Format(time.RFC3339), name)
	}
}

func TestPeriodsTileTimeAroundClockChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	zones := []string{"America/New_York", "Australia/Lord_Howe", "America/Santiago", "Pacific/Apia", "Africa/Casablanca", "Antarctica/Troll"}
	for range 5000 {
		z := zone(t, zones[random.IntN(len(zones))])
		length := time.Duration(1+random.IntN([]int{60, 7200, 604800}[random.IntN(3)])) * time.Second
		offset := time.Duration(random.Int64N(int64(length/time.Second))) * time.Second
		cycle := roll.Every(length).In(z).Offset(offset)
		change, _ := time.Date(2010+random.IntN(40), time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, z).ZoneBounds()
		at := change.Add(time.Duration(random.Int64N(int64(4*length))) - 2*length)

		start, end := cycle.Period(at)
		about := fmt.Sprint(length, offset, at)
		require.True(t, !start.After(at) && end.After(at), about)
		require.LessOrEqual(t, end.Sub(start), length+3*time.Hour, about)
		for _, inside := range []time.Time{start, end.Add(-1)} {
			s, e := cycle.Period(inside)
			require.True(t, s.Equal(start) && e.Equal(end), about)
		}
		next, _ := cycle.Period(end)
		require.True(t, next.Equal(end), about)
	}
}

func TestBadCycles(t *testing.T) {
	for _, c := range []roll.Cycle{
		{}, roll.Every(time.Millisecond), roll.Every(1500 * time.Millisecond), roll.Every(8 * 24 * time.Hour),
		roll.Hourly.Offset(time.Hour), roll.Hourly.Offset(time.Millisecond), roll.Daily.In(nil),
	} {
		assert.Error(t, c.Validate(), "%+v", c)
	}
}

func TestNames(t *testing.T) {
	name := roll.NewName(42, time.Date(2027, 1, 2, 17, 0, 0, 0, zone(t, "America/New_York")))
	assert.Equal(t, "000000000042-20270102T170000.cq", name.String())
	parsed, ok := roll.ParseName(name.String())
	assert.True(t, ok)
	assert.Equal(t, name, parsed)
	assert.Less(t, name.String(), roll.NewName(100, time.Unix(0, 0)).String())

	for _, other := range []string{"", "wake", "000000000042-20270230T170000.cq", "000000000042-20270102T240000.cq",
		"00000000004x-20270102T170000.cq", "000000000042-20270102T170000.cq~", "000000000042-20271301T170000.cq"} {
		_, ok := roll.ParseName(other)
		assert.False(t, ok, other)
	}
}

func TestRetention(t *testing.T) {
	assert.False(t, roll.Retention{Force: true}.Enabled())
	assert.False(t, roll.Retention{}.GivesUp(1000*time.Hour, 1<<50, true))
	r := roll.Retention{MaxAge: time.Hour, MaxBytes: 100, Consumed: true}
	assert.False(t, r.GivesUp(time.Hour, 100, false))
	assert.True(t, r.GivesUp(time.Hour+1, 100, false))
	assert.True(t, r.GivesUp(0, 101, false))
	assert.True(t, r.GivesUp(0, 0, true))
	assert.Error(t, roll.Retention{MaxBytes: -1}.Validate())
}

func ExampleCycle_Period() {
	newYork, _ := time.LoadLocation("America/New_York")
	tradingDay := roll.Daily.In(newYork).Offset(17 * time.Hour)
	start, end := tradingDay.Period(time.Date(2027, 3, 14, 12, 0, 0, 0, time.UTC))
	fmt.Println(roll.NewName(1, start), end.Sub(start))
	// Output: 000000000001-20270313T170000.cq 23h0m0s
}

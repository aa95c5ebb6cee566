package delivery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/sink/internal/backoff"
)

func seconds(all ...float64) (ds []time.Duration) {
	for _, s := range all {
		ds = append(ds, time.Duration(s*1000+0.5)*time.Millisecond)
	}
	return ds
}

func TestSchedule(t *testing.T) {
	var now time.Time
	t.Run("defaults, clamped for ever, and reset by success", func(t *testing.T) {
		s := DefaultSchedule()
		s.Waits.Jitter = false
		for _, want := range seconds(0.2, 1, 2, 4, 8, 16, 30, 30) {
			assert.Equal(t, want, s.fail(now, 0).Wait)
		}
		for f := 9; f <= 1000; f++ {
			r := s.fail(now.Add(time.Duration(f)*1000*time.Hour), 0)
			require.Equal(t, 30*time.Second, r.Wait)
			require.Equal(t, GiveUpNothing, r.GiveUp)
		}
		s.reset()
		assert.Equal(t, 200*time.Millisecond, s.fail(now, 0).Wait)
	})
	t.Run("never below the first wait", func(t *testing.T) {
		s := Schedule{Waits: backoff.Waits{First: 5 * time.Second, Floor: time.Second, Ceiling: time.Minute}, RetryTime: Forever}
		for _, want := range seconds(5, 5, 5, 8) {
			assert.Equal(t, want, s.fail(now, 0).Wait)
		}
	})
	t.Run("jitter stays within a fifth, the first wait and the ceiling", func(t *testing.T) {
		seen := map[time.Duration]bool{}
		for range 100 {
			s := DefaultSchedule()
			for _, want := range seconds(0.2, 1, 2, 4, 8, 16, 30) {
				got := s.fail(now, 0).Wait
				require.GreaterOrEqual(t, got, max(want*4/5, s.Waits.First))
				require.LessOrEqual(t, got, min(want*6/5, s.Waits.Ceiling))
				seen[got] = true
			}
		}
		assert.Greater(t, len(seen), 500)
	})
	t.Run("the table with a retry time", func(t *testing.T) {
		s := Schedule{Waits: backoff.Waits{First: 2 * time.Second, Floor: 5 * time.Second, Ceiling: time.Minute}, RetryTime: 600 * time.Second}
		type row struct {
			at, wait float64
			giveUp   GiveUp
		}
		table := map[int]row{
			1: {0, 2, GiveUpNothing}, 2: {2, 10, GiveUpNothing}, 3: {12, 20, GiveUpNothing}, 4: {32, 40, GiveUpNothing},
			5: {72, 60, GiveUpNothing}, 12: {492, 60, GiveUpNothing}, 13: {552, 60, GiveUpBatch},
			21: {1032, 60, GiveUpBatch}, 22: {1092, 60, GiveUpBacklog},
		}
		var at time.Duration
		for failure := 1; failure <= 22; failure++ {
			r := s.fail(now.Add(at), 0)
			if want, ok := table[failure]; ok {
				assert.Equal(t, want, row{at.Seconds(), r.Wait.Seconds(), r.GiveUp}, "failure %d", failure)
			}
			at += r.Wait
		}
	})
}

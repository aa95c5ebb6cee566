package appender_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/roll"
)

const year = 365 * 24 * time.Hour

func maxAge(d time.Duration) appender.Option {
	return appender.WithRetention(roll.Retention{MaxAge: d})
}

func maxBytes(n int64) appender.Option { return appender.WithRetention(roll.Retention{MaxBytes: n}) }

// diskUse returns the disk space of the files in dir, hidden ones too.
func diskUse(dir string) (total int64) {
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		if u, err := sys.UsageOf(file); err == nil {
			total += u.Bytes
		}
	}
	return total
}

func TestAQueueKeepsMostOfItsSizeLimitAndStaysWithinIt(t *testing.T) {
	for _, c := range []struct{ limit, message int64 }{{1 << 20, 1000}, {16 << 20, 1000}, {16 << 20, 900_000}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			dir := filepath.Join(testq.Scratch(t), "q")
			// The queue grows only in these calls, so looking after each finds its peak.
			var mu sync.Mutex
			var peak int64
			t.Cleanup(sys.Intercept(func(call sys.Call, do func() error) error {
				switch call.Op {
				case sys.OpRemove:
					time.Sleep(time.Millisecond) // deleting is slower than writing
				case sys.OpReserve:
					mu.Lock()
					defer mu.Unlock()
					defer func() { peak = max(peak, diskUse(dir)) }()
				}
				return do()
			}))
			a := testq.Appender(t, dir, maxBytes(c.limit))
			msg := make([]byte, c.message)
			for range 4 * c.limit / c.message {
				_, err := a.Append(msg)
				require.NoError(t, err)
			}
			require.NoError(t, a.Close())
			assert.LessOrEqual(t, peak, c.limit)
			assert.Greater(t, int64(testq.ExpectSound(t, dir).Messages)*c.message, c.limit*7/10)
		})
	}
}

func TestNoAppendWaitsForATrimWhileThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, stuck := testq.Dir(t), make(chan struct{})
		t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
			if c.Op == sys.OpRemove && filepath.Ext(c.Path) == ".cq" {
				<-stuck
			}
			return do()
		}))
		a := testq.Appender(t, dir, small, appender.WithRetention(roll.Retention{MaxBytes: 1 << 20, MaxAge: time.Second}))
		testq.Fill(t, a, 100)
		time.Sleep(time.Minute)
		testq.Fill(t, a, 2000) // synctest reports a deadlock if this waits
		close(stuck)
	})
}

func TestEmptyOpensDeleteNothing(t *testing.T) {
	dir := testq.QuickDir(t)
	testq.Write(t, dir, 1000, maxBytes(20<<20))
	for range 320 {
		testq.Write(t, dir, 0, maxBytes(20<<20))
	}
	testq.Expect(t, testq.Tailer(t, dir), 0, 1000)
}

// requireAgeLimitMet checks that exactly the messages that must be gone are gone, given the time of each.
func requireAgeLimitMet(t *testing.T, dir string, limit time.Duration, written []time.Time) {
	t.Helper()
	first := testq.Info(t, dir).First
	if first > 0 {
		require.Greater(t, time.Since(written[first-1]), limit, "index %d was deleted early", first-1)
	}
	if first < uint64(len(written)) {
		require.LessOrEqual(t, time.Since(written[first]), limit+limit/10+3*time.Second, "index %d is still there", first)
	}
}

func TestAnAgeLimitIsADeadline(t *testing.T) {
	for _, limit := range []time.Duration{time.Second, time.Minute, time.Hour} {
		t.Run(limit.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := testq.QuickDir(t)
				a := testq.Appender(t, dir, maxAge(limit), appender.WithSyncOnRequest())
				var written []time.Time
				for step := range 600 { // busy, quiet, one message, and quiet again
					if step < 200 || step == 400 {
						testq.Fill(t, a, 1)
						written = append(written, time.Now())
					}
					time.Sleep((limit + 3*time.Second) / 97)
					synctest.Wait()
					requireAgeLimitMet(t, dir, limit, written)
				}
				assert.Len(t, testq.Segments(t, dir), 1)
			})
		})
	}
}

func TestAnAgeLimitIsMetForMessagesThatCameJustBeforeARoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.QuickDir(t)
		a := testq.Appender(t, dir, maxAge(time.Hour))
		var written []time.Time
		for step := range 250 {
			if step < 40 {
				testq.Fill(t, a, 1)
				written = append(written, time.Now())
			}
			if step == 10 {
				require.NoError(t, a.Roll())
			}
			time.Sleep(20 * time.Second)
			synctest.Wait()
			requireAgeLimitMet(t, dir, time.Hour, written)
		}
	})
}

func TestAnAgeLimitHoldsForShortRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.QuickDir(t)
		var written []time.Time
		for range 200 {
			testq.Write(t, dir, 1, maxAge(time.Hour))
			written = append(written, time.Now())
			requireAgeLimitMet(t, dir, time.Hour, written)
			time.Sleep(61 * time.Second)
		}
	})
}

func TestAJumpOfTheSystemsClockChangesNoAge(t *testing.T) {
	for _, jump := range []time.Duration{year, -year} {
		t.Run(jump.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, offset := testq.QuickDir(t), appender.SetSystemClock(t)
				testq.Write(t, dir, 1)
				written := []time.Time{time.Now()}
				a := testq.Appender(t, dir, maxAge(time.Hour))
				offset.Store(int64(jump))
				for range 100 {
					testq.Fill(t, a, 1)
					written = append(written, time.Now())
					time.Sleep(time.Minute)
					synctest.Wait()
					requireAgeLimitMet(t, dir, time.Hour, written)
				}
				assert.Less(t, len(testq.Segments(t, dir)), 20)
			})
		})
	}
}

func TestAMessageFromTheFutureDoesNotStopAnAgeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.QuickDir(t)
		testq.Write(t, dir, 1, appender.WithClock(func() time.Time { return time.Now().Add(year) }))
		testq.Write(t, dir, 1)
		time.Sleep(50 * time.Minute)
		trimmed, err := queue.Trim(dir, roll.Retention{MaxAge: time.Hour})
		require.NoError(t, err)
		assert.Zero(t, trimmed.Next)
		time.Sleep(20 * time.Minute)
		testq.Write(t, dir, 1, maxAge(time.Hour))
		assert.EqualValues(t, 2, testq.Info(t, dir).First)
	})
}

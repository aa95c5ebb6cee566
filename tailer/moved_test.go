package tailer_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// firstError reads in one way until it gets an error other than its own short deadline, or a minute has passed.
func firstError(r *tailer.Tailer, way string) (err error) {
	for start := time.Now(); err == nil && time.Since(start) < time.Minute; {
		timeout := time.Minute
		switch way {
		case "TryNext":
			_, _, err = r.TryNext()
			time.Sleep(20 * time.Millisecond)
			continue
		case "short deadlines":
			timeout = 5 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		if _, err = r.Next(ctx); errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
		cancel()
	}
	return err
}

// queueOf130 returns a queue whose appender has closed it, or else one as a killed appender leaves it.
func queueOf130(t *testing.T, closed bool) string {
	live, dir := t.TempDir(), filepath.Join(t.TempDir(), "q")
	a := testq.Appender(t, live, small)
	testq.Fill(t, a, 130)
	if require.NoError(t, a.Sync()); closed {
		require.NoError(t, a.Close())
	}
	require.NoError(t, os.Mkdir(dir, 0o700))
	for _, path := range append(testq.Segments(t, live)[:2], filepath.Join(live, "wake")) {
		b, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), b, 0o600))
	}
	return dir
}

func TestEveryWayToReadNoticesAMovedQueue(t *testing.T) {
	remove := func(dir string) { require.NoError(t, os.RemoveAll(dir)) }
	rename := func(dir string) { require.NoError(t, os.Rename(dir, dir+".old")) }
	refill := func(dir string) { testq.Write(t, dir, 300, small) }
	cases := []struct {
		cause   string
		noQueue bool
		change  func(dir string)
	}{
		{"any more: it was deleted$", true, remove},
		{"any more: it was renamed or moved away$", true, rename},
		{"it was deleted, and another has taken its place", true, func(dir string) { remove(dir); refill(dir) }},
		{"it was renamed or moved away, and another has taken its place", true, func(dir string) { rename(dir); refill(dir) }},
		{"the end of the queue was renamed or moved away", false, func(dir string) {
			segments := testq.Segments(t, dir)
			require.NoError(t, os.Rename(segments[len(segments)-1], filepath.Join(dir, "..", "moved")))
		}},
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	for _, c := range cases {
		for _, closed := range []bool{false, true} {
			dir := queueOf130(t, closed)
			tailers := map[string]*tailer.Tailer{}
			for _, way := range []string{"TryNext", "short deadlines", "Next"} {
				tailers[way] = testq.Tailer(t, dir)
				testq.Expect(t, tailers[way], 0, 130)
				testq.ExpectEnd(t, tailers[way])
			}
			c.change(dir)
			for way, r := range tailers {
				readers.Go(func() {
					for range 2 {
						if err := firstError(r, way); assert.Error(t, err, "%s, closed: %v, %s", c.cause, closed, way) {
							assert.Regexp(t, c.cause, err.Error(), "closed: %v, %s", closed, way)
							assert.Equal(t, c.noQueue, errors.Is(err, queue.ErrNoQueue), err)
						}
					}
				})
			}
		}
	}
}

package appender_test

import (
	"bytes"
	"log/slog"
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
	"github.com/chronq/chronq/roll"
	"github.com/chronq/chronq/tailer"
)

func TestTheAppenderAppliesRetention(t *testing.T) {
	for name, keep := range map[string]roll.Retention{"age": {MaxAge: 30 * time.Minute}, "size": {MaxBytes: 1}, "consumed": {Consumed: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := testq.Dir(t)
				var log bytes.Buffer
				a := testq.Appender(t, dir, small, appender.WithRetention(keep), appender.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
				r := testq.Tailer(t, dir, tailer.Named("slow"))
				testq.Fill(t, a, 1000)
				time.Sleep(31 * time.Minute)
				assert.Zero(t, testq.Info(t, dir).First)

				testq.Expect(t, r, 0, 500)
				require.NoError(t, r.Commit())
				time.Sleep(time.Minute)
				assert.InDelta(t, 450, testq.Info(t, dir).First, 50)
				testq.Expect(t, r, 500, 1000)
				require.NoError(t, r.Commit())
				require.NoError(t, a.Close())
				assert.Len(t, testq.Segments(t, dir), 1)
				assert.Equal(t, !keep.Consumed, bytes.Count(log.Bytes(), []byte("tailers=[slow]")) == 1, log.String())
			})
		})
	}
}

func TestUnsyncedSegmentsCannotOutgrowRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := testq.Dir(t)
		a := testq.Appender(t, dir, small, appender.WithRetention(roll.Retention{MaxBytes: 80 << 10}))
		slowDisk := make(chan struct{})
		onSync(t, func() error {
			<-slowDisk
			return nil
		})
		var writer sync.WaitGroup
		writer.Go(func() { testq.Fill(t, a, 3000) })
		time.Sleep(time.Microsecond)
		waiting := len(testq.Segments(t, dir))
		close(slowDisk)
		writer.Wait()
		assert.LessOrEqual(t, waiting, 10)
	})
}

func TestSlowDeletionCannotOutgrowRetention(t *testing.T) {
	dir := testq.Dir(t)
	testq.Write(t, dir, 1500, small)
	deleting, slowDisk := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(deleting)
		<-slowDisk
	})
	t.Cleanup(sys.Intercept(func(c sys.Call, do func() error) error {
		switch {
		case c.Op == sys.OpSync || c.Op == sys.OpSyncRange:
			return nil
		case c.Op == sys.OpRemove && filepath.Ext(c.Path) == ".cq":
			hold()
		}
		return do()
	}))
	a := testq.Appender(t, dir, small, appender.WithRetention(roll.Retention{MaxBytes: 80 << 10}))
	<-deleting
	before := len(testq.Segments(t, dir))
	var writer sync.WaitGroup
	writer.Go(func() { testq.Fill(t, a, 3000) })
	time.Sleep(100 * time.Millisecond) // for it to get ahead, if it can
	grown := len(testq.Segments(t, dir)) - before
	close(slowDisk)
	writer.Wait()
	assert.LessOrEqual(t, grown, 4)
}

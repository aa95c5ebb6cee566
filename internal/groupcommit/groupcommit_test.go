package groupcommit

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCallersDuringAFlushShareTheNextAndItsResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, errDisk := make(chan error), errors.New("disk")
		g := New(func() error { return <-results })
		first := g.Next()
		var callers sync.WaitGroup
		callers.Go(func() { assert.NoError(t, first.Wait()) })
		synctest.Wait()
		for range 10 {
			callers.Go(func() { assert.ErrorIs(t, g.Next().Wait(), errDisk) })
		}
		synctest.Wait()
		results <- nil
		results <- errDisk
		callers.Wait() // a third flush would never end
		require.NoError(t, first.Wait(), "a round keeps its own result")
		require.NoError(t, (*Round)(nil).Wait())
	})
}

func TestARoundCoversAllThatWasWrittenBeforeNext(t *testing.T) {
	var written, durable, flushing atomic.Int64
	g := New(func() error {
		assert.EqualValues(t, 1, flushing.Add(1), "one flush at a time")
		defer flushing.Add(-1)
		upTo := written.Load()
		time.Sleep(20 * time.Microsecond)
		durable.Store(upTo)
		return nil
	})
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for range 100 {
				mine := written.Add(1)
				assert.NoError(t, g.Next().Wait())
				assert.GreaterOrEqual(t, durable.Load(), mine)
			}
		})
	}
	callers.Wait()
}

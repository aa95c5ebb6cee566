package spin

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheLockExcludes(t *testing.T) {
	m := BriefMutex{NewMutex()}
	var count int
	var all sync.WaitGroup
	for _, lock := range []func(){m.Mutex.Lock, m.Lock, m.Lock, m.LockFirst} {
		all.Go(func() {
			for range 100_000 {
				lock()
				count++
				m.Unlock()
			}
		})
	}
	all.Wait()
	assert.Equal(t, 400_000, count)
}

func TestWaitersSleepThroughALongSection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock moves only while every goroutine sleeps
		m := NewMutex()
		m.Lock()
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() {
				m.Lock()
				defer m.Unlock()
				assert.False(t, m.TryLock())
			})
		}
		time.Sleep(time.Second)
		m.Unlock()
		all.Wait()
		assert.True(t, m.TryLock())
	})
}

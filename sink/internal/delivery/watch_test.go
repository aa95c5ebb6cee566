package delivery

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAWatchTicksOnlyWhileMessagesArePending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watch
		var checks atomic.Uint64
		w.init(time.Second, func() Stall { return Stall{Pending: 3 - min(checks.Add(1), 3)} }, func(Stall) {})
		w.Arm()
		time.Sleep(time.Hour)
		assert.EqualValues(t, 3, checks.Load())
	})
}

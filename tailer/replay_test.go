package tailer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/tailer"
)

func TestReplayYieldsNothingEarly(t *testing.T) {
	const speed = 1000
	m := tailer.Merge(testq.Tailer(t, queueWithTimes(t, 0, 500, 90_000)), testq.Tailer(t, queueWithTimes(t, 30_000, 30_000)))
	start, count := time.Now(), 0
	for msg, err := range tailer.Replay(t.Context(), m.All(), speed) {
		require.NoError(t, err)
		require.GreaterOrEqual(t, time.Since(start), msg.Time().Sub(longAgo)/speed)
		count++
	}
	require.Equal(t, 5, count)
}

func TestReplayEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range tailer.Replay(ctx, testq.Tailer(t, queueWithTimes(t, 0, 3_600_000, 3_600_001)).All(), 1) {
		errs = append(errs, err)
		time.AfterFunc(time.Millisecond, cancel)
	}
	require.Equal(t, []error{nil, context.Canceled}, errs)
}

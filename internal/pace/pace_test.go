package pace

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheScheduleFollowsTheRecording(t *testing.T) {
	p, err := New(2)
	require.NoError(t, err)
	noon := time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)
	start := p.Due(noon)
	for _, c := range []struct{ recorded, due time.Duration }{
		{0, 0},
		{10, 5},
		{4 * time.Second, 2 * time.Second},
		{-time.Hour, 2 * time.Second}, // the clock was set back
		{-time.Hour + 2*time.Second, 3 * time.Second},
	} {
		require.Equal(t, c.due, p.Due(noon.Add(c.recorded)).Sub(start))
	}
	require.Greater(t, p.Due(noon.AddDate(5000, 0, 0)).Sub(start), 100*365*24*time.Hour)
}

func TestBadSpeedsAreRefused(t *testing.T) {
	for _, speed := range []float64{0, -1, math.NaN()} {
		_, err := New(speed)
		require.ErrorContains(t, err, "above zero")
	}
}

package sink

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

func TestCheckpointsThroughASink(t *testing.T) {
	for name, open := range map[string]func(t *testing.T, dir string) *Sink{
		"alone":   func(t *testing.T, dir string) *Sink { return openTestSink(t, dir) },
		"stepped": func(t *testing.T, dir string) *Sink { return openTestSink(t, dir, WithoutWorker()) },
		"holder":  func(t *testing.T, dir string) *Sink { return openShared(t, dir) },
		"joined":  func(t *testing.T, dir string) *Sink { openShared(t, dir); return openShared(t, dir) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := testq.Dir(t)
			s := open(t, dir)
			for _, value := range []string{"first", "second"} {
				current, err := s.InitCheckpoint(bg, "a", []byte(value))
				require.NoError(t, err)
				assert.Equal(t, "first", string(current))
			}
			value := []byte("1")
			emit(t, s, "before")
			require.NoError(t, s.EmitWithCheckpoints(bg, [][]byte{[]byte("x"), nil},
				appender.Checkpoint{Name: "b", Value: value}, appender.Checkpoint{Name: "c"}))
			value[0] = '2'
			require.NoError(t, s.EmitWithCheckpoints(bg, nil, appender.Checkpoint{Name: "c", Remove: true}))
			emit(t, s, "after")
			require.NoError(t, s.Flush(bg))

			assert.Equal(t, []string{"before", "x", "", "after"}, testq.ReadAll(t, dir))
			checkpoints, err := queue.Checkpoints(dir)
			require.NoError(t, err)
			require.GreaterOrEqual(t, len(checkpoints), 2)
			assert.Equal(t, []queue.Checkpoint{{Name: "a", Value: []byte("first")}, {Name: "b", Value: []byte("1")}}, checkpoints[:2])
			assert.NotContains(t, leftovers(t, dir), "c")
			assert.Zero(t, s.held)

			require.NoError(t, s.Close(bg))
			_, err = s.InitCheckpoint(bg, "a", nil)
			require.ErrorIs(t, err, queue.ErrClosed)
			require.ErrorIs(t, s.EmitWithCheckpoints(bg, nil), queue.ErrClosed)
		})
	}
}

func TestCheckpointsThatASinkRefuses(t *testing.T) {
	s := openTestSink(t, testq.Dir(t))
	for want, c := range map[string]appender.Checkpoint{
		"must not be empty":    {},
		`begin with "shared/"`: {Name: "shared/x"},
		"name of 1025 bytes":   {Name: strings.Repeat("x", 1025)},
		"value of 65537 bytes": {Name: "x", Value: make([]byte, 65537)},
	} {
		require.ErrorContains(t, s.EmitWithCheckpoints(bg, [][]byte{nil}, c), want)
	}
	assert.Zero(t, s.Stats().Accepted)
	for _, s := range []*Sink{newTestSink(t, record(nil)), openTestSink(t, testq.Dir(t), WithRetryTime(0))} {
		require.ErrorContains(t, s.EmitWithCheckpoints(bg, nil, appender.Checkpoint{Name: "x"}), "need a sink into a queue")
	}
}

package queue_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// Format version 2 wrote testdata/v2, and every later version must read it. Never write it again. Its segments are:
//
//  1. compressed, with a gap, and a batch that sets two checkpoints
//  2. plain, holding two epochs, with a frame that only removes a checkpoint
//  3. begun by a clock that was set back, and left by a kill with its last message above the durable mark
func TestVersion2StillOpens(t *testing.T) {
	dir := testq.Dir(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v2")))
	read := func(opts ...tailer.Option) (lines []string) {
		for msg, err := range testq.Tailer(t, dir, opts...).All() {
			if err != nil {
				lines = append(lines, err.Error())
			} else {
				lines = append(lines, fmt.Sprintf("%v %s %d %.24q", msg.Position(), msg.Time().UTC().Format(time.RFC3339Nano), len(msg.Data), msg.Data))
			}
		}
		return lines
	}
	want := []string{
		`2864127886232603:0 2027-01-01T00:00:00.000000001Z 12000 "first first first first "`,
		`2864127886232603:1 2027-01-01T00:00:01.500000123Z 10 "in a batch"`,
		`2864127886232603:2 2027-01-01T00:00:01.500000123Z 0 ""`,
		`gap: index 3 lost to damage before a repair`,
		`2864127886232603:4 2027-01-01T00:00:01.500000123Z 9 "\x00\xff binary"`,
		`2864481786776603:5 2027-01-02T00:00:01.500000123Z 12 "second epoch"`,
		`2864482032536603:6 2027-01-02T00:01:01.500000123Z 22 "third epoch, same file"`,
		`2864482032536603:7 2027-01-01T22:59:59.500000123Z 22 "the clock was set back"`,
		`2864482032536603:8 2027-01-01T23:00:01.000000123Z 10 "not synced"`,
	}
	checkpoints := []queue.Checkpoint{{Name: "empty", Value: []byte{}}, {Name: "source", Value: []byte("\x00\xff newest")}}
	assert.Equal(t, want, read())
	assert.Equal(t, want[2:], read(tailer.Named("billing")))
	assert.Equal(t, want[:len(want)-1], read(tailer.DurableOnly()))
	got, err := queue.Checkpoints(dir)
	require.NoError(t, err)
	assert.Equal(t, checkpoints, got)

	r := testq.Tailer(t, dir)
	require.NoError(t, r.MoveToTime(time.Date(2027, 1, 1, 23, 0, 1, 0, time.UTC)))
	assert.EqualValues(t, 8, r.NextIndex(), "the message that is closest in time")

	a := testq.Appender(t, dir)
	assert.True(t, a.Recovered().Unclean)
	assert.Equal(t, checkpoints, a.Checkpoints())
	index, err := a.Append(nil)
	require.NoError(t, err)
	assert.EqualValues(t, 9, index)
	assert.Equal(t, want, read()[:len(want)])
}

package queue_test

import (
	"fmt"
	"log"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/tailer"
)

// Format version 1 wrote testdata/v1, and every later version must read it. Never write it again.
// It has two epochs, a roll, a batch, an empty message, a gap and a named tailer.
func TestVersion1StillOpens(t *testing.T) {
	dir := testq.Dir(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	read := func(opts ...tailer.Option) (lines []string) {
		for msg, err := range testq.Tailer(t, dir, opts...).All() {
			if err != nil {
				lines = append(lines, err.Error())
			} else {
				lines = append(lines, fmt.Sprintf("%v %s %q", msg.Position(), msg.Time().UTC().Format(time.RFC3339Nano), msg.Data))
			}
		}
		return lines
	}
	want := []string{
		`1798761600000:0 2027-01-01T00:00:00Z "first"`,
		`1798761600000:1 2027-01-01T00:00:01.5Z "in a batch"`,
		`1798761600000:2 2027-01-01T00:00:01.5Z ""`,
		`gap: index 3 lost to damage before a repair`,
		`1798761600000:4 2027-01-01T00:00:01.5Z "\x00\xff binary"`,
		`1798761600000:5 2027-01-02T00:00:01.5Z "after a roll"`,
		`1798851601500:6 2027-01-02T01:00:01.5Z "second epoch"`,
	}
	assert.Equal(t, want, read())
	assert.Equal(t, want[2:], read(tailer.Named("billing")))

	index, err := testq.Appender(t, dir).Append(nil)
	require.NoError(t, err)
	assert.EqualValues(t, 7, index)
}

func ExampleInfo() {
	s, err := queue.Info("testdata/v1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Next-s.First, "indexes in", s.Segments, "segments")
	for _, t := range s.Tailers {
		fmt.Println(t.Name, "is behind by", t.Lag)
	}
	// Output:
	// 7 indexes in 3 segments
	// billing is behind by 5
}

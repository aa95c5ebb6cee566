package worker

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/bench/internal/contender"
	"github.com/chronq/chronq/bench/internal/load"
	"github.com/chronq/chronq/bench/internal/sys"
)

// staller stalls in its first write only.
type staller struct{ stall time.Duration }

func (s *staller) Write(*load.Source, int) error {
	time.Sleep(s.stall)
	s.stall = 0
	return nil
}

func (*staller) Close() error { return nil }

func TestAStallCountsAgainstEveryMessageThatItDelays(t *testing.T) {
	const stall = 20 * time.Millisecond
	s := server{contender: contender.Contender{Writer: func(contender.Queue) (contender.Writer, error) { return &staller{stall}, nil }}}
	c := Command{Size: 64, Count: 100, Interval: 1000, Sampled: true, Path: filepath.Join(t.TempDir(), "the samples")}
	for _, c.Op = range []Op{OpenWriter, Send} {
		c.Start = sys.Now()
		_, err := s.answer(c.String())
		require.NoError(t, err)
	}
	samples, err := Samples(c.Path)
	require.NoError(t, err)
	require.Len(t, samples, c.Count)
	for i, nanos := range samples {
		assert.GreaterOrEqual(t, int64(nanos), int64(stall)-int64(i)*c.Interval)
	}
}

package contender

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/bench/internal/load"
)

func TestEveryReaderChecksWhatItReads(t *testing.T) {
	for _, c := range All {
		if c.Reader == nil || c.Name == "disk" { // the disk has no messages
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			// read writes message 0 and reads n, expecting the messages from the given one.
			read := func(follow bool, from uint64, n int) error {
				q := Queue{Dir: t.TempDir(), Size: 64, Count: 1, Follow: follow}
				src := load.Fixed(q.Size)
				src.TrustEnds()
				w, err := c.Writer(q)
				require.NoError(t, err)
				require.NoError(t, w.Write(src.From(0), 1))
				require.NoError(t, w.Close())
				r, err := c.Reader(q)
				require.NoError(t, err)
				defer r.Close()
				return r.Read(src.From(from), n)
			}
			assert.NoError(t, read(true, 0, 1))
			assert.ErrorIs(t, read(true, 1, 1), load.ErrWrong)
			if c.Name != "slot" { // which can only be followed
				assert.ErrorIs(t, read(false, 1, 1), load.ErrWrong)
				assert.ErrorIs(t, read(false, 0, 2), ErrEmpty)
			}
		})
	}
}

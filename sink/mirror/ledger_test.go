package mirror

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
)

// The tests that need a server are in the module e2e.

// fixture copies a mirror that version 1 wrote, in two batches. Never rewrite testdata/v1.
func fixture(t *testing.T) (dir string, ledger []byte) {
	dir = testq.Dir(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	ledger, err := os.ReadFile(filepath.Join(dir, LedgerName))
	require.NoError(t, err)
	return dir, ledger
}

func TestALedgerOfVersion1(t *testing.T) {
	dir, stored := fixture(t)
	m, err := Open(dir, "nats://host/EVENTS", WithSubject("events.*"))
	require.NoError(t, err)
	want := entry{Serial: 2, Source: m.replica.source, Created: 1000, Before: place{2, 11, 2000}, After: place{3, 15, 3000}}
	assert.Equal(t, want, m.replica.ledger.last)
	assert.Equal(t, stored[:recordSize], want.encode())
	assert.EqualValues(t, 15, m.Stats().Sequence)
	require.NoError(t, m.Close())
	assert.Equal(t, []string{"a", "b", "c"}, testq.ReadAll(t, dir))
}

func TestALedgerOfALaterVersionIsRefused(t *testing.T) {
	dir, stored := fixture(t)
	stored[4]++
	binary.LittleEndian.PutUint32(stored[508:], checksum(stored))
	require.NoError(t, os.WriteFile(filepath.Join(dir, LedgerName), stored, 0o600))
	_, err := Open(dir, "nats://host/EVENTS", WithSubject("events.*"), WithStartSequence(1))
	assert.ErrorIs(t, err, queue.ErrUnsupported)
}

package mirror

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/queue"
	"github.com/chronq/chronq/sink/internal/natsconn"
)

// The tests that need a server are in the module e2e.

// fixture copies a mirror that version 1 wrote, in two batches, after change has had a turn at
// the ledger's newest record. Never rewrite testdata/v1.
func fixture(t *testing.T, change func(*ledgerRecord)) (dir string) {
	dir = testq.Dir(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	if change == nil {
		return dir
	}
	ledger, err := os.ReadFile(filepath.Join(dir, LedgerName))
	require.NoError(t, err)
	var r ledgerRecord
	_, err = binary.Decode(ledger, binary.LittleEndian, &r)
	require.NoError(t, err)
	change(&r)
	_, err = binary.Encode(ledger, binary.LittleEndian, r)
	require.NoError(t, err)
	binary.LittleEndian.PutUint32(ledger[508:], crc32.Checksum(ledger[:508], crc32.MakeTable(crc32.Castagnoli)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, LedgerName), ledger, 0o600))
	return dir
}

func openFixture(dir string, opts ...Option) (*Mirror, error) {
	return Open(dir, "nats://host.invalid/EVENTS", append(opts, WithSubject("events.*"))...)
}

func TestALedgerIsTakenOverOnce(t *testing.T) {
	for name, change := range map[string]func(*ledgerRecord){
		"as it was written":       nil,
		"killed before its batch": func(r *ledgerRecord) { r.Before, r.After = r.After, place{9, 99, 9000} },
	} {
		dir := fixture(t, change)
		ledger, err := os.ReadFile(filepath.Join(dir, LedgerName))
		require.NoError(t, err)
		want := state{Source: natsconn.Hash("EVENTS events.*"), Created: 1000, End: place{3, 15, 3000}}
		for run := range 3 {
			m, err := openFixture(dir)
			require.NoError(t, err, name)
			assert.Equal(t, want, m.replica.state, name)
			assert.Equal(t, want.End.Sequence, m.Stats().Sequence)
			assert.NoFileExists(t, filepath.Join(dir, LedgerName))
			if run == 1 { // the mirror goes on, and then a power cut undoes the deletion
				require.NoError(t, m.replica.append([][]byte{[]byte("d")}, 20, 4000))
				want.End = place{4, 20, 4000}
				require.NoError(t, os.WriteFile(filepath.Join(dir, LedgerName), ledger, 0o600))
			}
			require.NoError(t, m.Close())
		}
		assert.Equal(t, []string{"a", "b", "c", "d"}, testq.ReadAll(t, dir))
	}
}

func TestALedgerThatCannotBeUsedIsKept(t *testing.T) {
	for _, c := range []struct {
		change func(*ledgerRecord)
		want   error
	}{
		{func(r *ledgerRecord) { r.Version++ }, queue.ErrUnsupported},
		{func(r *ledgerRecord) { r.Source++ }, ErrMismatch},
		{func(r *ledgerRecord) { r.After.Index++ }, ErrMismatch},
	} {
		dir := fixture(t, c.change)
		_, err := openFixture(dir, WithStartSequence(1))
		assert.ErrorIs(t, err, c.want)
		assert.FileExists(t, filepath.Join(dir, LedgerName))

		require.NoError(t, Detach(dir))
		m, err := openFixture(dir, WithStartSequence(8))
		require.NoError(t, err)
		assert.Equal(t, place{Index: 3, Sequence: 7}, m.replica.End)
		require.NoError(t, m.Close())
	}
}

func TestTheCheckpointKeepsItsLayout(t *testing.T) {
	value := state{Source: 2, Created: 3, End: place{4, 5, 6}}.encode()
	assert.Equal(t, "01"+"0200000000000000"+"0300000000000000"+"0400000000000000"+"0500000000000000"+"0600000000000000", hex.EncodeToString(value))
	value[0]++
	_, _, err := readState(t.TempDir(), []queue.Checkpoint{{Name: CheckpointName, Value: value}}, 4)
	assert.ErrorIs(t, err, queue.ErrUnsupported)
}

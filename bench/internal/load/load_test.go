package load

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChecksRefuseWhatWasNotSent(t *testing.T) {
	src := Fixed(64)
	src.TrustEnds()
	right := src.From(0).Next()
	require.True(t, src.From(0).Check(right))
	require.True(t, src.From(0).CheckEnds(right))
	require.True(t, src.From(1).CheckPrevious(right))
	assert.False(t, Fixed(64).CheckEnds(right), "the ends are trusted only on request")

	for i := range right {
		wrong := slices.Clone(right)
		wrong[i] ^= 1
		assert.False(t, src.From(0).Check(wrong), "byte %d", i)
		assert.False(t, src.From(1).CheckPrevious(wrong), "byte %d", i)
		assert.Equal(t, i >= 8 && i < 56, src.From(0).CheckEnds(wrong), "byte %d", i)
	}
	for _, wrong := range [][]byte{nil, right[:63], src.From(1).Next()} {
		assert.False(t, src.From(0).Check(wrong))
		assert.False(t, src.From(0).CheckEnds(wrong))
	}
}

func TestLogsGivesLinesWhateverTheirEnds(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "LICENSE"), []byte("no log\n"), 0o600))
	_, err := Logs(dir)
	require.ErrorContains(t, err, "no lines")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.log"), []byte("one\r\ntwo\nthree"), 0o600))
	src, err := Logs(dir)
	require.NoError(t, err)
	for _, want := range []string{"one", "two", "three", "one"} {
		assert.Equal(t, want, string(src.Next()))
	}
}

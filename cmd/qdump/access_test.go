package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASecretIsReadAsPeopleSaveIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	for _, text := range []string{"a b ", "a b \n", "\ufeffa b \r\n", "\na b \n  \n\n", "\xff\xfea\x00 \x00b\x00 \x00"} {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		secret, err := readSecret(file, "")
		assert.NoError(t, err)
		assert.Equal(t, "a b ", secret, "%q", text)
	}
}

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJSONEscapesWhatAPathWouldHide(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "é\u202e\u009b\x7f\U000e0041")
	run(t, "a\n", "append", dir)
	run(t, "", dir, "--name", "n")
	// Only damage brings a path into the JSON of info and verify.
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tailers", "n.pos"), bytes.Repeat([]byte("x"), 1024), 0o600))
	for _, args := range [][]string{{"info", dir, "--json"}, {"verify", dir, "--json"}, {dir, "--frames", "-o", "jsonl"}} {
		p := start(t, args...)
		p.wait()
		out := p.stdout.String()
		assert.NotRegexp(t, `[^\n -~é]`, out, args)
		assert.Regexp(t, `é\\+u202e`, out, args)
		assert.NoError(t, json.NewDecoder(strings.NewReader(out)).Decode(new(json.RawMessage)), args)
	}
}

package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
)

// The demo starts its own executable as the producer and the stage, which here is the test binary.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "-produce") || slices.Contains(os.Args, "-stage") {
		main()
		return
	}
	m.Run()
}

func TestDemoShowsItsFiguresAndCleansUp(t *testing.T) {
	qdump := filepath.Join(t.TempDir(), "qdump")
	built, err := exec.Command("go", "build", "-o", qdump, "../../cmd/qdump").CombinedOutput()
	require.NoError(t, err, "%s", built)

	var out strings.Builder
	parent := t.TempDir()
	require.NoError(t, demo(t.Context(), &out, qdump, parent, plan{fast: 5000, paced: 1000, staged: 120_000}))
	for _, want := range []string{"rate     5000 messages", "latency  1000 messages", "$ qdump info", "kill -9", "120000 answers, in order", "answers\tanswer to request 119999", "$ qdump verify"} {
		assert.Contains(t, out.String(), want)
	}
	left, err := os.ReadDir(parent)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestDemoSaysWhenQdumpIsMissing(t *testing.T) {
	err := demo(t.Context(), io.Discard, filepath.Join(t.TempDir(), "qdump"), t.TempDir(), plan{1, 1, 1})
	assert.ErrorContains(t, err, "name it with -qdump")
}

func TestTailerStopsWhenTheProducerFails(t *testing.T) {
	dir := t.TempDir()
	a, err := appender.Open(dir) // holds the lock that the producer needs
	require.NoError(t, err)
	defer a.Close()
	assert.ErrorContains(t, produceAndTail(t.Context(), io.Discard, dir, plan{1, 1, 1}), "the producer: exit status 1")
}

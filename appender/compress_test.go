package appender_test

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/layout"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
)

func isCompressed(path string) bool {
	b, _ := os.ReadFile(path)
	h, _ := layout.ParseHeader(b)
	return h.Compressed
}

func TestCompressAfterWaitsForTheAgeAndOutlastsAFullDisk(t *testing.T) {
	var full atomic.Bool
	full.Store(true)
	defer sys.Intercept(func(c sys.Call, do func() error) error {
		if full.Load() && c.Op == sys.OpWrite && strings.Contains(c.Path, "tmp-compress") {
			return syscall.ENOSPC
		}
		return do()
	})()
	dir, clock, log := testq.Dir(t), testq.NewClock(time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)), new(testq.Buffer)
	a := testq.Appender(t, dir, appender.WithCompressAfter(time.Hour), appender.WithClock(clock.Now), appender.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	for range 2 {
		testq.Fill(t, a, 1000)
		require.NoError(t, a.Roll())
		clock.Add(40 * time.Minute)
	}
	require.NoError(t, a.Sync())
	files := testq.Segments(t, dir)
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "no space left") }, 3*time.Minute, 10*time.Millisecond)
	full.Store(false)
	require.Eventually(t, func() bool { return isCompressed(files[0]) }, 3*time.Minute, 10*time.Millisecond)
	testq.Fill(t, a, 1)
	require.NoError(t, a.Close())
	require.False(t, isCompressed(files[1]))
	testq.Expect(t, testq.Tailer(t, dir), 0, 2001)
}

func TestAShortRunCompressesOneSegmentAndTheDefaultNone(t *testing.T) {
	dir, noise := testq.Dir(t), make([]byte, 100_000)
	rand.Read(noise)
	a := testq.Appender(t, dir)
	_, err := a.Append(noise) // an older segment that does not shrink must not use up the run
	require.NoError(t, errors.Join(err, a.Close()))
	testq.Write(t, dir, 10_000)
	testq.Write(t, dir, 1)
	lines := testq.Segments(t, dir)[1]
	require.False(t, isCompressed(lines))
	testq.Write(t, dir, 1, appender.WithCompressAfter(0))
	require.True(t, isCompressed(lines))

	_, err = appender.Open(dir, appender.WithCompressAfter(-time.Second))
	require.ErrorContains(t, err, "negative")
}

func TestTheCopyThatCompressionWritesStaysWithinTheSizeLimit(t *testing.T) {
	dir, msg := testq.Dir(t), make([]byte, 1000)
	a := testq.Appender(t, dir)
	for range 3000 {
		rand.Read(msg[:500])
		_, err := a.Append(msg)
		require.NoError(t, err)
	}
	require.NoError(t, a.Close())
	var peak atomic.Int64
	defer sys.Intercept(func(c sys.Call, do func() error) error {
		err := do()
		if c.Op == sys.OpWrite && strings.Contains(c.Path, "tmp-compress") {
			peak.Store(max(peak.Load(), diskUse(dir)))
		}
		return err
	})()
	const limit = 4 << 20
	testq.Write(t, dir, 0, maxBytes(limit), appender.WithCompressAfter(0))
	require.LessOrEqual(t, peak.Load(), int64(limit))
	require.Zero(t, testq.Info(t, dir).First, "nothing is deleted to make room for a copy")

	leftover := filepath.Join(dir, ".chronq-tmp-compress-killed")
	a = testq.Appender(t, dir, maxBytes(2*limit))
	require.NoError(t, os.WriteFile(leftover, msg, 0o600))
	require.NoError(t, a.Close())
	require.NoFileExists(t, leftover)

	testq.Write(t, dir, 0, maxBytes(2*limit), appender.WithCompressAfter(0))
	require.True(t, isCompressed(testq.Segments(t, dir)[0]))
}

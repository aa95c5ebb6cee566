package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/sink/mirror"
)

// These tests intercept the calls of the whole process, and so are not parallel.

type files map[string][]byte

func readFiles(dir string) files {
	all := files{}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if data, err := os.ReadFile(filepath.Join(dir, e.Name())); err == nil {
			all[e.Name()] = data
		}
	}
	return all
}

// powerCuts records what could be left of a directory if the power failed just before each sync.
// The queue's own tests cover its torn pages. Here the question is whether the mirror resumes at the right place.
type powerCuts struct {
	dir    string
	mu     sync.Mutex
	synced files
	left   map[string]files // by their contents
}

func (p *powerCuts) intercept(c sys.Call, do func() error) error {
	if !strings.HasPrefix(c.Path, p.dir) {
		return do()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	name := filepath.Base(c.Path)
	switch c.Op {
	case sys.OpRename:
		p.synced[filepath.Base(c.NewPath)] = p.synced[name]
	case sys.OpSync, sys.OpSyncRange:
		cached := readFiles(p.dir)
		p.record(cached)
		p.synced[name] = cached[name]
		return nil
	}
	return do()
}

func (p *powerCuts) record(cached files) {
	lost := files{}
	for name := range cached {
		lost[name] = p.synced[name]
	}
	for _, left := range []files{lost, cached} {
		p.left[fmt.Sprintf("%s", left)] = left
	}
}

func TestMirrorResumesAfterAPowerCutAtAnyStep(t *testing.T) {
	h, dir := newHub(t), testq.Dir(t)
	opts := []mirror.Option{mirror.WithSubject("live"), mirror.WithAppender(appender.WithSegmentSize(4096))}
	h.mustCatchUp(t, dir, opts...)
	cuts := &powerCuts{dir: dir, synced: readFiles(dir), left: map[string]files{}}
	func() {
		defer sys.Intercept(cuts.intercept)()
		m, err := mirror.Open(dir, h.url("S"), opts...)
		require.NoError(t, err)
		for n := 0; n < 450; n += 150 { // enough to roll
			h.publishWithHoles(t, n, n+150)
			require.NoError(t, m.CatchUp(t.Context()))
		}
		require.NoError(t, m.Close())
	}()
	h.publishWithHoles(t, 450, 460)

	testq.SkipSyncs(t)
	ends := map[uint64]bool{}
	for _, left := range cuts.left {
		dir := t.TempDir()
		for name, data := range left {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
		ends[h.mustCatchUp(t, dir, opts...).Mirrored] = true
		same(t, messages(0, 460), testq.ReadAll(t, dir))
	}
	t.Logf("%d states, with %d different ends", len(cuts.left), len(ends))
	assert.GreaterOrEqual(t, len(ends), 4)
}

func TestMirrorAcknowledgesOnlyWhatIsDurable(t *testing.T) {
	for _, retention := range []jetstream.RetentionPolicy{jetstream.InterestPolicy, jetstream.WorkQueuePolicy} {
		h, dir := newHub(t, withRetention(retention)), testq.Dir(t)
		h.mustCatchUp(t, dir)
		h.publish(t, "live", messages(0, 10)...)
		restore := sys.Intercept(func(c sys.Call, do func() error) error {
			if c.Op == sys.OpSyncRange && queueEnd(dir) > 0 {
				time.Sleep(50 * time.Millisecond) // for an early acknowledgement to arrive
				return syscall.EIO
			}
			return do()
		})
		m, err := mirror.Open(dir, h.url("S"))
		require.NoError(t, err)
		assert.ErrorIs(t, m.Run(t.Context()), syscall.EIO)
		assert.Error(t, m.Close())
		restore()
		assert.Equal(t, 10, h.held(t), retention)

		h.mustCatchUp(t, dir)
		same(t, messages(0, 10), testq.ReadAll(t, dir))
		eventually(t, func() bool { return h.held(t) == 0 }, retention.String())
	}
}

func TestMirrorWaitsOutAFullDisk(t *testing.T) {
	h, dir := newHub(t), testq.Dir(t)
	h.publish(t, "live", "small")
	h.mustCatchUp(t, dir)
	var log testq.Buffer
	m, err := mirror.Open(dir, h.url("S"), mirror.WithLogger(log.Logger()))
	require.NoError(t, err)
	var full atomic.Bool
	full.Store(true)
	defer sys.Intercept(func(c sys.Call, do func() error) error {
		if c.Op == sys.OpReserve && full.Load() {
			return syscall.ENOSPC
		}
		return do()
	})()
	want := []string{"small", strings.Repeat("x", 1<<20), strings.Repeat("y", 1<<20), "last"}
	h.publish(t, "live", want[1:]...)
	ended := make(chan error)
	go func() { ended <- m.CatchUp(t.Context()) }()
	eventually(t, func() bool { return m.Stats().Failures >= 3 })
	assert.ErrorIs(t, m.Stats().Err, syscall.ENOSPC)
	assert.NotContains(t, log.String(), "mirroring again")
	full.Store(false)
	require.NoError(t, <-ended)
	require.NoError(t, m.Close())
	same(t, want, testq.ReadAll(t, dir))
}

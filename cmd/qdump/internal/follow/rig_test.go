package follow

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/internal/packed"
	"github.com/chronq/chronq/queue"
)

// rig runs a Follower step by step on real files. Its queue is a list of batches, so a test can take back any number of them.
type rig struct {
	t        *testing.T
	dir      string
	patterns []string
	from     Start
	prepare  func(*ingest.Job)
	goneTime time.Duration
	follower *Follower

	mu      sync.Mutex
	batches []storedBatch
	notes   []string
	full    bool
}

type storedBatch struct {
	msgs    []string
	changes []appender.Checkpoint
}

func newRig(t *testing.T, patterns ...string) *rig {
	t.Parallel()
	r := &rig{t: t, dir: t.TempDir(), patterns: patterns, prepare: func(*ingest.Job) {}}
	t.Cleanup(r.kill)
	return r
}

func (r *rig) append(_ time.Time, msgs []byte, changes []appender.Checkpoint) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.full {
		return syscall.ENOSPC
	}
	b := storedBatch{changes: changes}
	for msg := range packed.All(msgs) {
		b.msgs = append(b.msgs, string(msg))
	}
	r.batches = append(r.batches, b)
	return nil
}

func (r *rig) notef(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, strings.ReplaceAll(fmt.Sprintf(format, args...), r.dir+"/", ""))
}

func (r *rig) setFull(full bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.full = full
}

func (r *rig) stored() (msgs []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range r.batches {
		msgs = append(msgs, b.msgs...)
	}
	return msgs
}

func (r *rig) said() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.notes, "\n")
}

func (r *rig) checkpoints() []queue.Checkpoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	latest := map[string]queue.Checkpoint{}
	for _, b := range r.batches {
		for _, c := range b.changes {
			if latest[c.Name] = (queue.Checkpoint{Name: c.Name, Value: c.Value}); c.Remove {
				delete(latest, c.Name)
			}
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b queue.Checkpoint) int { return strings.Compare(a.Name, b.Name) })
}

func (r *rig) start() {
	job := &ingest.Job{Notef: r.notef, Writer: &ingest.Writer{Append: r.append, MaxCount: 3, MaxBytes: 4096, Notef: r.notef}}
	r.prepare(job)
	job.Writer.Start(context.Background())
	var paths []string
	for _, p := range r.patterns {
		paths = append(paths, r.path(p))
	}
	f, err := New(job, r.path("queue"), paths, r.from, r.checkpoints())
	require.NoError(r.t, err)
	f.watcher, f.quietTime = &watcher{done: make(chan struct{})}, 300*time.Millisecond
	f.goneTime = r.goneTime
	f.messagesSince = func(time.Time) iter.Seq[[]byte] {
		return func(yield func([]byte) bool) {
			_ = slices.ContainsFunc(r.stored(), func(msg string) bool { return !yield([]byte(msg)) })
		}
	}
	require.NoError(r.t, f.publishRemovals())
	r.follower = f
}

func (r *rig) kill() {
	if r.follower != nil {
		r.follower.job.Writer.Fail(queue.ErrClosed)
		r.follower.close()
		r.follower = nil
	}
}

// step scans and reads once, and starts the follower if need be.
func (r *rig) step() {
	if r.follower == nil {
		r.start()
	}
	r.follower.nextScan = time.Time{}
	_, _, err := r.follower.step(context.Background())
	require.NoError(r.t, err)
}

func (r *rig) until(what string, happened func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		if r.step(); happened() {
			return
		}
		if time.Now().After(deadline) {
			require.FailNow(r.t, "waited in vain until "+what, "stored %.60q\n%s", r.stored(), r.said())
		}
	}
}

// expect steps until the queue holds these messages, given with "|" between them, and sees that no more come.
func (r *rig) expect(msgs string) {
	r.t.Helper()
	want := strings.FieldsFunc(msgs, func(c rune) bool { return c == '|' })
	r.until("it has "+msgs[max(0, len(msgs)-200):], func() bool { return len(r.stored()) >= len(want) })
	for range 3 {
		r.step()
	}
	require.Equal(r.t, msgs, strings.Join(r.stored(), "|"), r.said())
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) open(name string, flag int) *os.File {
	file, err := os.OpenFile(r.path(name), os.O_WRONLY|os.O_CREATE|flag, 0o600)
	require.NoError(r.t, err)
	return file
}

func (r *rig) writeTo(file *os.File, text string) {
	_, err := file.WriteString(text)
	require.NoError(r.t, err)
}

func (r *rig) write(name, text string) {
	file := r.open(name, os.O_APPEND)
	defer file.Close()
	r.writeTo(file, text)
}

func (r *rig) read(name string) string {
	data, err := os.ReadFile(r.path(name))
	require.NoError(r.t, err)
	return string(data)
}

// awaitClockTick waits until a new write would get a later time than the file has. Times are all that
// tells copies apart, and older kernels advance them only every few milliseconds.
func (r *rig) awaitClockTick(name string) {
	info, err := os.Stat(r.path(name))
	require.NoError(r.t, err)
	time.Sleep(time.Until(info.ModTime().Add(12 * time.Millisecond)))
}

func (r *rig) seesWriters(name string) bool {
	file, err := os.Open(r.path(name))
	require.NoError(r.t, err)
	defer file.Close()
	return writersOf(file) != unknownWriters
}

func (r *rig) rename(from, to string) { require.NoError(r.t, os.Rename(r.path(from), r.path(to))) }
func (r *rig) remove(name string)     { require.NoError(r.t, os.Remove(r.path(name))) }
func (r *rig) truncate(name string)   { require.NoError(r.t, os.Truncate(r.path(name), 0)) }
func (r *rig) copy(from, to string)   { r.write(to, r.read(from)) }

// compress does as gzip does, which gives the copy the time of the original.
func (r *rig) compress(name string) {
	info, err := os.Stat(r.path(name))
	require.NoError(r.t, err)
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.HuffmanOnly)
	_, err = w.Write([]byte(r.read(name)))
	require.NoError(r.t, errors.Join(err, w.Close()))
	r.write(name+".gz", out.String())
	require.NoError(r.t, os.Chtimes(r.path(name+".gz"), info.ModTime(), info.ModTime()))
	r.remove(name)
}

// shift makes room for NAME.1.
func (r *rig) shift(name string) {
	for n := 40; n > 0; n-- {
		for _, ending := range []string{"", ".gz"} {
			_ = os.Rename(r.path(fmt.Sprint(name, ".", n, ending)), r.path(fmt.Sprint(name, ".", n+1, ending)))
		}
	}
}

// rotations are the ways in which logrotate can be set up.
var rotations = map[string]func(r *rig, name string){
	"create":                    rotateByRenaming,
	"copytruncate":              rotateByCopying,
	"compress":                  func(r *rig, name string) { rotateByRenaming(r, name); r.compress(name + ".1") },
	"copytruncate and compress": func(r *rig, name string) { rotateByCopying(r, name); r.compress(name + ".1") },
	"delaycompress": func(r *rig, name string) {
		if _, err := os.Stat(r.path(name + ".1")); err == nil {
			r.compress(name + ".1")
		}
		rotateByRenaming(r, name)
	},
}

func rotateByRenaming(r *rig, name string) {
	r.shift(name)
	r.rename(name, name+".1")
	r.write(name, "")
}

func rotateByCopying(r *rig, name string) {
	r.shift(name)
	r.copy(name, name+".1")
	r.truncate(name)
	r.awaitClockTick(name)
}

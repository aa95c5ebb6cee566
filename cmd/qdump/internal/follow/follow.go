// Package follow reads log files as they grow and rotate, for qdump append --follow.
// It stores each line once, through restarts, kills and power cuts.
//
// A followed path, and the files that rotation has moved away from it, are a family. Each file of a
// family is a logFile, which has checkpoints in the queue. They are appended together with
// the file's messages, say where the next message starts, and hold a fingerprint of the content.
// A file is known by that fingerprint: its inode only says where to look first.
//
// One goroutine does all the work, in two steps that alternate:
//
//   - A scan (scan.go) lists the directories (listing.go), and finds each known file again: under a new name
//     by its inode (identify.go), or in a copy that may be compressed (copies.go). Then it decides which of
//     the other files are new (plan.go), and adds those (admit.go).
//   - A turn reads the files of one family, oldest first (read.go).
//
// Scans repeat at an interval, which works on every file system. On Linux, inotify brings them and the turns forward.
// While the disk is full only the scans go on. They keep new files open, so that a later rotation cannot delete them unread.
package follow

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/queue"
)

const (
	// The interval between scans grows with the number of names, so that an idle follower takes a fixed small share of a core.
	scanEvery, scanTimePerFile, scanTimePerName = 100 * time.Millisecond, 2 * time.Millisecond, 100 * time.Microsecond
	// gather is the pause after reading all there was. Without it, each line of a busy log would be a batch of its own.
	gather = 10 * time.Millisecond
	// maxFiles leaves some of a queue's checkpoints to others.
	maxFiles = 30_000
	// spareDescriptors are left to the appender and to the metrics server.
	spareDescriptors = 96
)

// Start says where reading begins in the files that exist when a Follower starts.
type Start int

const (
	Saved      Start = iota // at the checkpoint, or else at the beginning
	SavedOrEnd              // at the checkpoint, or at the end if the queue has never followed the path or pattern
	Beginning
	End
)

// Follower follows files into one queue. Only Status may be called during Run.
type Follower struct {
	job      *ingest.Job
	queueDir string
	patterns []*pattern
	families map[string]*family // by absolute path
	logs     int                // in all families
	removed  []string           // checkpoints that are yet to be removed
	watcher  *watcher
	buf      []byte

	openFiles, maxOpenFiles int
	// quietTime is how long a rotated file gets for late lines, if its writer may still have it open.
	quietTime time.Duration
	// goneTime is how long a file that has left a glob keeps its place, in case it comes back.
	goneTime time.Duration
	goneKept int // how many such files the present scan has kept

	// These two are for the search after a power cut. Tests replace them.
	messagesSince func(time.Time) iter.Seq[[]byte]
	bootTime      int64

	nextScan, earliestScan time.Time
	scanned                bool

	mu                             sync.Mutex // guards changes of families against Status
	lostFiles, lostBytes, badLines atomic.Int64
}

// family is a followed path with the files that are or were at it.
type family struct {
	path    string   // absolute
	shown   string   // as the user would write it
	pattern *pattern // nil for a path that only earlier runs followed
	logs    []*logFile

	// firstTime lasts from the start until the family's files are admitted, if the queue has never followed it.
	firstTime    bool
	due          bool       // a turn may find something to do
	wakeAt       time.Time  // when a timeout makes it due; zero for never
	waitingSince time.Time  // since when admit has waited for a rotation to finish
	dirGoneSince time.Time  // since when its directory has been missing
	copiesOfLive []fileStat // of the rotated names that were found to hold copies of the live file
	trouble      string     // what was last reported about the path

	lag      atomic.Int64
	readable atomic.Bool
	vacant   atomic.Bool // a glob once matched the path, and all its files are gone
}

// New returns a follower of paths, each of which may be a glob. It goes on from the
// checkpoints of the queue in queueDir, and hands its messages to the job's writer.
func New(job *ingest.Job, queueDir string, paths []string, start Start, saved []queue.Checkpoint) (*Follower, error) {
	f := &Follower{job: job, families: map[string]*family{}, buf: make([]byte, ingest.ChunkBytes), quietTime: 8 * time.Second}
	f.goneTime, f.messagesSince, f.bootTime = time.Hour, f.readQueue, bootTime()
	var err error
	if f.queueDir, err = filepath.Abs(queueDir); err != nil {
		return nil, err
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return nil, fmt.Errorf("cannot get the limit on open files: %w", err)
	}
	f.maxOpenFiles = int(min(limit.Cur, maxFiles)) - spareDescriptors
	for _, path := range paths {
		p, err := newPattern(path)
		if err != nil {
			return nil, err
		}
		f.patterns = append(f.patterns, p)
	}
	return f, f.load(saved, start)
}

// Run follows until ctx ends or the writer fails. It leaves an unfinished line or block to the next run.
func (f *Follower) Run(ctx context.Context) error {
	f.watcher = newWatcher()
	defer f.close()
	if err := f.publishRemovals(); err != nil { // the checkpoints that Start overrules
		return err
	}
	timer := time.NewTimer(0)
	for ctx.Err() == nil {
		wakeAt, hasRead, err := f.step(ctx)
		if err != nil {
			return err
		}
		if hasRead && time.Until(wakeAt) > 0 {
			time.Sleep(gather)
		}
		timer.Reset(time.Until(wakeAt))
		select {
		case events := <-f.watcher.events:
			f.handle(events)
		case <-f.job.Writer.Blocked():
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// step scans if that is due, and gives a turn to each family that needs one. It returns when to call it again.
func (f *Follower) step(ctx context.Context) (wakeAt time.Time, hasRead bool, err error) {
	if began := time.Now(); !began.Before(f.nextScan) {
		f.nextScan = began.Add(time.Hour)
		interval, err := f.scan()
		if err != nil {
			return wakeAt, false, err
		}
		// However many events ask for scans, those take at most a fifth of the time.
		now := time.Now()
		f.earliestScan = now.Add(min(max(gather/2, 4*now.Sub(began)), interval))
		if f.nextScan.Before(now) {
			f.nextScan = f.earliestScan
		} else {
			f.nextScan = now.Add(interval)
		}
	}
	var changed []*logFile
	now := time.Now()
	wakeAt = f.nextScan
	for _, fam := range f.families {
		if fam.due = fam.due || !fam.wakeAt.IsZero() && !now.Before(fam.wakeAt); fam.due {
			if ctx.Err() != nil || f.job.Writer.Blocked() != nil {
				return f.nextScan, false, nil
			}
			if changed, err = f.turn(fam, changed); err != nil {
				return wakeAt, false, err
			}
			hasRead = true
		}
		if fam.due {
			wakeAt = now
		} else if !fam.wakeAt.IsZero() {
			wakeAt = earlier(wakeAt, fam.wakeAt)
		}
	}
	return earlier(wakeAt, f.nextScan), hasRead, f.save(slices.DeleteFunc(changed, func(l *logFile) bool { return !l.changed }))
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func (f *Follower) scanSoon() { f.nextScan = earlier(f.nextScan, f.earliestScan) }

func (f *Follower) handle(events []event) {
	for _, e := range events {
		if fam := f.watcher.families[e.watch]; fam != nil {
			fam.due = true
			continue
		}
		if dir, isDir := f.watcher.dirs[e.watch]; e.overflow || isDir && f.concerns(filepath.Join(dir, e.name)) {
			f.scanSoon()
		}
	}
}

func (f *Follower) close() {
	for _, fam := range f.families {
		for _, l := range fam.logs {
			l.watch = 0 // they all end with the watcher
			f.closeFile(l)
			l.parser.Close()
		}
	}
	f.watcher.close()
}

// lose reports and counts input that can no longer be read. bytes is as much of it as is known.
func (f *Follower) lose(bytes int64, format string, args ...any) {
	f.lostFiles.Add(1)
	f.lostBytes.Add(bytes)
	f.job.Notef(format, args...)
}

// Status is the state of a Follower at one moment.
type Status struct {
	Paths []PathStatus
	// LostFiles counts the files that went away, or may have, before they were read to their end.
	// LostBytes is as much of that as is known, and BadLines were reported and skipped.
	LostFiles, LostBytes, BadLines int64
}

// PathStatus is the state of one followed path.
type PathStatus struct {
	Path     string
	Lag      int64 // bytes that are yet to be read, in its rotated files too
	Readable bool
}

// Status never waits for a file or for the queue.
func (f *Follower) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := Status{LostFiles: f.lostFiles.Load(), LostBytes: f.lostBytes.Load(), BadLines: f.badLines.Load()}
	for _, fam := range f.families {
		if fam.pattern != nil && !fam.vacant.Load() {
			s.Paths = append(s.Paths, PathStatus{fam.shown, fam.lag.Load(), fam.readable.Load()})
		}
	}
	return s
}

// familyAt returns the family of an absolute path, and creates it if need be.
func (f *Follower) familyAt(path string) *family {
	if fam := f.families[path]; fam != nil {
		return fam
	}
	fam := &family{path: path, shown: path}
	if i := slices.IndexFunc(f.patterns, func(p *pattern) bool { return p.matches(path) }); i >= 0 {
		fam.pattern = f.patterns[i]
		fam.shown, fam.firstTime = fam.pattern.show(path), fam.pattern.isNew && !f.scanned
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.families[path] = fam
	return fam
}

// newest returns the file that is at the path, or was there last. It is nil if there has been none.
func (fam *family) newest() *logFile {
	if len(fam.logs) == 0 {
		return nil
	}
	return fam.logs[len(fam.logs)-1]
}

// live returns the file that is at the path, or nil.
func (fam *family) live() *logFile {
	for _, l := range slices.Backward(fam.logs) {
		if l.role == live {
			return l
		}
	}
	return nil
}

package follow

import (
	"io"
	"os"
	"slices"
	"time"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

// logFile is one file's content and how far it has been read. It stays the same logFile when the
// content moves to another name, or into a copy.
type logFile struct {
	family *family
	key    string // in the names of its checkpoints
	parser *ingest.Parser

	// The checkpoints hold these, and the parser's place. Times are in Unix nanoseconds.
	fingerprint    fingerprint // reaches at least to position
	inode, born    int64
	since          int64 // the files that followed this one at the path were written at or after this time
	notBefore      int64 // no copy of this file has an earlier time, and the files that were rotated before it do
	modified       int64 // the file's time when its last bytes were read
	knownSize      int64 // the most that the file was seen to hold
	compressedSize int64 // the size at which a compressed file was last read to its end, or 0
	anchors        [2]anchor
	finished       bool // it was rotated, and is read to its end
	gone           bool // it was not found again, and that has been reported
	ignored        bool // it was rotated before the first run; it is known only so that it is never taken for new
	truncated      bool // it left the path by a truncation, so the next file keeps its encoding
	ownName        bool // a pattern matched it under a rotated name, which its messages carry as their path

	unseen  bool   // it comes from a checkpoint, and this run has not found it yet
	saved   []byte // the value of the checkpoint that seldom changes; nil until it has one
	changed bool   // its checkpoints are out of date

	path       string // where the last scan found it
	origin     string // as in that entry
	dir        fileID // the directory that its family had then
	leftBehind bool   // another directory has taken the place of that one
	role       role
	matched    bool     // a pattern names that path
	number     int      // the N of app.log.N, or 0
	stat       fileStat // the latest
	verified   fileStat // as it was when it last matched the fingerprint
	emptyAt    fileStat // as it was when it last held nothing but zeros
	damage     error    // what ended the decompression early
	copy       fileStat // of a copy that was found while the deleted original is still open

	file         *os.File      // nil while it is closed
	watch        int           // 0 for none
	decompressed io.ReadCloser // reads on from position
	position     int64         // of the next byte for the parser
	lastActive   time.Time     // when it last had data, or changed its role
}

// add makes l the newest file of a family. Its next message starts at place.
func (f *Follower) add(fam *family, l *logFile, place ingest.Place) {
	l.family, l.lastActive = fam, time.Now()
	fam.logs = append(fam.logs, l)
	f.logs++
	f.startAt(l, place)
}

func (f *Follower) startAt(l *logFile, place ingest.Place) {
	place.Offset = max(place.Offset, l.fingerprint.start)
	p := f.job.NewParser(l.family.shown, place)
	p.SkipZeros, p.Checkpoints = true, l.checkpoints
	// To stop at a bad line would be to stop there again after every restart.
	var lastNote time.Time
	p.Skip = func(bad *ingest.InputError) {
		if f.badLines.Add(1); time.Since(lastNote) > time.Second {
			lastNote = time.Now()
			f.job.Notef("%s: skipped the line at byte %d: %v", p.Name, bad.Offset, bad.Err)
		}
	}
	l.parser, l.position = p, place.Offset
}

// moveLast makes a known file the newest of a family, which may be its own.
func (f *Follower) moveLast(l *logFile, fam *family) {
	if l.family == fam && fam.newest() == l {
		return
	}
	l.family.logs = slices.DeleteFunc(l.family.logs, func(other *logFile) bool { return other == l })
	fam.logs = append(fam.logs, l)
	if l.family, l.changed = fam, true; l.watch != 0 {
		f.watcher.families[l.watch] = fam
	}
}

// forget drops a file and its checkpoint.
func (f *Follower) forget(l *logFile) {
	f.closeFile(l)
	l.parser.Close()
	l.family.logs = slices.DeleteFunc(l.family.logs, func(other *logFile) bool { return other == l })
	f.logs--
	if l.changed = false; l.saved != nil {
		f.removeFile(l.key)
	}
}

// keepOpen gives l an open file in place of the one it had.
func (f *Follower) keepOpen(l *logFile, file *os.File) {
	f.closeFile(l)
	l.file = file
	f.openFiles++
	f.watcher.watchFile(l)
}

func (f *Follower) closeFile(l *logFile) {
	if l.file == nil {
		return
	}
	l.closeDecompressor()
	f.watcher.unwatchFile(l)
	l.file.Close()
	l.file = nil
	f.openFiles--
}

// spareDescriptor closes a file that its name leads to, if too many are open. It is opened again when it changes.
func (f *Follower) spareDescriptor(l *logFile) {
	if f.openFiles > f.maxOpenFiles && l.role != unlisted && l.decompressed == nil {
		f.closeFile(l)
	}
}

func (l *logFile) closeDecompressor() {
	if l.decompressed != nil {
		l.decompressed.Close()
		l.decompressed = nil
	}
}

// isMissing reports whether the content has to be searched for.
func (l *logFile) isMissing() bool { return l.role == unlisted && l.file == nil && !l.gone }

func (l *logFile) isOpen() bool { return l.file != nil }

// needsFingerprint reports whether a file that has been empty may have got its first bytes.
func (l *logFile) needsFingerprint(now fileStat) bool {
	return l.fingerprint.length() == 0 && !l.ignored && now.size > 0 && now != l.emptyAt
}

// unread returns how many bytes are left. For a compressed file it can only give the size on disk.
func (l *logFile) unread() int64 {
	switch {
	case l.ignored || l.gone || l.isMissing() || l.fingerprint.length() == 0:
		return 0
	case !isCompressed(l.path):
		return max(0, l.stat.size-l.position)
	case l.compressedSize != l.stat.size:
		return l.stat.size
	}
	return 0
}

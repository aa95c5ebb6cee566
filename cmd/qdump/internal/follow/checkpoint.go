package follow

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/chronq/chronq/appender"
	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
	"github.com/chronq/chronq/queue"
)

// A file has two checkpoints: one for what seldom changes, and a small one that goes with every batch.
// A pattern has one, for the time at which it was first followed. docs/format.md has their layout.
const (
	filePrefix, progressPrefix, patternPrefix = "follow:", "follow@", "follow-since:"
	checkpointVersion                         = 1
	// changesPerBatch keeps the batches that carry only checkpoints small.
	changesPerBatch = 256
)

func newFileKey() string { return fmt.Sprintf("%012x", rand.Uint64()>>16) }

func (p *pattern) checkpointName() string {
	sum := sha256.Sum256([]byte(p.path))
	return fmt.Sprintf("%s%x", patternPrefix, sum[:8])
}

// fields are the variables that one checkpoint holds. Its value is the version, a byte of flags, the numbers and the sums.
type fields struct {
	flags   []*bool
	numbers []*int64 // each is stored as a varint of its difference from the one before
	sums    []*uint32
}

func (l *logFile) fileFields(encoding *int64) fields {
	p, a := &l.fingerprint, &l.anchors
	return fields{
		[]*bool{&l.gone, &l.ignored, &l.ownName, &l.truncated},
		[]*int64{encoding, &l.inode, &l.compressedSize, &p.start, &a[0].offset, &a[1].offset, &l.born, &l.notBefore, &a[0].time, &a[1].time},
		[]*uint32{&p.heads[0], &p.heads[1], &p.heads[2], &p.heads[3]},
	}
}

func (l *logFile) progressFields(place *ingest.Place) fields {
	p := &l.fingerprint
	return fields{
		[]*bool{&place.Begun, &place.Joining, &l.finished},
		[]*int64{&place.Offset, &p.end, &l.knownSize, &l.modified, &l.since},
		[]*uint32{&p.sum, &p.tailSum},
	}
}

func (f fields) encode() []byte {
	value := append(make([]byte, 0, 64), checkpointVersion, 0)
	for i, flag := range f.flags {
		if *flag {
			value[1] |= 1 << i
		}
	}
	var previous int64
	for _, n := range f.numbers {
		value, previous = binary.AppendVarint(value, *n-previous), *n
	}
	for _, sum := range f.sums {
		value = binary.LittleEndian.AppendUint32(value, *sum)
	}
	return value
}

// decode sets the variables, and returns what follows them in value.
func (f fields) decode(value []byte) (rest []byte, ok bool) {
	if len(value) < 2 || value[0] != checkpointVersion {
		return nil, false
	}
	for i, flag := range f.flags {
		*flag = value[1]&(1<<i) != 0
	}
	value = value[2:]
	var previous int64
	for _, n := range f.numbers {
		difference, size := binary.Varint(value)
		if size <= 0 {
			return nil, false
		}
		*n, previous, value = previous+difference, previous+difference, value[size:]
	}
	if len(value) < 4*len(f.sums) {
		return nil, false
	}
	for _, sum := range f.sums {
		*sum, value = binary.LittleEndian.Uint32(value), value[4:]
	}
	return value, true
}

// checkpoints returns the changes that bring the queue up to date with l. They must go to the writer at once.
func (l *logFile) checkpoints() []appender.Checkpoint {
	place := l.parser.Place()
	encoding := int64(place.Encoding)
	changes := []appender.Checkpoint{{Name: progressPrefix + l.key, Value: l.progressFields(&place).encode()}}
	if value := append(l.fileFields(&encoding).encode(), l.family.path...); !bytes.Equal(value, l.saved) {
		changes, l.saved = append(changes, appender.Checkpoint{Name: filePrefix + l.key, Value: value}), value
	}
	l.changed = false
	return changes
}

func (l *logFile) decode(file, progress []byte) (place ingest.Place, path string, ok bool) {
	var encoding int64
	rest, fileOK := l.fileFields(&encoding).decode(file)
	_, progressOK := l.progressFields(&place).decode(progress)
	p := &l.fingerprint
	place.Encoding = ingest.Encoding(encoding)
	return place, string(rest), fileOK && progressOK && len(rest) > 0 && place.Encoding <= ingest.UTF16BE &&
		0 <= p.start && p.start <= p.end && 0 <= place.Offset && place.Offset <= p.end
}

// load rebuilds the patterns' times and the families from the queue's checkpoints.
func (f *Follower) load(saved []queue.Checkpoint, start Start) error {
	values := make(map[string][]byte, len(saved))
	for _, c := range saved {
		values[c.Name] = c.Value
	}
	resume := start == Saved || start == SavedOrEnd
	followed := map[string]bool{}
	for _, p := range f.patterns {
		_, ok := fields{numbers: []*int64{&p.since}}.decode(values[p.checkpointName()])
		if p.saved = ok && resume; !p.saved {
			p.since, p.isNew, p.skipExisting = time.Now().UnixNano(), true, start == End || start == SavedOrEnd
		}
		followed[p.checkpointName()] = true
	}
	for _, c := range saved {
		if key, isFile := strings.CutPrefix(c.Name, filePrefix); isFile {
			if err := f.loadFile(key, c.Value, values[progressPrefix+key], resume); err != nil {
				return err
			}
		} else if key, isProgress := strings.CutPrefix(c.Name, progressPrefix); isProgress && values[filePrefix+key] == nil {
			f.removeFile(key)
		} else if strings.HasPrefix(c.Name, patternPrefix) && !followed[c.Name] {
			if path, ok := (fields{numbers: []*int64{new(int64)}}).decode(c.Value); ok && !anyFileMatches(string(path)) {
				f.removed = append(f.removed, c.Name)
			}
		}
	}
	for _, fam := range f.families {
		slices.SortFunc(fam.logs, func(a, b *logFile) int { return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.born, b.born)) })
	}
	return nil
}

func (f *Follower) loadFile(key string, file, progress []byte, resume bool) error {
	l := &logFile{key: key, saved: file, unseen: true}
	place, path, ok := l.decode(file, progress)
	switch {
	case !ok && progress != nil && resume:
		return fmt.Errorf("a newer qdump or another program wrote the checkpoint %q; to do without it, use --from start or --from end", filePrefix+key)
	case !ok || !resume && f.familyAt(path).pattern != nil:
		f.removeFile(key)
		return nil
	case !l.finished:
		l.compressedSize = 0 // the checkpoint may come from the middle of the last chunk
	}
	f.add(f.familyAt(path), l, place)
	l.family.firstTime = false
	return nil
}

func (f *Follower) removeFile(key string) {
	f.removed = append(f.removed, filePrefix+key, progressPrefix+key)
}

func anyFileMatches(pattern string) bool {
	paths, _ := filepath.Glob(pattern)
	_, err := os.Lstat(pattern)
	return len(paths) > 0 || err == nil
}

// save publishes the checkpoints that changed without a message to carry them, and then removes those that are due for that.
// A new pattern's goes last: until it is there, a restart counts as the first run.
func (f *Follower) save(logs []*logFile) error {
	for some := range slices.Chunk(logs, changesPerBatch/2) {
		var changes []appender.Checkpoint
		for _, l := range some {
			changes = append(changes, l.checkpoints()...)
		}
		if err := f.job.Writer.Change(changes...); err != nil {
			return err
		}
	}
	for _, p := range f.patterns {
		if !p.saved {
			p.saved = true
			value := append(fields{numbers: []*int64{&p.since}}.encode(), p.path...)
			if err := f.job.Writer.Change(appender.Checkpoint{Name: p.checkpointName(), Value: value}); err != nil {
				return err
			}
		}
	}
	return f.publishRemovals()
}

func (f *Follower) publishRemovals() error {
	for names := range slices.Chunk(f.removed, changesPerBatch) {
		var changes []appender.Checkpoint
		for _, name := range names {
			changes = append(changes, appender.Checkpoint{Name: name, Remove: true})
		}
		if err := f.job.Writer.Change(changes...); err != nil {
			return err
		}
	}
	f.removed = nil
	return nil
}

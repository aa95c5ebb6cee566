package follow

import (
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

// The checkpoint of a file is named "follow:ID", where ID is random. Its value is
//
//	a version byte, a byte of flags, the encoding
//	as varints: the place's offset, the fingerprint's start and end, inode, born, since, notBefore, modified, knownSize, compressedSize
//	as 4 little-endian bytes each: the fingerprint's sum, tail sum and heads
//	the family's path
//
// The checkpoint of a pattern is named "follow-since:HASH". Its value is the version byte, since as a varint, and the pattern.
const (
	filePrefix, patternPrefix = "follow:", "follow-since:"
	checkpointVersion         = 1
	// changesPerBatch keeps the batches that carry only checkpoints small.
	changesPerBatch = 256
)

func newCheckpointName() string { return fmt.Sprintf("%s%012x", filePrefix, rand.Uint64()>>16) }

func (p *pattern) checkpointName() string {
	sum := sha256.Sum256([]byte(p.path))
	return fmt.Sprintf("%s%x", patternPrefix, sum[:8])
}

// fields lists what a checkpoint holds, in its order.
func (l *logFile) fields(place *ingest.Place) (flags []*bool, numbers []*int64, sums []*uint32) {
	p := &l.fingerprint
	return []*bool{&place.Begun, &place.Joining, &l.finished, &l.gone, &l.ignored, &l.ownName, &l.truncated},
		[]*int64{&place.Offset, &p.start, &p.end, &l.inode, &l.born, &l.since, &l.notBefore, &l.modified, &l.knownSize, &l.compressedSize},
		[]*uint32{&p.sum, &p.tailSum, &p.heads[0], &p.heads[1], &p.heads[2], &p.heads[3]}
}

// checkpoint is called just before the result goes to the writer.
func (l *logFile) checkpoint() appender.Checkpoint {
	place := l.parser.Place()
	flags, numbers, sums := l.fields(&place)
	value := append(make([]byte, 0, 96+len(l.family.path)), checkpointVersion, 0, byte(place.Encoding))
	for i, flag := range flags {
		if *flag {
			value[1] |= 1 << i
		}
	}
	for _, n := range numbers {
		value = binary.AppendVarint(value, *n)
	}
	for _, sum := range sums {
		value = binary.LittleEndian.AppendUint32(value, *sum)
	}
	l.saved, l.changed = true, false
	return appender.Checkpoint{Name: l.checkpointName, Value: append(value, l.family.path...)}
}

func (l *logFile) decode(value []byte) (place ingest.Place, path string, ok bool) {
	if len(value) < 3 || value[0] != checkpointVersion || value[2] > byte(ingest.UTF16BE) {
		return place, "", false
	}
	flags, numbers, sums := l.fields(&place)
	for i, flag := range flags {
		*flag = value[1]&(1<<i) != 0
	}
	place.Encoding, value = ingest.Encoding(value[2]), value[3:]
	for _, n := range numbers {
		var size int
		if *n, size = binary.Varint(value); size <= 0 {
			return place, "", false
		}
		value = value[size:]
	}
	if len(value) <= 4*len(sums) {
		return place, "", false
	}
	for _, sum := range sums {
		*sum, value = binary.LittleEndian.Uint32(value), value[4:]
	}
	p := &l.fingerprint
	return place, string(value), 0 <= p.start && p.start <= p.end && 0 <= place.Offset && place.Offset <= p.end
}

// load rebuilds the families from the queue's checkpoints.
func (f *Follower) load(saved []queue.Checkpoint, start Start) error {
	resume := start == Saved || start == SavedOrEnd
	for _, p := range f.patterns {
		p.since, p.isNew = time.Now().UnixNano(), true
	}
	for _, c := range saved {
		if !strings.HasPrefix(c.Name, patternPrefix) || len(c.Value) == 0 {
			continue
		}
		since, size := binary.Varint(c.Value[1:])
		followed := false
		for _, p := range f.patterns {
			if p.checkpointName() == c.Name {
				if followed = true; resume && size > 0 {
					p.since, p.isNew, p.saved = since, false, true
				}
			}
		}
		if path := string(c.Value[1+max(size, 0):]); !followed && !anyFileMatches(path) {
			f.removed = append(f.removed, c.Name)
		}
	}
	for _, p := range f.patterns {
		p.skipExisting = p.isNew && (start == End || start == SavedOrEnd)
	}
	for _, c := range saved {
		if !strings.HasPrefix(c.Name, filePrefix) {
			continue
		}
		l := &logFile{checkpointName: c.Name, saved: true}
		place, path, ok := l.decode(c.Value)
		if !ok && resume {
			return fmt.Errorf("a newer qdump or another program wrote the checkpoint %q; to do without it, use --from start or --from end", c.Name)
		}
		if !ok || !resume && f.familyAt(path).pattern != nil {
			f.removed = append(f.removed, c.Name)
			continue
		}
		if !l.finished {
			l.compressedSize = 0 // the checkpoint may come from the middle of the last chunk
		}
		f.add(f.familyAt(path), l, place)
		l.family.firstTime = false
	}
	for _, fam := range f.families {
		slices.SortFunc(fam.logs, func(a, b *logFile) int { return cmp.Compare(a.since, b.since) })
	}
	return nil
}

func anyFileMatches(pattern string) bool {
	paths, _ := filepath.Glob(pattern)
	_, err := os.Lstat(pattern)
	return len(paths) > 0 || err == nil
}

// save publishes the checkpoints that changed without a message to carry them.
// A new pattern's goes last: until it is there, a restart counts as the first run.
func (f *Follower) save(logs []*logFile) error {
	var changes []appender.Checkpoint
	for _, l := range logs {
		if l.changed {
			changes = append(changes, l.checkpoint())
		}
	}
	for _, p := range f.patterns {
		if !p.saved {
			value := append(binary.AppendVarint([]byte{checkpointVersion}, p.since), p.path...)
			changes, p.saved = append(changes, appender.Checkpoint{Name: p.checkpointName(), Value: value}), true
		}
	}
	return f.publish(changes)
}

// publish appends changes, and then removes the checkpoints that are due for that.
func (f *Follower) publish(changes []appender.Checkpoint) error {
	for _, name := range f.removed {
		changes = append(changes, appender.Checkpoint{Name: name, Remove: true})
	}
	f.removed = nil
	for batch := range slices.Chunk(changes, changesPerBatch) {
		if err := f.job.Writer.Change(batch...); err != nil {
			return err
		}
	}
	return nil
}

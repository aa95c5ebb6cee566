package chronicle

import (
	"errors"
	"slices"

	"github.com/chronq/chronq/queue"
)

// progress is the value of an import's checkpoint:
//
//	| version, 1 byte | CRC-32 of the last message, 4 bytes | runs of four 8-byte numbers … |
type progress struct {
	lastChecksum uint32
	runs         []run // oldest first
}

// A run is a range of the Chronicle queue that was copied with nothing left out and nothing put in between.
// So counting messages turns one of its Chronicle indexes into a chronq index. Most imports have a single run.
type run struct {
	first, next         uint64 // Chronicle indexes
	copyFirst, copyNext uint64 // chronq indexes
}

const (
	progressVersion = 1
	progressHeader  = 5
	runSize         = 32
	// mostRuns keeps the checkpoint small. Forgetting a run only places a tailer in it earlier than it was.
	mostRuns = 100
)

func (p *progress) parse(b []byte) bool {
	if len(b) <= progressHeader || b[0] != progressVersion || (len(b)-progressHeader)%runSize != 0 {
		return false
	}
	p.lastChecksum = le.Uint32(b[1:])
	for r := range slices.Chunk(b[progressHeader:], runSize) {
		p.runs = append(p.runs, run{le.Uint64(r), le.Uint64(r[8:]), le.Uint64(r[16:]), le.Uint64(r[24:])})
	}
	return true
}

func (p *progress) append(b []byte) []byte {
	b = le.AppendUint32(append(b, progressVersion), p.lastChecksum)
	for _, r := range p.runs {
		for _, n := range [...]uint64{r.first, r.next, r.copyFirst, r.copyNext} {
			b = le.AppendUint64(b, n)
		}
	}
	return b
}

// next returns the Chronicle index after the last message that was copied.
func (p *progress) next() uint64 {
	if len(p.runs) == 0 {
		return 0
	}
	return p.runs[len(p.runs)-1].next
}

// extended returns the progress after one more append.
func (p *progress) extended(r run, skipped bool) progress {
	runs := slices.Clone(p.runs)
	if last := len(runs) - 1; last >= 0 && !skipped && runs[last].copyNext == r.copyFirst {
		r.first, r.copyFirst, runs = runs[last].first, runs[last].copyFirst, runs[:last]
	} else if len(runs) == mostRuns {
		// The two oldest become one, which places its tailers at its start.
		runs = append([]run{{runs[0].first, runs[1].next, runs[0].copyFirst, runs[0].copyFirst}}, runs[2:]...)
	}
	return progress{runs: append(runs, r)}
}

// copyIndex returns the chronq index of the first copied message whose Chronicle index is at least the given one.
// It reports false if there is none yet.
func (p *progress) copyIndex(s *Summary, index uint64) (uint64, bool) {
	for _, r := range p.runs {
		switch {
		case index >= r.next:
		case index <= r.first || len(s.Files) == 0 || index < s.Files[0].First: // deleted files cannot be counted: better early than late
			return r.copyFirst, true
		default:
			return r.copyNext - min(s.Count(index, r.next), r.copyNext-r.copyFirst), true
		}
	}
	return 0, false
}

// placeTailers gives each of Java's named tailers its place in the copy. One that is further on than the import gets the end.
func (im *importer) placeTailers() error {
	tailers, err := readTailers(im.from)
	if err != nil {
		return err
	}
	var theirs *Summary
	var ours queue.Summary
	for _, t := range tailers {
		t.Next = min(t.Next, im.progress.next())
		if last, ok := im.placed[t.Name]; ok && last == t.Next {
			continue
		}
		if theirs == nil {
			if theirs, err = im.copiedFiles(); err != nil {
				return err
			}
			if err := im.appender.Sync(); err != nil {
				return err
			}
			if ours, err = queue.Info(im.to); err != nil {
				return err
			}
		}
		im.place(t, theirs, &ours)
	}
	return nil
}

// copiedFiles describes the files that the runs cover. A run that ends within a file counts by its own end, so damage
// behind that does no harm. Any other file that cannot be counted is an error, for it would place tailers too late.
func (im *importer) copiedFiles() (*Summary, error) {
	d, s := im.reader.dir, new(Summary)
	files, err := d.list()
	if err != nil {
		return nil, err
	}
	for _, listed := range files {
		first, next := d.roll.index(listed.cycle, 0), d.roll.index(listed.cycle+1, 0)
		i := len(im.progress.runs) - 1
		for i >= 0 && im.progress.runs[i].first >= next {
			i--
		}
		if i < 0 || im.progress.runs[i].next <= first {
			continue
		}
		file, known := im.finished[listed.cycle]
		if end := im.progress.runs[i].next; end <= next {
			file = File{First: first, Next: end}
		} else if !known {
			if file, err = d.describe(listed); err != nil {
				return nil, err
			}
			im.finished[listed.cycle] = file
		}
		s.Files = append(s.Files, file)
	}
	return s, nil
}

func (im *importer) place(t Tailer, theirs *Summary, ours *queue.Summary) {
	index, ok := im.progress.copyIndex(theirs, t.Next)
	if n := len(im.progress.runs); !ok && n > 0 {
		index = im.progress.runs[n-1].copyNext
	} else if !ok {
		index = ours.Next
	}
	placed := PlacedTailer{Name: t.Name, Next: max(index, ours.First)}
	i := slices.IndexFunc(ours.Tailers, func(old queue.Tailer) bool { return old.Name == t.Name })
	// One that is in place already is set again, since an import that was killed may not have synced it.
	if i < 0 || ours.Tailers[i].Next <= placed.Next {
		placed.Err = queue.SetTailer(im.to, t.Name, placed.Next)
		// A tailer that is running in chronq has taken over, and keeps its own place.
		moved := i < 0 || ours.Tailers[i].Next < placed.Next
		if !errors.Is(placed.Err, queue.ErrLocked) && (moved || placed.Err != nil) {
			im.done.Tailers = append(slices.DeleteFunc(im.done.Tailers, func(old PlacedTailer) bool { return old.Name == t.Name }), placed)
		}
	}
	im.placed[t.Name] = t.Next
}

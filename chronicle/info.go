package chronicle

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"
)

// Summary describes a Chronicle queue.
type Summary struct {
	Version   int // of Chronicle Queue's files: 4 or 5
	RollCycle RollCycle
	Files     []File   // those that hold a message, oldest first
	Tailers   []Tailer // sorted by name; version 4 has none
}

// File describes the file of one cycle.
type File struct {
	Name        string
	Start       time.Time // of its cycle
	First, Next uint64    // it has the indexes from First up to, not including, Next
	Bytes       int64     // up to the end of its last message; the file itself is longer, and sparse
}

// Tailer is the saved place of one of Java's named tailers.
type Tailer struct {
	Name string
	Next uint64 // the index from which it goes on; 0 if it has read nothing
}

// Count returns how many messages have an index from first up to, not including, next.
func (s *Summary) Count(first, next uint64) (count uint64) {
	for _, f := range s.Files {
		if from, to := max(first, f.First), min(next, f.Next); from < to {
			count += to - from
		}
	}
	return count
}

// Info describes the Chronicle queue in dir. It reads only the index and the last messages of each file.
// If a file is damaged there, Info returns the error together with all that it could find out.
func Info(dir string) (Summary, error) {
	d, err := openDirectory(dir)
	if err != nil {
		return Summary{}, err
	}
	s := Summary{Version: d.version, RollCycle: d.roll}
	// The tailers come first, so that none of them is ahead of the files.
	s.Tailers, err = readTailers(dir)
	files, listErr := d.list()
	err = cmp.Or(err, listErr)
	for _, listed := range files {
		file, fileErr := d.describe(listed)
		if file.Name != "" {
			s.Files = append(s.Files, file)
		}
		err = cmp.Or(err, fileErr)
	}
	return s, err
}

// describe returns the zero File for a file without a message.
func (d *directory) describe(listed listedFile) (File, error) {
	f, err := d.open(listed)
	if f == nil {
		return File{}, err
	}
	defer f.Close()
	end, err := f.end()
	return File{listed.name, time.UnixMilli(d.roll.startMillis(f.cycle)), f.first, f.first + end.sequence, int64(end.offset)}, err
}

// readTailers reads the named tailers from the metadata file, in which each record is a key and a number.
func readTailers(dir string) (tailers []Tailer, err error) {
	err = readMetadata(dir, func(m *mappedFile, _ []byte) error {
		for offset := 0; offset+wordSize <= m.size; {
			w := m.word(offset)
			end := offset + wordSize + int(w&lengthMask)
			if w == 0 || w&wordIncomplete != 0 {
				break
			} else if end > m.size {
				return m.damage(offset, "a record of %d bytes runs past the end of the file", w&lengthMask)
			}
			s := scanner{rest: m.Mem[offset+wordSize : end]}
			if key, value := s.nextValue(), s.nextValue(); w&wordMetadata == 0 && (key.kind != tokenName || value.kind != tokenInt) {
				return m.damage(offset, "a record is not a key and a number")
			} else if name, ok := bytes.CutPrefix(key.body, []byte("index.")); ok {
				// A negative value is no index, so such a tailer has everything left to read.
				tailers = append(tailers, Tailer{string(name), uint64(max(value.integer, 0))})
			}
			offset = (end + wordSize - 1) &^ (wordSize - 1)
		}
		return nil
	})
	slices.SortFunc(tailers, func(a, b Tailer) int { return strings.Compare(a.Name, b.Name) })
	// A replicated tailer has two more keys, which are no places.
	return slices.DeleteFunc(tailers, func(t Tailer) bool {
		return strings.HasPrefix(t.Name, "replicated:") && (strings.HasSuffix(t.Name, ".lock") || strings.HasSuffix(t.Name, ".version"))
	}), err
}

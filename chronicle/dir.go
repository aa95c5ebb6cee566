package chronicle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/queue"
)

const (
	metadataFile = "metadata.cq4t"
	// listingFile is what version 4 has in place of metadataFile.
	listingFile = "directory-listing.cq4t"
)

// IsQueue reports whether dir is a directory with files of Chronicle Queue in it, and none of chronq's.
func IsQueue(dir string) bool {
	theirs, ours := false, false
	err := sys.List(dir, func(name string) {
		theirs = theirs || name == metadataFile || name == listingFile || strings.HasSuffix(name, fileSuffix)
		ours = ours || strings.HasSuffix(name, ".cq")
	})
	return err == nil && theirs && !ours
}

// directory knows a queue's roll cycle and its files.
type directory struct {
	path    string
	roll    RollCycle
	version int

	files   []listedFile // oldest first
	changed time.Time    // the directory's time of change when it was listed, unless that was too recent to go by
}

type listedFile struct {
	name  string
	cycle uint64
}

func openDirectory(path string) (*directory, error) {
	names, err := cycleFileNames(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %q: %w", queue.ErrNoQueue, path, err)
	} else if err != nil {
		return nil, err
	}
	d := &directory{path: path, version: 5}
	err = readMetadata(path, func(m *mappedFile, header []byte) (err error) {
		roll := field(header, "header", "metadata", "roll")
		if roll.kind != tokenBlock {
			return m.damage(0, "its header names no roll cycle")
		}
		d.roll, err = parseRollCycle(roll.body)
		return err
	})
	// A file's header has the roll cycle in version 4, and tells the shift where the roll cycle does not.
	for i := 0; err == nil && d.roll.shift == 0 && i < len(names); i++ {
		err = d.learnFrom(names[i])
	}
	switch {
	case errors.Is(err, queue.ErrUnsupported):
		return nil, fmt.Errorf("reading %q: %w", path, err)
	case err != nil:
		return nil, err
	case d.roll.shift == 0:
		return nil, fmt.Errorf("%w of Chronicle's in %q: it has no %s file with a header", queue.ErrNoQueue, path, fileSuffix)
	}
	return d, nil
}

func cycleFileNames(dir string) (names []string, err error) {
	err = sys.List(dir, func(name string) {
		// macOS leaves hidden companions beside the files that it copies.
		if strings.HasSuffix(name, fileSuffix) && name[0] != '.' {
			names = append(names, strings.Clone(name))
		}
	})
	slices.Sort(names)
	return names, err
}

// learnFrom completes the roll cycle from the header and the name of one file, unless that has no header yet.
func (d *directory) learnFrom(name string) error {
	f, err := openCycleFile(filepath.Join(d.path, name))
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	known := true
	if f.roll != nil {
		d.version = 4
		err = f.guard(0, func() (err error) {
			d.roll, err = parseRollCycle(f.roll)
			return err
		})
	} else if d.roll.Format == "" {
		d.roll, known = guessRollCycle(name)
	}
	if !known {
		return fmt.Errorf("%w: %s is missing, and no roll cycle that can be read without it gives the name %q", queue.ErrUnsupported, metadataFile, name)
	}
	if d.roll.shift == 0 {
		d.roll.shift = f.shift
	}
	if d.roll.shift != 32 && !strings.Contains(d.roll.Format, "'") {
		d.roll.Name = ""
	}
	return err
}

// absent reports whether err says that a file was deleted, or is still being created.
func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNoHeader) }

// list returns the queue's files, oldest first. It reads the directory only if that may have changed.
func (d *directory) list() ([]listedFile, error) {
	info, err := os.Stat(d.path)
	if err != nil || info.ModTime().Equal(d.changed) {
		return d.files, err
	}
	// File times are coarse, so a second change could follow a recent one without a new time.
	changed := info.ModTime()
	if time.Since(changed).Abs() < 2*time.Second {
		changed = time.Time{}
	}
	names, err := cycleFileNames(d.path)
	if err != nil {
		return nil, err
	}
	files := make([]listedFile, len(names))
	for i, name := range names {
		cycle, ok := d.roll.cycleOf(name)
		if !ok || cycle >= 1<<(64-d.roll.shift) {
			return nil, fmt.Errorf("%q does not belong to the queue around it, whose files are named like %s: move it away", filepath.Join(d.path, name), d.roll.Format)
		}
		files[i] = listedFile{name, cycle}
	}
	slices.SortFunc(files, func(a, b listedFile) int { return cmp.Compare(a.cycle, b.cycle) })
	d.files, d.changed = files, changed
	return files, nil
}

// countBefore returns how many of the files have a cycle below the given one.
func countBefore(files []listedFile, cycle uint64) int {
	i, _ := slices.BinarySearchFunc(files, cycle, func(f listedFile, cycle uint64) int { return cmp.Compare(f.cycle, cycle) })
	return i
}

// open opens a file. It returns nil if the file is absent or has no message yet, as when Java has made it ahead of time.
func (d *directory) open(listed listedFile) (*cycleFile, error) {
	f, err := openCycleFile(filepath.Join(d.path, listed.name))
	if absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	f.cycle, f.first = listed.cycle, d.roll.index(listed.cycle, 0)
	at := f.start
	// Damage counts as a message, so that whoever reads the file meets it.
	if found, err := f.scan(&at, nil); len(found) == 0 && err == nil {
		f.Close()
		return nil, nil
	}
	return f, nil
}

// openFirst opens the first file with a message whose cycle is at least the given one, or returns nil.
func (d *directory) openFirst(cycle uint64) (*cycleFile, error) {
	files, err := d.list()
	if err != nil {
		return nil, err
	}
	for _, listed := range files[countBefore(files, cycle):] {
		if f, err := d.open(listed); f != nil || err != nil {
			return f, err
		}
	}
	return nil, nil
}

// openLast opens the last file with a message whose cycle is below the given one, or returns nil.
func (d *directory) openLast(cycle uint64) (*cycleFile, error) {
	files, err := d.list()
	if err != nil {
		return nil, err
	}
	for _, listed := range slices.Backward(files[:countBefore(files, cycle)]) {
		if f, err := d.open(listed); f != nil || err != nil {
			return f, err
		}
	}
	return nil, nil
}

// readMetadata calls read with the queue's metadata file and the header of that, if there is one.
func readMetadata(dir string, read func(m *mappedFile, header []byte) error) error {
	m, err := openMapped(filepath.Join(dir, metadataFile))
	if err == nil {
		defer m.Close()
		err = m.guard(0, func() error {
			header, err := m.firstRecord()
			if err != nil {
				return err
			}
			return read(&m, header)
		})
	}
	if absent(err) {
		return nil
	}
	return err
}

package store

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

const (
	// cutDir holds the torn tails that recovery has cut off, for people to look at. Nothing reads them again.
	cutDir = "cut"
	// They may take one part in cutShare of a size limit, and a queue that deletes what is consumed keeps them for cutLifetime.
	cutShare    = 16
	cutLifetime = 7 * 24 * time.Hour
)

// chunkSize is how much putAside reads at a time.
const chunkSize = 256 << 10

// putAside copies a segment's bytes from offset on to a file in cut/, without the zeros around them.
// It adds their number to r even if the disk has no room for the copy.
func (d *Dir) putAside(name roll.Name, offset int, r *Recovery) {
	f, err := sys.Open(d.File(name))
	if err != nil {
		return
	}
	defer f.Close()
	from, to, zeros := -1, 0, make([]byte, chunkSize)
	for {
		b, err := f.ReadAt(offset, chunkSize)
		if err != nil || len(b) == 0 {
			break
		}
		if !bytes.Equal(b, zeros[:len(b)]) {
			if from < 0 {
				from = offset + len(b) - len(bytes.TrimLeft(b, "\x00"))
			}
			to = offset + len(bytes.TrimRight(b, "\x00"))
		}
		offset += len(b)
	}
	if from < 0 {
		return
	}
	r.CutBytes += int64(to - from)
	path := filepath.Join(d.Path, cutDir, fmt.Sprintf("%v.%d.%s", name, from, rand.Text()[:4]))
	if d.Access.MakeDir(filepath.Dir(path)) != nil {
		return
	}
	out, err := d.Access.Create(path)
	if err != nil {
		return
	}
	defer out.Close()
	if sys.Copy(out, 0, f, from, to) != nil || out.Sync() != nil || sys.SyncDir(filepath.Dir(path)) != nil {
		_ = sys.Remove(path)
		return
	}
	r.CutFiles = append(r.CutFiles, path)
}

// CutUsage returns how many torn tails lie in cut/, and the disk space that they take.
func (d *Dir) CutUsage() (files int, bytes int64, err error) {
	all, err := d.entries(cutDir)
	for _, e := range all {
		bytes += e.Bytes
	}
	return len(all), bytes, err
}

// trimCutFiles deletes the torn tails that are past a limit, and returns the disk space that the others take.
func (t *trimmer) trimCutFiles() (kept int64, err error) {
	all, err := t.dir.entries(cutDir)
	if err != nil {
		return 0, err
	}
	slices.SortFunc(all, func(a, b entry) int { return b.Modified.Compare(a.Modified) })
	for _, e := range all {
		age := t.Now.Sub(e.Modified)
		if e.Dir || !t.Keep.GivesUp(age, (kept+e.Bytes)*cutShare, age > cutLifetime) {
			kept += e.Bytes
			continue
		}
		if !t.DryRun {
			if err := sys.Remove(e.path); err != nil {
				return 0, err
			}
		}
		t.CutFiles, t.Bytes = append(t.CutFiles, e.path), t.Bytes+e.Bytes
	}
	return kept, nil
}

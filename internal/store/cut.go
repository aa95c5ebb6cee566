package store

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"path/filepath"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/roll"
)

const cutDir = "cut"

// putAside counts the bytes of a segment from offset on, less the zeros around them, and saves them if it can.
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
	if sys.MakeDir(filepath.Dir(path), d.Mode) != nil {
		return
	}
	out, err := sys.Create(path, d.Mode)
	if err != nil {
		return
	}
	defer out.Close()
	if copyRange(out, 0, f, from, to) != nil || out.Sync() != nil || sys.SyncDir(filepath.Dir(path)) != nil {
		_ = sys.Remove(path)
		return
	}
	r.CutFiles = append(r.CutFiles, path)
}

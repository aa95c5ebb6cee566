package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/chronq/chronq/internal/sys"
)

const chunkSize = 256 << 10

func copyRange(dst *sys.File, at int, src *sys.File, from, to int) error {
	for ; from < to; from, at = from+chunkSize, at+chunkSize {
		b, err := src.ReadAt(from, min(chunkSize, to-from))
		if err == nil {
			err = dst.WriteAt(b, at)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyDir(from, to string, mode fs.FileMode, skip func(name string) bool) error {
	var names []string
	err := errors.Join(sys.MakeDir(to, mode), sys.List(from, func(name string) { names = append(names, name) }))
	for _, name := range names {
		if err != nil || skip(name) || strings.HasPrefix(name, tempPrefix) || name == "lost+found" {
			continue
		}
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		var st sys.Status
		if st, err = sys.Stat(source); st.Dir {
			err = copyDir(source, target, mode, func(string) bool { return false })
		} else if st.Regular {
			err = copyFile(source, target, mode, st.Size)
		}
	}
	return errors.Join(err, sys.SyncDir(to))
}

func copyFile(from, to string, mode fs.FileMode, size int) error {
	source, err := sys.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := sys.Create(to, mode)
	if err != nil {
		return err
	}
	defer target.Close()
	return errors.Join(copyRange(target, 0, source, 0, size), target.Sync())
}

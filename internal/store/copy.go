package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/chronq/chronq/internal/sys"
)

// copyDir copies a directory durably, with all that is in it but unfinished files and the names to skip.
func copyDir(from, to string, access sys.Access, skip func(name string) bool) error {
	var names []string
	err := errors.Join(access.MakeDir(to), sys.List(from, func(name string) { names = append(names, name) }))
	for _, name := range names {
		if err != nil || skip(name) || strings.HasPrefix(name, tempPrefix) || name == "lost+found" {
			continue
		}
		source := filepath.Join(from, name)
		if err = copyEntry(source, filepath.Join(to, name), access); errors.Is(err, fs.ErrNotExist) && !exists(source) {
			err = nil // deleted since it was listed
		}
	}
	return errors.Join(err, sys.SyncDir(to))
}

func copyEntry(from, to string, access sys.Access) error {
	if link, err := sys.CopyLink(from, to); link {
		return err
	}
	st, err := sys.Stat(from)
	switch {
	case st.Dir:
		return copyDir(from, to, access, func(string) bool { return false })
	case st.Regular:
		return copyFile(from, to, access, st.Size)
	}
	return err
}

func copyFile(from, to string, access sys.Access, size int) error {
	source, err := sys.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := access.Create(to)
	if err != nil {
		return err
	}
	defer target.Close()
	return errors.Join(sys.Copy(target, 0, source, 0, size), target.Sync())
}

package sys

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// DiskUse returns the bytes of disk that the files under dir take.
func DiskUse(dir string) (bytes int64, err error) {
	err = eachFile(dir, func(f *os.File) error {
		info, err := f.Stat()
		if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	})
	return bytes, err
}

// CacheUse returns the bytes of page cache that the files under dir take.
func CacheUse(dir string) (bytes int64, err error) {
	err = eachFile(dir, func(f *os.File) error {
		n, err := cached(f)
		bytes += n
		return err
	})
	return bytes, err
}

// EvictDir writes the files under dir to disk and drops them from the page cache. Pages that are mapped stay.
func EvictDir(dir string) error {
	return eachFile(dir, func(f *os.File) error { return errors.Join(SyncData(f), Evict(f)) })
}

// eachFile calls do with each regular file under dir. It skips those that are deleted meanwhile.
func eachFile(dir string, do func(*os.File) error) error {
	return filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			var f *os.File
			if f, err = os.Open(path); err == nil {
				err = errors.Join(do(f), f.Close())
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

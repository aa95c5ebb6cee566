package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chronq/chronq/internal/store"
	"github.com/chronq/chronq/internal/sys"
)

// Repair copies all that is intact in the queue in dir to a new queue in newDir, and leaves the original alone.
// Every intact frame keeps its index, named tailers keep their places, and what is lost becomes gaps.
// A tailer whose position is damaged starts again at the oldest message. Other files, such as dead letters, and links are copied as they are.
//
// newDir must be empty or not exist, and appears only when it is complete. progress is as for [Verify].
func Repair(ctx context.Context, dir, newDir string, progress func(done, total int64)) (Report, error) {
	d, err := store.OpenQueue(dir)
	if err != nil {
		return Report{}, err
	}
	if newDir, err = checkDestination(d.Path, newDir); err != nil {
		return Report{}, err
	}
	partial := newDir + ".partial-" + rand.Text()[:8]
	var r Report
	if err = r.rebuild(ctx, d, partial, progress); err == nil {
		err = sys.Rename(partial, newDir)
	}
	if err != nil {
		return r, errors.Join(err, sys.RemoveAll(partial))
	}
	for _, e := range r.Damage {
		if e.Next > e.First {
			r.Gaps = append(r.Gaps, &GapError{First: e.First, Next: e.Next, Repaired: true})
		}
	}
	slices.SortFunc(r.Gaps, func(a, b *GapError) int { return cmp.Compare(a.First, b.First) })
	return r, sys.SyncDir(filepath.Dir(newDir))
}

func checkDestination(dir, newDir string) (string, error) {
	if newDir == "" {
		return "", errors.New("the path for the repaired queue is empty")
	}
	abs, err := filepath.Abs(newDir)
	if err != nil {
		return "", err
	}
	abs = resolve(abs)
	if st, err := sys.Stat(abs); err == nil {
		if parent, _ := sys.Stat(filepath.Dir(abs)); st.Device != parent.Device {
			return "", fmt.Errorf("%q is a mount point, which repair cannot replace: choose a directory inside it", newDir)
		}
	}
	if strings.HasPrefix(abs+"/", resolve(dir)+"/") {
		return "", fmt.Errorf("%q is in the queue, which repair leaves alone: choose a directory outside it", newDir)
	}
	empty := true
	if err := sys.List(abs, func(string) { empty = false }); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if !empty {
		return "", fmt.Errorf("%q is not empty, and repair writes a new queue: %w", newDir, fs.ErrExist)
	}
	return abs, nil
}

// resolve follows the links in as much of an absolute path as exists.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

func (r *Report) rebuild(ctx context.Context, d *store.Dir, path string, progress func(done, total int64)) error {
	tailers, err := r.tailers(d) // first, so that on a live queue none is ahead of the copy
	if err != nil {
		return err
	}
	b, err := store.NewRebuilder(path, d.Access)
	if err != nil {
		return err
	}
	defer b.Close()
	scan := &store.Scan{Progress: progress, OnSegment: b.Segment, OnFrame: b.Frame}
	if err := r.run(ctx, d, scan); err != nil {
		return err
	}
	if err := b.Finish(scan.Next, tailers); err != nil {
		return err
	}
	return b.CopyOthers(d)
}

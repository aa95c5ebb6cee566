package follow

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// keepRotated is how many finished files of a family keep their checkpoints. Older ones are told from new ones by their time.
const keepRotated = 4

// keepGone is how many files that have left a glob keep their checkpoints, in all families.
const keepGone = 1000

// scan brings the families up to date with the directories, and returns the time until the next scan.
func (f *Follower) scan() (time.Duration, error) {
	ls := f.list()
	f.watcher.watchDirs(ls.dirs)
	if !f.scanned {
		makeRoomForDescriptors(min(ls.files, f.maxOpenFiles) + spareDescriptors/2)
	}
	known := f.findByInode(ls)
	settled := make(map[*family]*members, len(ls.families)) // the others have to wait for a later scan
	for fam, m := range ls.families {
		if m.claimDoubles(known); !m.unclear() && f.findCopies(fam, m, ls, known) {
			settled[fam] = m
		}
		m.close()
	}
	f.findCopiesInOtherFamilies(ls, settled)
	var plans []*plan
	for fam, m := range settled {
		if p := f.planFamily(fam, m); p != nil {
			plans = append(plans, p)
		}
		if f.openFiles > f.maxOpenFiles-len(plans) {
			m.close()
		}
	}
	// A file that a listing missed would count as gone, or be read out of turn. So nothing is admitted unless a second listing agrees.
	var err error
	if len(plans) > 0 {
		again := f.list()
		for _, p := range plans {
			if ls.families[p.family].sameNames(again.families[p.family]) {
				err = errors.Join(err, f.admit(p))
			} else {
				f.scanSoon()
			}
		}
	}
	f.goneKept = 0
	for fam, m := range ls.families {
		m.close()
		f.tidy(fam, m)
	}
	if !f.scanned {
		f.forgetUnfollowed(ls)
	}
	f.scanned = true
	interval := scanEvery + time.Duration(ls.files+f.goneKept)*scanTimePerFile
	for _, names := range ls.dirs {
		interval += time.Duration(len(names)) * scanTimePerName
	}
	return interval, err
}

// tidy reports the state of a family's path, and drops the checkpoints that are no longer needed.
func (f *Follower) tidy(fam *family, m *members) {
	if errors.Is(m.err, errMoved) {
		f.scanSoon()
	} else if !errors.Is(m.err, fs.ErrNotExist) || !fam.pattern.isGlob && !slices.ContainsFunc(fam.logs, (*logFile).isOpen) {
		f.report(fam, m.err)
	}
	fam.readable.Store(m.err == nil)
	fam.updateLag()
	f.forgetOld(fam)
	vacant := fam.pattern.isGlob && len(m.entries) == 0 && !m.unclear() && !slices.ContainsFunc(fam.logs, func(l *logFile) bool { return !l.gone })
	if vacant {
		_, err := os.Stat(fam.pattern.root)
		vacant = err == nil // otherwise its file system may only be unmounted
	}
	if fam.vacant.Store(vacant); vacant && (len(fam.logs) == 0 || !f.keepsPlace(fam.newest())) {
		f.dropFamily(fam)
	}
}

// keepsPlace reports whether a gone file keeps its checkpoints for now, and counts it if so. It may only have been moved away for a while.
func (f *Follower) keepsPlace(l *logFile) bool {
	mayReturn := l.family.pattern.isGlob && (l.matched || l.unseen) && !l.stat.deleted && !l.truncated && l.fingerprint.length() > 0
	if !mayReturn || f.goneKept >= keepGone || time.Since(l.lastActive) >= f.goneTime {
		return false
	}
	f.goneKept++
	return true
}

// forgetOld drops the files that are gone, and the rotated ones that their time alone shows to be old.
func (f *Follower) forgetOld(fam *family) {
	// The newest checkpoint says which rotated files are new, so it must be in the queue before an older one goes.
	current := fam.newest()
	if current == nil || current.saved == nil || current.changed {
		return
	}
	age, notBefore := 0, current.notBefore
	for _, l := range slices.Backward(slices.Clone(fam.logs[:len(fam.logs)-1])) {
		if l.gone && f.keepsPlace(l) {
			continue
		}
		age++
		isDone := (l.finished || l.ignored) && l.file == nil && l.unread() == 0
		switch {
		case l.gone || age > keepRotated && isDone && !l.matched && l.stat.modified < notBefore:
			f.forget(l)
		case age <= keepRotated && !isCompressed(l.path):
			notBefore = min(notBefore, l.notBefore) // the search for its compressed copy will look that far back
		}
	}
}

// report says once that a path cannot be read, and once that it can again.
func (f *Follower) report(fam *family, err error) {
	switch {
	case err == nil && fam.trouble != "" && f.logs < maxFiles:
		fam.trouble = ""
		f.job.Notef("%s can be read now", fam.shown)
	case err != nil && fam.trouble != reason(err):
		fam.trouble = reason(err)
		f.job.Notef("%s: %s; trying again until it can be read", fam.shown, fam.trouble)
	}
}

// reason returns an error's text without the path in it.
func reason(err error) string {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return err.Error()
}

// forgetUnfollowed drops the checkpoints of paths that only earlier runs followed, once none of their files is left.
func (f *Follower) forgetUnfollowed(ls *listing) {
	exists := map[string]bool{}
	listed := map[string]bool{}
	for _, fam := range f.families {
		if fam.pattern != nil {
			continue
		}
		if dir := filepath.Dir(fam.path); !listed[dir] {
			ls.readDir(dir)
			listed[dir] = true
			for _, name := range ls.dirs[dir] {
				for o := range originals(name) {
					exists[filepath.Join(dir, o.name)] = true
				}
			}
		}
		if _, err := os.Lstat(fam.path); errors.Is(err, os.ErrNotExist) && !exists[fam.path] {
			f.dropFamily(fam)
		}
	}
}

func (f *Follower) dropFamily(fam *family) {
	for _, l := range slices.Clone(fam.logs) {
		f.forget(l)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.families, fam.path)
}

package follow

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// compareWhole is the size up to which a file is compared in full at the start, even if it has its old inode.
	compareWhole = 1 << 20
	// clockSlack allows for a write that was under way while a file was copied.
	clockSlack = int64(50 * time.Millisecond)
)

// scan brings the families up to date with the directories, and returns the time until the next scan.
func (f *Follower) scan() (time.Duration, error) {
	ls := f.list()
	f.watcher.watchDirs(ls.dirs)
	known := f.findByInode(ls)
	var plans []*plan
	for fam, m := range ls.families {
		if p := f.planFamily(fam, m, ls, known); p != nil {
			plans = append(plans, p)
		}
		for _, e := range m.entries {
			if f.openFiles > f.maxOpenFiles-len(plans) {
				e.close()
			}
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
	for fam, m := range ls.families {
		for _, e := range m.entries {
			e.close()
		}
		f.tidy(fam, m)
	}
	if !f.scanned {
		f.forgetUnfollowed(ls)
	}
	f.scanned = true
	interval := scanEvery + time.Duration(ls.files)*scanTimePerFile
	for _, names := range ls.dirs {
		interval += time.Duration(len(names)) * scanTimePerName
	}
	return interval, err
}

// isOlderThan allows for tools that give a compressed file the time of the original in whole seconds.
func (e *entry) isOlderThan(t int64) bool {
	if e.stat.modified%int64(time.Second) == 0 {
		t -= t % int64(time.Second)
	}
	return e.stat.modified < t
}

func (e *entry) open() (err error) {
	if e.file == nil {
		e.file, err = openListed(e.path, e.stat.id)
	}
	return err
}

func (e *entry) close() {
	if e.file != nil {
		e.file.Close()
		e.file = nil
	}
}

// findByInode gives each known file the name that leads to its inode, if the content there is still its own.
// It returns the files that are accounted for.
func (f *Follower) findByInode(ls *listing) map[fileID]bool {
	byInode := make(map[int64][]*logFile, f.logs)
	before := make(map[*logFile]role, f.logs)
	for _, fam := range f.families {
		for _, l := range slices.Backward(fam.logs) {
			byInode[l.inode], before[l], l.role = append(byInode[l.inode], l), l.role, unlisted
		}
	}
	known := make(map[fileID]bool, f.logs)
	try := func(fam *family, e *entry) {
		for _, l := range byInode[int64(e.stat.id.inode)] {
			if !known[e.stat.id] && l.role == unlisted && f.isSameFile(l, e) {
				known[e.stat.id] = true
				f.attach(l, fam, e)
			}
		}
		e.claimed = known[e.stat.id]
	}
	// A file with two followed names stays with the family that has it.
	for fam, m := range ls.families {
		if e, l := m.live(), fam.newest(); e != nil && l != nil && l.inode == int64(e.stat.id.inode) {
			try(fam, e)
		}
	}
	for fam, m := range ls.families {
		for _, e := range m.entries {
			try(fam, e)
		}
	}
	for fam, m := range ls.families {
		for _, l := range slices.Clone(fam.logs) {
			if l.role == unlisted && !l.gone {
				f.findElsewhere(l, m, ls, try)
			}
			if l.role != before[l] {
				l.lastActive, fam.due = time.Now(), true
			}
			if l.role == unlisted && l.file != nil {
				known[l.copyID] = true
			}
		}
	}
	return known
}

// findElsewhere looks after a file that has none of its family's names.
func (f *Follower) findElsewhere(l *logFile, m *members, ls *listing, try func(*family, *entry)) {
	if l.file != nil {
		f.refresh(l)
		l.family.due = true
		return
	}
	var candidates []*entry
	if stat, _, err := statPath(l.path); err == nil && int64(stat.id.inode) == l.inode {
		candidates = []*entry{{path: l.path, stat: stat, role: other}}
	} else {
		for _, dir := range m.dirs {
			candidates = append(candidates, ls.allFiles(dir)...)
		}
	}
	for _, e := range candidates {
		if int64(e.stat.id.inode) == l.inode && !slices.ContainsFunc(m.entries, func(listed *entry) bool { return listed.stat.id == e.stat.id }) {
			try(l.family, e)
			e.close()
		}
	}
}

// isSameFile decides about an entry that has l's inode. That may be a new file which has got the inode, or l after a truncation.
func (f *Follower) isSameFile(l *logFile, e *entry) bool {
	switch {
	case l.file != nil && l.stat.id != e.stat.id:
		return false // it is on another device
	case l.file != nil:
		return l.verified == e.stat || f.refresh(l)
	case l.verified == e.stat || isCompressed(e.path) && l.compressedSize == e.stat.size && l.modified == e.stat.modified:
		return true
	case e.open() != nil:
		return false
	}
	if born := birthTime(e.file); born != l.born && born != 0 && l.born != 0 {
		return false
	}
	var same bool
	if isCompressed(e.path) || l.verified == (fileStat{}) && l.fingerprint.length() <= compareWhole {
		got, like, _ := compareFile(&l.fingerprint, e.file)
		if same = like == continues; same {
			l.fingerprint = got
		}
	} else {
		same, _ = l.fingerprint.endsMatch(e.file)
	}
	l.truncated = l.truncated || !same && e.path == l.family.path
	return same
}

// refresh updates the stat of an open file, and reports whether it still has its content. If not, it closes it.
func (f *Follower) refresh(l *logFile) bool {
	stat, err := statFile(l.file)
	same := err == nil
	if same && stat != l.verified && !isCompressed(l.path) {
		same, _ = l.fingerprint.endsMatch(l.file)
	}
	if !same {
		f.detach(l)
		return false
	}
	l.setStat(stat)
	return true
}

// detach gives up a file that no longer has l's content. The next scan looks for a copy.
func (f *Follower) detach(l *logFile) {
	f.closeFile(l)
	l.role, l.verified, l.truncated = unlisted, fileStat{}, true
	f.scanSoon()
}

func (l *logFile) setStat(stat fileStat) {
	if l.stat, l.verified = stat, stat; !isCompressed(l.path) && l.fingerprint.length() > 0 {
		l.knownSize = max(l.knownSize, stat.size)
	}
}

// attach records that e has l's content.
func (f *Follower) attach(l *logFile, fam *family, e *entry) {
	if l.role, l.number = e.role, e.number; e.role == live || l.family != fam {
		newest := fam.newest()
		if f.moveLast(l, fam); e.role != live && newest != nil {
			f.moveLast(newest, fam)
		}
	}
	if e.role == live {
		l.ownName, l.truncated = false, false
	}
	if l.parser.Name = fam.shown; l.ownName {
		l.parser.Name = fam.pattern.show(e.path)
	}
	if l.ignored && e.matched && l.fingerprint.length() > 0 {
		l.ignored = false
	}
	if l.gone || l.inode != int64(e.stat.id.inode) {
		l.gone, l.changed = false, true
	}
	l.path, l.inode, e.claimed = e.path, int64(e.stat.id.inode), true
	if l.file == nil || e.file != nil { // otherwise l has a later stat than the listing
		l.setStat(e.stat)
	}
	if e.file != nil {
		if l.born = birthTime(e.file); !l.ignored {
			f.keepOpen(l, e.file)
			e.file = nil
		}
	}
	fam.due = fam.due || l.changed || l.unread() > 0 || l.needsFingerprint(l.stat) || l.role != live && l.file != nil
	f.spareDescriptor(l)
}

// findByContent looks for a copy of a file that was truncated or deleted, among entries that are oldest first.
// It fails if one of them cannot be read, or not yet.
func (f *Follower) findByContent(l *logFile, entries []*entry) (failure error) {
	var short *entry
	var shortPrint fingerprint
	for _, e := range entries {
		if e.claimed || e.stat.size == 0 || e.role != live && e.isOlderThan(l.notBefore) {
			continue
		}
		got, like, err := f.compareEntry(l, e)
		switch {
		case err != nil:
			failure = err
		case like == continues:
			f.adopt(l, e, got)
			return nil
		case like == shorter && e.role != live && got.length() > 0 && l.isEarlierCopy(e):
			short, shortPrint = e, got
		}
	}
	if short == nil || errors.Is(failure, errMoved) || errors.Is(failure, io.ErrUnexpectedEOF) {
		return failure
	}
	f.adopt(l, short, shortPrint)
	return nil
}

func (f *Follower) compareEntry(l *logFile, e *entry) (fingerprint, likeness, error) {
	if err := e.open(); err != nil {
		return fingerprint{}, different, err
	}
	if l.file != nil { // a deleted file may hold more than has been read, and a copy must have that too
		rest, err := content(l.file, l.fingerprint.end)
		if err == nil {
			_, err = io.Copy(&l.fingerprint, rest)
			rest.Close()
		}
		if stat, statErr := statFile(l.file); err == nil && statErr == nil {
			l.modified = stat.modified
		}
	}
	return compareFile(&l.fingerprint, e.file)
}

// isEarlierCopy decides about an entry that begins like l but ends sooner. It is either a copy that was
// made before l's last lines were written, or a later file that begins alike.
func (l *logFile) isEarlierCopy(e *entry) bool {
	if l.file != nil && !isCompressed(l.path) {
		isCopy, _ := isCopyOf(e.file, l.file)
		return isCopy
	}
	return e.stat.id == l.copyID || e.stat.modified <= l.modified+clockSlack
}

// adopt goes on with l in a copy, which has the fingerprint got.
func (f *Follower) adopt(l *logFile, e *entry, got fingerprint) {
	if e.claimed = true; l.file != nil && e.role != live {
		l.copyID = e.stat.id // a writer may still add to the deleted original
		return
	}
	if got.end < l.position {
		// The parser holds nothing that the copy could complete. The writer's failure, if any, comes again with the next message.
		_ = l.parser.End()
		place := l.parser.Place()
		place.Offset = got.end
		l.knownSize -= l.position - got.end
		f.startAt(l, place)
	}
	l.fingerprint, l.compressedSize, l.changed, l.lastActive = got, 0, true, time.Now()
	if l.finished && isCompressed(e.path) && e.stat.modified <= l.modified {
		l.compressedSize, l.modified = e.stat.size, e.stat.modified // nothing can have been added, so it need not be decompressed again
	}
	f.attach(l, l.family, e)
}

// lookalikes returns the files beside a family that are named after it in no known way, such as app.log.bak.gz.
func (f *Follower) lookalikes(fam *family, m *members, ls *listing, known map[fileID]bool) (entries []*entry) {
	for _, e := range ls.allFiles(m.dirs[0]) {
		if strings.HasPrefix(e.path, fam.path) && !known[e.stat.id] && f.families[e.path] == nil &&
			!slices.ContainsFunc(m.entries, func(listed *entry) bool { return listed.path == e.path }) {
			entries = append(entries, e)
		}
	}
	return entries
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

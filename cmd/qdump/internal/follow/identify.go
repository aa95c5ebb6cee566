package follow

import (
	"slices"
	"time"
)

// compareWhole is the size up to which a file is compared in full at the start, even if it has its old inode.
const compareWhole = 1 << 20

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
			if l.role != unlisted {
				l.dir = m.dir
			}
			l.leftBehind = l.dir != m.dir && l.dir != fileID{} && m.dir != fileID{}
			if l.role == unlisted && !l.gone {
				f.findElsewhere(l, m, ls, try)
			}
			if l.role != before[l] {
				l.lastActive, fam.due = time.Now(), true
			}
			if l.role == unlisted && l.file != nil && l.copy != (fileStat{}) {
				if ls.has(l.copy) {
					known[l.copy.id] = true
				} else {
					l.copy = fileStat{} // its inode may be a new file's by now
				}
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
	if l.role, l.number, l.matched = e.role, e.number, e.matched; e.role == live || l.family != fam {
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
	l.path, l.origin, l.inode, l.unseen, e.claimed = e.path, e.origin, int64(e.stat.id.inode), false, true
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

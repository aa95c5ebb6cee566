package follow

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

var errNotRegular = errors.New("not a regular file")

// entry is a name that a listing found, with the file that it led to.
type entry struct {
	path    string
	stat    fileStat
	origin  string // the path it was rotated from, if that is a matched, rotated name such as app.1.log
	role    role
	number  int  // the N of app.log.N, or 0
	matched bool // a pattern names it, so it is read however old it is
	claimed bool // it is a known file, or is to be left alone
	isCopy  bool // it holds the beginning of the live file
	file    *os.File
}

// members is what a listing found of one family.
type members struct {
	entries []*entry // oldest first, and the live one last
	dirs    []string // where rotated files may be: beside the path, and beside the target of a link
	dir     fileID   // of the directory of the path; zero if there is none
	err     error    // why there is no live entry
}

func (m *members) live() *entry {
	if len(m.entries) == 0 || m.entries[len(m.entries)-1].role != live {
		return nil
	}
	return m.entries[len(m.entries)-1]
}

// at returns the entry of a path, or nil.
func (m *members) at(path string) *entry {
	if i := slices.IndexFunc(m.entries, func(e *entry) bool { return e.path == path }); i >= 0 {
		return m.entries[i]
	}
	return nil
}

func (m *members) close() {
	for _, e := range m.entries {
		e.close()
	}
}

// unclear reports whether files may be there that the listing could not see.
func (m *members) unclear() bool {
	return m.err != nil && !errors.Is(m.err, fs.ErrNotExist) && !errors.Is(m.err, syscall.ENOTDIR) && !errors.Is(m.err, errNotRegular)
}

// sameNames reports whether the same names led to the same files in both listings.
func (m *members) sameNames(later *members) bool {
	ids := map[string]fileID{}
	for _, e := range m.entries {
		if e.role != other {
			ids[e.path] = e.stat.id
		}
	}
	return later != nil && m.dir == later.dir && len(ids) == len(later.entries) &&
		!slices.ContainsFunc(later.entries, func(e *entry) bool { return ids[e.path] != e.stat.id })
}

// listing is one look at the directories. Files may be renamed while it is made, so it can miss some.
type listing struct {
	families map[*family]*members
	dirs     map[string][]string // the names in each
	dirIDs   map[string]fileID
	others   map[string][]*entry // all the files of a directory, once somebody has asked
	stats    map[fileStat]bool   // of all entries, once somebody has asked
	files    int
}

func (f *Follower) list() *listing {
	matched := f.expand()
	ls := &listing{families: make(map[*family]*members, len(f.families)), dirs: map[string][]string{}, others: map[string][]*entry{}}
	ls.dirIDs = map[string]fileID{}
	owners := make(map[string]*family, len(f.families)) // by the path that their rotated files are named after
	for _, fam := range f.families {
		if fam.pattern != nil {
			ls.addLive(fam, owners)
		}
	}
	for _, p := range f.patterns {
		if p.isGlob {
			ls.readDir(p.root) // so that it is watched
		}
	}
	for dir, names := range ls.dirs {
		for _, name := range names {
			for o := range originals(name) {
				path := filepath.Join(dir, name)
				original := filepath.Join(dir, o.name)
				fam, origin := owners[original], ""
				if fam == nil && matched[original] {
					fam, origin = rotatedOwner(original, owners), original // app.1.log may be a log that is rotated in its turn
				}
				if fam == nil || owners[path] != nil {
					continue
				}
				if stat, _, err := statPath(path); err == nil && stat.regular {
					m := ls.families[fam]
					m.entries = append(m.entries, &entry{path: path, stat: stat, origin: origin, role: o.role, number: o.number, matched: matched[path]})
				}
				break
			}
		}
	}
	for _, m := range ls.families {
		slices.SortFunc(m.entries, olderFirst)
		ls.files += len(m.entries)
	}
	return ls
}

// rotatedOwner returns the family that has path as a rotated name, or nil.
func rotatedOwner(path string, owners map[string]*family) *family {
	for o := range originals(filepath.Base(path)) {
		if fam := owners[filepath.Join(filepath.Dir(path), o.name)]; fam != nil && o.role == rotated {
			return fam
		}
	}
	return nil
}

// olderFirst goes by the time of the last write. That clock is coarse, so names break ties.
func olderFirst(a, b *entry) int {
	switch {
	case a.role == live:
		return 1
	case b.role == live:
		return -1
	}
	return cmp.Or(cmp.Compare(a.stat.modified, b.stat.modified), cmp.Compare(b.number, a.number), strings.Compare(a.path, b.path))
}

func (ls *listing) addLive(fam *family, owners map[string]*family) {
	m := &members{dirs: []string{filepath.Dir(fam.path)}}
	m.dir = ls.dirID(m.dirs[0]) // first, so that no file of an old directory is listed with a new one
	ls.families[fam], owners[fam.path] = m, fam
	stat, isLink, err := statPath(fam.path)
	if m.err = err; err == nil && !stat.regular {
		m.err = errNotRegular
	} else if err == nil {
		m.entries = append(m.entries, &entry{path: fam.path, stat: stat, role: live, matched: true})
	}
	if isLink {
		if target := linkTarget(fam.path); owners[target] == nil {
			m.dirs, owners[target] = append(m.dirs, filepath.Dir(target)), fam
			// Some programs rotate by pointing the link at a file with a new date in its name.
			for o := range originals(filepath.Base(target)) {
				if undated := filepath.Join(filepath.Dir(target), o.name); o.role == rotated && o.number == 0 && owners[undated] == nil {
					owners[undated] = fam
				}
			}
		}
	}
	for _, dir := range m.dirs {
		ls.readDir(dir)
	}
}

func (ls *listing) dirID(dir string) fileID {
	id, done := ls.dirIDs[dir]
	if !done {
		if stat, _, err := statPath(dir); err == nil {
			id = stat.id
		}
		ls.dirIDs[dir] = id
	}
	return id
}

// linkTarget returns where a symbolic link leads, also while no file is there.
func linkTarget(link string) string {
	if target, err := filepath.EvalSymlinks(link); err == nil {
		return target
	}
	target, _ := os.Readlink(link)
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Join(filepath.Dir(link), target)
}

// readDir takes a directory that cannot be read for empty. The followed file in it may still be readable.
func (ls *listing) readDir(dir string) {
	if _, done := ls.dirs[dir]; done {
		return
	}
	ls.dirs[dir] = nil
	if d, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
		ls.dirs[dir], _ = d.Readdirnames(0)
		d.Close()
	}
}

// has reports whether some family has a name for this file, and it is unchanged.
func (ls *listing) has(stat fileStat) bool {
	if ls.stats == nil {
		ls.stats = make(map[fileStat]bool, ls.files)
		for _, m := range ls.families {
			for _, e := range m.entries {
				ls.stats[e.stat] = true
			}
		}
	}
	return ls.stats[stat]
}

// allFiles returns every regular file of a listed directory.
func (ls *listing) allFiles(dir string) []*entry {
	entries, done := ls.others[dir]
	if !done {
		for _, name := range ls.dirs[dir] {
			path := filepath.Join(dir, name)
			if stat, isLink, err := statPath(path); err == nil && stat.regular && !isLink {
				entries = append(entries, &entry{path: path, stat: stat, role: other})
			}
		}
		ls.others[dir] = entries
	}
	return entries
}

// expand returns the paths that the patterns name, and gives each a family.
// A path that is a rotated name of another one belongs to that one's family.
func (f *Follower) expand() map[string]bool {
	matched := make(map[string]bool, len(f.families))
	for _, p := range f.patterns {
		if !p.isGlob {
			matched[p.path] = true
			continue
		}
		paths, _ := filepath.Glob(p.path) // CheckGlob has seen the pattern
		for _, path := range paths {
			if f.families[path] != nil || p.matches(path) && !strings.HasPrefix(path, f.queueDir+"/") {
				matched[path] = true
			}
		}
		if !p.matchedOrReported && len(paths) == 0 {
			f.job.Notef("no file matches %s yet", p.typed)
		}
		p.matchedOrReported = true
	}
	for path := range matched {
		if f.families[path] != nil || f.isRotatedFrom(path, matched) {
			continue
		}
		if stat, _, _ := statPath(path); stat.regular || slices.ContainsFunc(f.patterns, func(p *pattern) bool { return p.path == path }) {
			f.familyAt(path)
		}
	}
	return matched
}

func (f *Follower) isRotatedFrom(path string, matched map[string]bool) bool {
	for o := range originals(filepath.Base(path)) {
		original := filepath.Join(filepath.Dir(path), o.name)
		// A name such as app.1.log.2 has several originals. It needs one that has a family of its own.
		if fam := f.families[original]; o.role == rotated && (fam != nil && fam.pattern != nil || matched[original] && !f.isRotatedFrom(original, matched)) {
			return true
		}
	}
	return false
}

// concerns reports whether a change of this name in a watched directory could matter.
func (f *Follower) concerns(path string) bool {
	for range originals(filepath.Base(path)) {
		return true
	}
	return slices.ContainsFunc(f.patterns, func(p *pattern) bool {
		return p.matches(path) || p.isGlob && p.root != filepath.Dir(p.path) || filepath.Ext(path) == filepath.Ext(p.path)
	})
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

package fuzz

import (
	"bytes"
	"cmp"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
)

const pageSize, sectorSize = 4096, 512

// simDisk keeps track of what a disk would hold under real files, which stand for the page cache.
// It promises the least that POSIX does. Until they are synced, sectors, sizes and directory
// entries reach the disk in any order or not at all, and syncing a file does not sync its name.
type simDisk struct {
	t        *testing.T
	root     *node
	survives survival
	made     map[string]*node // files by their first names, since a call that races with a rename still uses the old name
}

// survival decides whether something that was not synced reached the disk.
// The part is the offset of a sector, or one of the two constants below.
type survival func(path string, part int) bool

const entryPart, sizePart = -1, -2

func keepAll(string, int) bool { return true }

func loseAll(string, int) bool { return false }

// randomSurvival draws new odds for each file, and tears either pages or sectors.
func randomSurvival(rng *rand.Rand) survival {
	var file string
	var odds, entryOdds float64
	unit, last, kept := 0, 0, false
	return func(path string, part int) bool {
		if path != file {
			if filepath.Dir(path) != filepath.Dir(file) {
				entryOdds = pick(rng, 0, 0.5, 0.9, 1)
			}
			file, odds, unit, last = path, pick(rng, 0, 0.5, 0.9, 0.98, 1), pick(rng, sectorSize, pageSize), -1
		}
		switch {
		case part == entryPart:
			return rng.Float64() < entryOdds
		case part == sizePart:
			return rng.IntN(4) > 0
		case part/unit != last:
			last, kept = part/unit, rng.Float64() < odds
		}
		return kept
	}
}

// node is a file or a directory.
type node struct {
	path   string
	frozen []byte // the contents of the page cache, once the real file is deleted or the machine has halted

	stored  []byte       // what the disk holds
	clean   []byte       // what each page held when it last counted as written
	touched map[int]bool // pages that are dirty whatever they hold
	sizes   []int        // the size on disk, then those since

	entries, storedEntries map[string]*node // nil for a file
	changes                []change         // the unsynced changes that turn storedEntries into entries
}

// change is a creation, a removal or a rename, which is atomic.
type change struct {
	from, to string
	node     *node
}

func (c change) apply(entries map[string]*node) {
	if entries[c.from] == c.node {
		delete(entries, c.from)
	}
	if c.to != "" {
		entries[c.to] = c.node
	}
}

func newFile(path string, content []byte) *node {
	return &node{path: path, stored: content, clean: bytes.Clone(content), touched: map[int]bool{}, sizes: []int{len(content)}}
}

func newDir(path string) *node {
	return &node{path: path, entries: map[string]*node{}, storedEntries: map[string]*node{}}
}

func newSimDisk(t *testing.T, l survival) *simDisk {
	return &simDisk{t, newDir(testq.Scratch(t)), l, map[string]*node{}}
}

func (d *simDisk) dir() string { return filepath.Join(d.root.path, "q") }

func (d *simDisk) find(path string) *node {
	rest, ok := strings.CutPrefix(path, d.root.path)
	if !ok {
		return nil
	}
	n := d.root
	for name := range strings.SplitSeq(rest, "/") {
		if name != "" && n != nil {
			n = n.entries[name]
		}
	}
	return n
}

func (d *simDisk) call(c sys.Call, do func() error) error {
	n, name := d.find(c.Path), filepath.Base(c.Path)
	switch {
	case isSync(c.Op):
		d.sync(n, c, keepAll)
		if n != nil && n.entries != nil {
			n.storedEntries, n.changes = maps.Clone(n.entries), nil
		} else if n != nil {
			n.sizes = n.sizes[len(n.sizes)-1:]
			n.stored = n.stored[:min(len(n.stored), n.sizes[0])]
		}
		return nil
	case c.Op == sys.OpRemove && n != nil:
		n.eachFile(func(n *node) { n.frozen = d.cache(n) })
	case c.Op == sys.OpRename && d.find(c.NewPath) != nil:
		d.find(c.NewPath).eachFile(func(n *node) { n.frozen = d.cache(n) })
	}
	if err := do(); err != nil {
		return err
	}
	enter := func(c change) {
		dir := d.find(filepath.Dir(c.node.path))
		c.apply(dir.entries)
		dir.changes = append(dir.changes, c)
	}
	switch c.Op {
	case sys.OpCreate:
		d.made[c.Path] = newFile(c.Path, nil)
		enter(change{to: name, node: d.made[c.Path]})
	case sys.OpMkdir:
		enter(change{to: name, node: newDir(c.Path)})
	case sys.OpRename:
		if filepath.Dir(c.Path) != filepath.Dir(c.NewPath) { // the old name goes with a change to its own directory
			enter(change{from: name, node: n})
		}
		n.move(c.NewPath)
		enter(change{name, filepath.Base(c.NewPath), n})
	case sys.OpRemove:
		if n != nil {
			enter(change{from: name, node: n})
		}
	case sys.OpWrite:
		n.touch(c.Offset, c.Offset+c.Len)
		n.grow(c.Offset + c.Len)
	case sys.OpReserve:
		cmp.Or(n, d.made[c.Path]).grow(c.Offset + c.Len)
	case sys.OpTruncate:
		n.touch(c.Offset, len(n.stored))
		n.sizes = append(n.sizes, c.Offset)
	}
	return nil
}

func isSync(op sys.Op) bool { return op == sys.OpSync || op == sys.OpSyncRange }

// failed does what Linux does when a sync fails: it takes the pages for clean, whether they were written or not.
func (d *simDisk) failed(c sys.Call) {
	if isSync(c.Op) {
		d.sync(d.find(c.Path), c, d.survives)
	}
}

func (d *simDisk) sync(n *node, c sys.Call, written survival) {
	if n == nil || n.entries != nil {
		return
	}
	cache := d.cache(n)
	n.eachDirty(cache, func(from, to int) {
		if c.Op == sys.OpSync || to > c.Offset && from < c.Offset+c.Len {
			n.store(cache, from, to, written)
			n.markClean(cache, from, to)
		}
	})
}

// writeBack writes some dirty pages unasked, so that a later power cut can leave any of a page's versions.
func (d *simDisk) writeBack(rng *rand.Rand) {
	d.root.eachFile(func(n *node) {
		cache := d.cache(n)
		n.eachDirty(cache, func(from, to int) {
			if rng.IntN(2) == 0 {
				n.store(cache, from, to, keepAll)
				n.markClean(cache, from, to)
			}
		})
	})
}

func (d *simDisk) cache(n *node) []byte {
	if n.frozen != nil {
		return n.frozen
	}
	b, err := os.ReadFile(n.path)
	assert.NoError(d.t, err)
	return b
}

func (d *simDisk) halt(bool) { d.root.eachFile(func(n *node) { n.frozen = d.cache(n) }) }

// restart replaces the files with what they held at the halt or, after a power cut, with what reached the disk.
func (d *simDisk) restart(powerCut bool) {
	require.NoError(d.t, os.RemoveAll(d.root.path))
	require.NoError(d.t, os.Mkdir(d.root.path, 0o700))
	if powerCut {
		d.root = d.survivor(d.root, d.root.path)
	}
	d.restore(d.root)
}

func (d *simDisk) survivor(n *node, path string) *node {
	if n.entries == nil {
		n.eachDirty(n.frozen, func(from, to int) { n.store(n.frozen, from, to, d.survives) })
		size := n.sizes[0]
		for _, later := range n.sizes[1:] {
			if d.survives(n.path, sizePart) {
				size = later
			}
		}
		file := newFile(path, padded(n.stored, size)[:size])
		file.frozen = file.stored
		return file
	}
	for _, c := range n.changes {
		if d.survives(c.node.path, entryPart) {
			c.apply(n.storedEntries)
		}
	}
	dir := newDir(path)
	for _, name := range slices.Sorted(maps.Keys(n.storedEntries)) {
		dir.entries[name] = d.survivor(n.storedEntries[name], filepath.Join(path, name))
	}
	dir.storedEntries = maps.Clone(dir.entries)
	return dir
}

func (d *simDisk) restore(dir *node) {
	for _, n := range dir.entries {
		if n.entries != nil {
			require.NoError(d.t, os.Mkdir(n.path, 0o750))
			d.restore(n)
		} else {
			require.NoError(d.t, os.WriteFile(n.path, n.frozen, 0o640))
			n.frozen = nil
		}
	}
}

func (n *node) move(path string) {
	n.path = path
	for name, child := range n.entries {
		child.move(filepath.Join(path, name))
	}
}

func (n *node) eachFile(visit func(*node)) {
	if n.entries == nil {
		visit(n)
	}
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[name].eachFile(visit)
	}
}

// eachDirty finds mapped writes by comparing, since they make no call.
func (n *node) eachDirty(cache []byte, visit func(from, to int)) {
	n.clean, n.stored = padded(n.clean, len(cache)), padded(n.stored, len(cache))
	for from := 0; from < len(cache); from += pageSize {
		if to := min(from+pageSize, len(cache)); n.touched[from/pageSize] || !bytes.Equal(cache[from:to], n.clean[from:to]) {
			visit(from, to)
		}
	}
}

func (n *node) store(cache []byte, from, to int, written survival) {
	for ; from < to; from += sectorSize {
		if written(n.path, from) {
			copy(n.stored[from:], cache[from:min(from+sectorSize, to)])
		}
	}
}

func (n *node) markClean(cache []byte, from, to int) {
	copy(n.clean[from:], cache[from:to])
	delete(n.touched, from/pageSize)
}

func (n *node) touch(from, to int) {
	for page := from / pageSize; page*pageSize < to; page++ {
		n.touched[page] = true
	}
}

func (n *node) grow(size int) {
	if size > n.sizes[len(n.sizes)-1] {
		n.sizes = append(n.sizes, size)
	}
}

func padded(b []byte, size int) []byte { return append(b, make([]byte, max(size-len(b), 0))...) }

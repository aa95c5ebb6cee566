package follow

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/chronq/chronq/cmd/qdump/internal/ingest"
)

// pattern is a path or a glob from the command line.
type pattern struct {
	typed string
	path  string // absolute; a valid glob if isGlob
	root  string // the directory before the first wildcard
	base  string // the directory that typed is relative to, or ""

	isGlob bool
	// since is when the queue first followed the pattern, in Unix nanoseconds. Files rotated before that are not read.
	since             int64
	isNew, saved      bool
	skipExisting      bool // begin at the end of the files that are there at the start
	matchedOrReported bool
}

const wildcards = `*?[`

// isGlob reports whether a path is to be expanded. The name of a file that exists is not.
func isGlob(path string) bool {
	_, err := os.Lstat(path)
	return err != nil && strings.ContainsAny(path, wildcards)
}

// CheckGlob returns an error if a glob is malformed.
func CheckGlob(glob string) error {
	for part := range strings.SplitSeq(glob, "/") {
		if _, err := filepath.Match(part, ""); (err != nil || strings.Contains(part, "**")) && isGlob(glob) {
			return fmt.Errorf("%q is no glob: it may hold *, ? and [a-z], each within one name", glob)
		}
	}
	return nil
}

func newPattern(typed string) (*pattern, error) {
	p := &pattern{typed: typed, path: filepath.Clean(typed), isGlob: isGlob(typed)}
	if !filepath.IsAbs(typed) {
		var err error
		if p.base, err = os.Getwd(); err != nil {
			return nil, err
		}
		p.path = filepath.Join(p.base, typed)
	}
	if p.isGlob {
		p.root = filepath.Dir(typed[:strings.IndexAny(typed, wildcards)] + "x")
		quoted := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(p.base)
		p.root, p.path = filepath.Join(p.base, p.root), filepath.Join(quoted, strings.ReplaceAll(typed, "[!", "[^"))
	}
	return p, nil
}

// matches is as in a shell, where a wildcard leaves out names that start with a dot. Editors and rsync work in such files.
func (p *pattern) matches(path string) bool {
	if !p.isGlob {
		return path == p.path
	}
	matched, _ := filepath.Match(p.path, path)
	return matched && (filepath.Base(path)[0] != '.' || filepath.Base(p.path)[0] == '.')
}

// show returns a matching path as the user would have typed it.
func (p *pattern) show(path string) string {
	if !p.isGlob && path == p.path {
		return p.typed
	}
	if relative, err := filepath.Rel(p.base, path); p.base != "" && err == nil {
		return relative
	}
	return path
}

// role is what a name means to a family.
type role int

const (
	unlisted role = iota // the role of a known file that no listed name leads to
	live                 // the followed path itself
	rotated              // a name that rotation gives, such as app.log.1
	numbered             // a name such as app-2.log, which may as well be another program's log
	other                // any other name that a known file may have got
)

// original is a name that a file may have had before it was rotated.
type original struct {
	name   string
	role   role
	number int // the N of app.log.N, or 0
}

// svlogdName is what svlogd, multilog and s6-log rename the file "current" to.
var svlogdName = regexp.MustCompile(`^@[0-9a-f]{24}\.[su]$`)

// originals yields what a file of this name may have been rotated from. For app.log, it knows
// app.log.1, app.log.old, app.log-20270131, app.1.log and app-2027-01-31T14-05.log, compressed or not.
// Any other ending that starts with a digit, as in app.log.1.bak, makes a numbered name.
func originals(name string) iter.Seq[original] {
	return func(yield func(original) bool) {
		plain, compressed := ingest.CutCompression(name)
		if compressed && !yield(original{plain, rotated, 0}) {
			return
		}
		if stem, isOld := strings.CutSuffix(plain, ".old"); isOld && !yield(original{stem, rotated, 0}) {
			return
		}
		if svlogdName.MatchString(plain) && !yield(original{"current", rotated, 0}) {
			return
		}
		// The number or date is at the end, or else before the extension.
		for _, extension := range slices.Compact([]string{"", filepath.Ext(plain)}) {
			stem := strings.TrimSuffix(plain, extension)
			for i := len(stem) - 2; i > 0 && strings.ContainsRune("0123456789._-:TZ", rune(stem[i+1])); i-- {
				suffix := stem[i+1:]
				if !strings.ContainsRune("._-", rune(stem[i])) || suffix[0]-'0' > 9 {
					continue
				}
				o := original{stem[:i] + extension, rotated, 0}
				if isDate := len(suffix) >= len("270131"); !isDate && stem[i] != '.' {
					o.role = numbered
				} else if !isDate {
					o.number, _ = strconv.Atoi(suffix)
				}
				if !yield(o) {
					return
				}
			}
		}
		for i := len(plain) - 2; i > 0; i-- {
			if strings.ContainsRune("._-", rune(plain[i])) && plain[i+1]-'0' <= 9 && filepath.Ext(plain[:i]) != "" && !yield(original{plain[:i], numbered, 0}) {
				return
			}
		}
	}
}

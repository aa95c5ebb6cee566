// Package match picks messages by patterns. Patterns are Go regular expressions, but that
// engine is slow, so it runs only on messages that hold a literal which the pattern needs.
// A pattern that names a byte such as \xa3 is matched against bytes, and any other against UTF-8 text.
package match

import (
	"regexp"
	"regexp/syntax"
	"unicode/utf8"
)

// Options say how patterns are read.
type Options struct {
	Fixed      bool // as plain strings
	IgnoreCase bool
}

// Filter keeps the messages that match any include pattern, if there is one, and no
// exclude pattern. It is safe for concurrent use.
type Filter struct {
	include, exclude []pattern
}

// New returns a Filter, or nil if there are no patterns.
func New(include, exclude []string, opts Options) (*Filter, error) {
	if len(include)+len(exclude) == 0 {
		return nil, nil
	}
	var f Filter
	var err error
	if f.include, err = compileAll(include, opts); err != nil {
		return nil, err
	}
	if f.exclude, err = compileAll(exclude, opts); err != nil {
		return nil, err
	}
	return &f, nil
}

// Keep reports whether msg passes the filter.
func (f *Filter) Keep(msg []byte) bool {
	return (len(f.include) == 0 || matchAny(f.include, msg)) && !matchAny(f.exclude, msg)
}

// KeepAny is Keep for a message that has several printed forms. A pattern matches the message if it matches any of them.
func (f *Filter) KeepAny(forms ...[]byte) bool {
	included := len(f.include) == 0
	for _, form := range forms {
		if matchAny(f.exclude, form) {
			return false
		}
		included = included || matchAny(f.include, form)
	}
	return included
}

type pattern struct {
	needs []literal      // every match holds one of these; empty if none is known
	re    *regexp.Regexp // nil when holding one is enough
	bytes bool           // re is for matchBytes
}

func matchAny(patterns []pattern, msg []byte) bool {
	for i := range patterns {
		p := &patterns[i]
		found := len(p.needs) == 0
		for j := 0; j < len(p.needs) && !found; j++ {
			found = p.needs[j].index(msg) >= 0
		}
		if found && p.confirm(msg) {
			return true
		}
	}
	return false
}

// confirm runs the regular expression, if there is one, on a message that holds a needed literal.
func (p *pattern) confirm(msg []byte) bool {
	switch {
	case p.re == nil:
		return true
	case p.bytes:
		return matchBytes(p.re, msg)
	}
	return p.re.Match(msg)
}

func compileAll(texts []string, opts Options) (patterns []pattern, err error) {
	patterns = make([]pattern, len(texts))
	for i, text := range texts {
		if patterns[i], err = compile(text, opts); err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

func compile(text string, opts Options) (pattern, error) {
	plain := opts.Fixed || text == regexp.QuoteMeta(text)
	switch {
	case text == "":
		return pattern{}, nil
	case plain && !utf8.ValidString(text): // which package regexp refuses
		return pattern{needs: []literal{newLiteral(text, opts.IgnoreCase)}}, nil
	case plain:
		text = regexp.QuoteMeta(text)
	}
	text, namesBytes, err := rewriteForBytes(text)
	if err != nil {
		return pattern{}, err
	}
	if opts.IgnoreCase {
		text = "(?i)" + text
	}
	re, err := regexp.Compile(text)
	if err != nil {
		return pattern{}, err
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return pattern{}, err
	}
	needs, enough := needed(tree, namesBytes)
	if enough {
		re = nil
	}
	return pattern{needs, re, namesBytes}, nil
}

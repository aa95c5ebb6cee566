package match

import (
	"math"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// needed returns literals of which every match of re holds one, or none if it finds no
// such set. enough says that the reverse is true too: text that holds one has a match.
// namesBytes says that re comes from rewriteForBytes.
func needed(re *syntax.Regexp, namesBytes bool) (needs []literal, enough bool) {
	switch re.Op {
	case syntax.OpLiteral:
		if namesBytes {
			return []literal{newLiteral(bytesOf(re.Rune), re.Flags&syntax.FoldCase != 0)}, true
		}
		return neededByLiteral(string(re.Rune), re.Flags&syntax.FoldCase != 0)
	case syntax.OpCapture, syntax.OpPlus:
		return needed(re.Sub[0], namesBytes)
	case syntax.OpRepeat:
		if re.Min > 0 {
			needs, _ = needed(re.Sub[0], namesBytes)
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if these, _ := needed(sub, namesBytes); shortest(these) > shortest(needs) {
				needs = these
			}
		}
	case syntax.OpAlternate:
		enough = true
		for _, sub := range re.Sub {
			these, exact := needed(sub, namesBytes)
			if len(these) == 0 {
				return nil, false
			}
			needs, enough = append(needs, these...), enough && exact
		}
	}
	return needs, enough
}

// neededByLiteral returns the longest part of text that a search for bytes finds wherever
// package regexp would. That leaves out U+FFFD, which also matches invalid UTF-8, and, when
// folding, letters with a case outside ASCII: even k and s have one.
func neededByLiteral(text string, fold bool) (needs []literal, enough bool) {
	parts := strings.FieldsFunc(text, func(r rune) bool {
		once := unicode.SimpleFold(r)
		return r == utf8.RuneError || fold && once != r && max(r, once, unicode.SimpleFold(once)) >= utf8.RuneSelf
	})
	if len(parts) == 0 {
		return nil, false
	}
	longest := slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) })
	return []literal{newLiteral(longest, fold)}, longest == text
}

func shortest(literals []literal) int {
	if len(literals) == 0 {
		return 0
	}
	n := math.MaxInt
	for _, l := range literals {
		n = min(n, len(l.text))
	}
	return n
}

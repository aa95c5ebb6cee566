package match

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// Package regexp reads its input as UTF-8, so to it \xa3 is the character £, and no pattern matches the lone byte 0xa3.
// A pattern that names such a byte is therefore matched byte by byte: in the pattern and in the message,
// each byte from 0x80 up is replaced by a private-use character that stands for it.

// byteRunes plus a byte is the character that stands for that byte.
const byteRunes = 0xe000

// patternToken matches the parts of a pattern that may reach beyond ASCII, and other escapes so as to pass over them.
var patternToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\x[[:xdigit:]]{2}|\\[0-3][0-7]{2}|\\[xpP]\{[^}]*\}|\\[pP].|\\.|[^\x00-\x7f]`)
})

// rewriteForBytes reports whether a pattern names a byte from 0x80 up, and if so returns it with the characters that stand for bytes.
func rewriteForBytes(text string) (rewritten string, namesBytes bool, err error) {
	if namesBytes = !utf8.ValidString(text); namesBytes { // the shell put the bytes in
		text = string(appendByteRunes(nil, []byte(text)))
	}
	shellBytes, character := namesBytes, ""
	rewritten = patternToken().ReplaceAllStringFunc(text, func(token string) string {
		if b, ok := escapedByte(token); ok && b >= utf8.RuneSelf {
			namesBytes = true
			return string(byteRunes + rune(b))
		}
		if namesCharacter(token) && (!shellBytes || isASCII(token)) {
			character = token
		}
		return token
	})
	if !namesBytes || character == "" {
		return rewritten, namesBytes, nil
	}
	example := "é"
	if r, size := utf8.DecodeRuneInString(character); size == len(character) {
		example = string(r)
	}
	return "", true, fmt.Errorf(`the pattern has both a raw byte and %s, which is about characters. Write characters as their bytes too, such as %s for %s;`+
		` or, if you meant a character and not a byte, write it in braces, such as \x{a3} for £`, character, spellBytes(example), example)
}

// escapedByte returns the value of an escape such as \xa3 or \243.
func escapedByte(token string) (b byte, ok bool) {
	if len(token) != len(`\xa3`) || token[0] != '\\' {
		return 0, false
	}
	r, _, rest, err := strconv.UnquoteChar(token, 0)
	return byte(r), err == nil && rest == ""
}

// namesCharacter reports whether a token of patternToken stands for characters beyond ASCII.
func namesCharacter(token string) bool {
	if digits, ok := strings.CutPrefix(token, `\x{`); ok {
		n, _ := strconv.ParseUint(strings.TrimSuffix(digits, "}"), 16, 32) // package regexp reports a bad number
		return n >= utf8.RuneSelf
	}
	return !isASCII(token) || strings.HasPrefix(token, `\p`) || strings.HasPrefix(token, `\P`)
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

func spellBytes(s string) (spelled string) {
	for _, b := range []byte(s) {
		spelled += fmt.Sprintf(`\x%02x`, b)
	}
	return spelled
}

// appendByteRunes appends raw, with each byte from 0x80 up replaced by the character that stands for it.
func appendByteRunes(dst, raw []byte) []byte {
	for _, b := range raw {
		if b < utf8.RuneSelf {
			dst = append(dst, b)
		} else {
			dst = utf8.AppendRune(dst, byteRunes+rune(b))
		}
	}
	return dst
}

// bytesOf is the inverse of appendByteRunes.
func bytesOf(runes []rune) string {
	raw := make([]byte, len(runes))
	for i, r := range runes {
		raw[i] = byte(r)
	}
	return string(raw)
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// matchBytes matches a pattern from rewriteForBytes.
func matchBytes(re *regexp.Regexp, msg []byte) bool {
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	*buf = appendByteRunes((*buf)[:0], msg)
	return re.Match(*buf)
}

// Package screen draws for people: safe text, tables, progress bars and sparklines.
package screen

import (
	"unicode"
	"unicode/utf8"
)

// AppendEscaped appends text so that a terminal shows all of it and obeys none of it.
// Control bytes, invalid UTF-8 and invisible or direction-changing characters become Go escapes.
func AppendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		n := 0
		for n < len(text) && text[n] >= ' ' && text[n] < 0x7f {
			n++
		}
		if dst, text = append(dst, text[:n]...), text[n:]; len(text) == 0 {
			break
		}
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case size == 1:
			dst = appendHex(append(dst, `\x`...), rune(text[0]), 2)
		case unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r): // joiners are part of emoji and of several scripts
			dst = append(dst, text[:size]...)
		case r <= 0xffff:
			dst = appendHex(append(dst, `\u`...), r, 4)
		default:
			dst = appendHex(append(dst, `\U`...), r, 8)
		}
		text = text[size:]
	}
	return dst
}

// Escape is AppendEscaped for a string.
func Escape(text string) string { return string(AppendEscaped(nil, []byte(text))) }

func appendHex(dst []byte, r rune, digits int) []byte {
	for shift := 4 * (digits - 1); shift >= 0; shift -= 4 {
		dst = append(dst, "0123456789abcdef"[r>>shift&15])
	}
	return dst
}

package match

import (
	"bytes"
	"strings"
)

// literal is a string to search for. A search looks for two of its rarest bytes at
// their distance from each other, and compares the rest only where both are found.
type literal struct {
	text  []byte
	loose []byte // for each byte of text, the bits that may differ; they are set in text
	pair  pair
}

// pair is two bytes of a literal. The assembly knows its layout through go_asm.h.
type pair struct {
	offset1, offset2 int
	byte1, byte2     byte
	loose1, loose2   byte
}

// commonBytes lists what logs and JSON are mostly made of, the most common first.
const commonBytes = " e0t1ao2rnsi.:lc3d45\"9786-_upmfkg/b,hvwSyCIN=xOEFDRTPABM[]"

func newLiteral(text string, foldASCII bool) literal {
	l := literal{text: []byte(text), loose: make([]byte, len(text))}
	for i, b := range l.text {
		if lower := b | 0x20; foldASCII && 'a' <= lower && lower <= 'z' {
			l.text[i], l.loose[i] = lower, 0x20
		}
	}
	first := l.rarest(-1)
	second := l.rarest(first)
	l.pair = pair{first, second, l.text[first], l.text[second], l.loose[first], l.loose[second]}
	return l
}

// rarest returns the offset of the rarest byte other than the one at except, if there is another.
func (l *literal) rarest(except int) int {
	best, bestRank := 0, -1
	for i, b := range l.text {
		rank := strings.IndexByte(commonBytes, b)
		if rank < 0 {
			rank = len(commonBytes)
		}
		if i != except && rank > bestRank {
			best, bestRank = i, rank
		}
	}
	return best
}

// index returns the offset of the literal's first place in s, or -1.
func (l *literal) index(s []byte) int {
	for at, places := 0, len(s)-len(l.text)+1; at < places; at++ {
		skip := findPair(s[at:], places-at, &l.pair)
		if skip < 0 {
			break
		}
		if at += skip; l.starts(s[at:]) {
			return at
		}
	}
	return -1
}

func (l *literal) starts(s []byte) bool {
	for i, b := range l.text {
		if s[i]|l.loose[i] != b {
			return false
		}
	}
	return true
}

// findPairPortable returns the first place in s, below places, at which a literal could start, or -1.
func findPairPortable(s []byte, places int, p *pair) int {
	first, second := s[p.offset1:][:places], s[p.offset2:][:places]
	for i := 0; i < places; i++ {
		if p.loose1 == 0 {
			skip := bytes.IndexByte(first[i:], p.byte1)
			if skip < 0 {
				break
			}
			i += skip
		}
		if first[i]|p.loose1 == p.byte1 && second[i]|p.loose2 == p.byte2 {
			return i
		}
	}
	return -1
}

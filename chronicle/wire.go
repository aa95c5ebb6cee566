package chronicle

import (
	"encoding/binary"
	"math"
)

var le = binary.LittleEndian

// A token is one element of BinaryWire, which is a code byte and the bytes that the code calls for.
type token struct {
	kind    tokenKind
	body    []byte // the text, the contents of a block, or the bytes of a number
	integer int64
	float   float64
}

type tokenKind uint8

const (
	tokenInvalid tokenKind = iota
	tokenEnd
	tokenName      // the name of a field or a method, in Latin-1; its value follows
	tokenNumber    // the number of a field or a method; its value follows
	tokenKey       // the next value is a map's key, and the one after it is that key's value
	tokenType      // the name of the next value's type
	tokenBlock     // nested tokens, or bytes of an object's own making
	tokenBytes     // raw bytes
	tokenLongs     // an array of 64-bit integers: integer says how many are used
	tokenHistory   // the sources and times that a message has passed through
	tokenSmallInt  // an integer that is its own code, which only older writers use
	tokenInt       // any other integer
	tokenFloat     // a floating-point number
	tokenString    // text in Java's form of UTF-8
	tokenUUID      // the high half, then the low half
	tokenFalse     // false
	tokenTrue      // true
	tokenNull      // null
	tokenIgnorable // padding or a comment
)

// A scanner splits BinaryWire into tokens. Once it has met something invalid, it returns only invalid tokens.
type scanner struct {
	rest []byte
	bad  bool
}

// next returns the next token that is not padding or a comment.
func (s *scanner) next() token {
	for len(s.rest) > 0 {
		code := s.rest[0]
		s.rest = s.rest[1:]
		if t := s.decode(code); t.kind == tokenInvalid {
			s.fail()
		} else if t.kind != tokenIgnorable && !s.bad {
			return t
		}
	}
	if s.bad {
		return token{}
	}
	return token{kind: tokenEnd}
}

// decode reads what follows code. The names in the comments are those of Java's BinaryWireCode.
func (s *scanner) decode(code byte) token {
	switch {
	case code < 0x80:
		return token{kind: tokenSmallInt, integer: int64(code)}
	case code >= 0xe0: // STRING_0 to STRING_31
		return token{kind: tokenString, body: s.take(int64(code - 0xe0))}
	case code >= 0xc0: // FIELD_NAME0 to FIELD_NAME31
		return token{kind: tokenName, body: s.take(int64(code - 0xc0))}
	}
	switch code {
	case 0x80, 0x81, 0x82: // BYTES_LENGTH8, 16 and 32
		return token{kind: tokenBlock, body: s.take(s.unsigned(1 << (code - 0x80)))}
	case 0x86: // HISTORY_MESSAGE
		all := s.rest
		s.take(12 * s.unsigned(1))
		s.take(8 * s.unsigned(1))
		return token{kind: tokenHistory, body: all[:len(all)-len(s.rest)]}
	case 0x8a: // U8_ARRAY
		return token{kind: tokenBytes, body: s.take(int64(len(s.rest)))}
	case 0x8d: // I64_ARRAY
		capacity, used := s.unsigned(8), s.unsigned(8)
		if capacity < 0 || capacity > math.MaxInt32 {
			return token{}
		}
		return token{kind: tokenLongs, body: s.take(8 * capacity), integer: min(max(used, 0), capacity)}
	case 0x8e: // PADDING32
		return token{kind: tokenIgnorable, body: s.take(s.unsigned(4))}
	case 0x8f: // PADDING
		return token{kind: tokenIgnorable}
	case 0x90: // FLOAT32
		return token{kind: tokenFloat, float: float64(math.Float32frombits(uint32(s.unsigned(4))))}
	case 0x91: // FLOAT64
		return token{kind: tokenFloat, float: math.Float64frombits(uint64(s.unsigned(8)))}
	case 0x92, 0x94, 0x96: // FLOAT_STOP_2, 4 and 6
		return token{kind: tokenFloat, float: float64(s.stopBit()) / math.Pow10(int(code-0x90))}
	case 0xa0: // UUID
		return token{kind: tokenUUID, body: s.take(16)}
	case 0xa1, 0xa2, 0xa3: // UINT8, 16 and 32
		return token{kind: tokenInt, integer: s.unsigned(1 << (code - 0xa1))}
	case 0xa4, 0xa5, 0xa6: // INT8, 16 and 32
		size := int64(1) << (code - 0xa4)
		return token{kind: tokenInt, integer: s.unsigned(size) << (64 - 8*size) >> (64 - 8*size)}
	case 0xa7, 0xaf: // INT64 and INT64_0x
		body := s.take(8)
		return token{kind: tokenInt, body: body, integer: littleEndian(body)}
	case 0xa8, 0xa9: // SET_LOW_INT8 and 16
		return token{kind: tokenInt, integer: s.unsigned(1 << (code - 0xa8))}
	case 0xb0:
		return token{kind: tokenFalse}
	case 0xb1:
		return token{kind: tokenTrue}
	case 0xbb:
		return token{kind: tokenNull}
	case 0xb2, 0xb3, 0xb4, 0xb5, 0xb8, 0xbc: // the four kinds of time, STRING_ANY and TYPE_LITERAL
		n := s.stopBit()
		if n == -1 {
			return token{kind: tokenNull}
		}
		return token{kind: tokenString, body: s.take(n)}
	case 0xb6: // TYPE_PREFIX
		return token{kind: tokenType, body: s.take(s.stopBit())}
	case 0xb7, 0xb9: // FIELD_NAME_ANY and EVENT_NAME
		return token{kind: tokenName, body: s.take(s.stopBit())}
	case 0xba: // FIELD_NUMBER
		return token{kind: tokenNumber, integer: s.stopBit()}
	case 0xbd: // EVENT_OBJECT
		return token{kind: tokenKey}
	case 0xbe: // COMMENT
		return token{kind: tokenIgnorable, body: s.take(s.stopBit())}
	}
	return token{}
}

func (s *scanner) fail() { s.rest, s.bad = nil, true }

func (s *scanner) take(n int64) []byte {
	if n < 0 || n > int64(len(s.rest)) {
		s.fail()
		return nil
	}
	b := s.rest[:n]
	s.rest = s.rest[n:]
	return b
}

func (s *scanner) unsigned(size int64) int64 { return littleEndian(s.take(size)) }

func littleEndian(b []byte) (n int64) {
	for i, c := range b {
		n |= int64(c) << (8 * i)
	}
	return n
}

// stopBit reads a variable-length integer. A negative one is written as its complement, followed by a zero byte.
func (s *scanner) stopBit() int64 {
	n, size := binary.Uvarint(s.rest)
	if size <= 0 {
		s.fail()
		return 0
	}
	if s.take(int64(size))[size-1] == 0 && size > 1 {
		return ^int64(n)
	}
	return int64(n)
}

// nextValue returns the next token that is not a type's name.
func (s *scanner) nextValue() token {
	for {
		if t := s.next(); t.kind != tokenType {
			return t
		}
	}
}

// field returns the value of the field that path leads to, through nested blocks. It is invalid if there is none.
func field(wire []byte, path ...string) token {
	s := scanner{rest: wire}
	for t := s.next(); t.kind != tokenEnd && t.kind != tokenInvalid; t = s.next() {
		if t.kind != tokenName || string(t.body) != path[0] {
			continue
		}
		value := s.nextValue()
		if len(path) == 1 {
			return value
		}
		return field(value.body, path[1:]...)
	}
	return token{}
}

// asInteger returns the value of a token that holds an integer, or 0. Java writes a large integer as a float if that is exact.
func (t token) asInteger() int64 {
	if t.kind == tokenFloat {
		return int64(t.float)
	}
	return t.integer
}

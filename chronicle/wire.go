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
	rest  []byte
	bad   bool
	token token
}

// next returns the next token that is not padding or a comment. It is valid until the next call.
// It is filled in place because copying a token costs more than decoding it.
func (s *scanner) next() *token {
	for len(s.rest) > 0 {
		code := s.rest[0]
		s.rest, s.token.body, s.token.integer = s.rest[1:], nil, 0
		if s.token.kind = s.decode(code); s.token.kind == tokenInvalid {
			s.fail()
		} else if s.token.kind != tokenIgnorable && !s.bad {
			return &s.token
		}
	}
	if s.token = (token{kind: tokenEnd}); s.bad {
		s.token.kind = tokenInvalid
	}
	return &s.token
}

// decode reads what follows code into s.token. The names in the comments are those of Java's BinaryWireCode.
func (s *scanner) decode(code byte) tokenKind {
	t := &s.token
	switch {
	case code < 0x80:
		t.integer = int64(code)
		return tokenSmallInt
	case code >= 0xe0: // STRING_0 to STRING_31
		t.body = s.take(int64(code - 0xe0))
		return tokenString
	case code >= 0xc0: // FIELD_NAME0 to FIELD_NAME31
		t.body = s.take(int64(code - 0xc0))
		return tokenName
	}
	switch code {
	case 0x80, 0x81, 0x82: // BYTES_LENGTH8, 16 and 32
		t.body = s.take(s.unsigned(1 << (code - 0x80)))
		return tokenBlock
	case 0x86: // HISTORY_MESSAGE
		all := s.rest
		s.take(12 * s.unsigned(1))
		s.take(8 * s.unsigned(1))
		t.body = all[:len(all)-len(s.rest)]
		return tokenHistory
	case 0x8a: // U8_ARRAY
		t.body = s.take(int64(len(s.rest)))
		return tokenBytes
	case 0x8d: // I64_ARRAY
		capacity, used := s.unsigned(8), s.unsigned(8)
		if capacity < 0 || capacity > math.MaxInt32 {
			return tokenInvalid
		}
		t.body = s.take(8 * capacity)
		t.integer = min(max(used, 0), capacity)
		return tokenLongs
	case 0x8e: // PADDING32
		t.body = s.take(s.unsigned(4))
		return tokenIgnorable
	case 0x8f: // PADDING
		return tokenIgnorable
	case 0x90: // FLOAT32
		t.float = float64(math.Float32frombits(uint32(s.unsigned(4))))
		return tokenFloat
	case 0x91: // FLOAT64
		t.float = math.Float64frombits(uint64(s.unsigned(8)))
		return tokenFloat
	case 0x92, 0x94, 0x96: // FLOAT_STOP_2, 4 and 6
		t.float = float64(s.stopBit()) / math.Pow10(int(code-0x90))
		return tokenFloat
	case 0xa0: // UUID
		t.body = s.take(16)
		return tokenUUID
	case 0xa1, 0xa2, 0xa3: // UINT8, 16 and 32
		t.integer = s.unsigned(1 << (code - 0xa1))
		return tokenInt
	case 0xa4, 0xa5, 0xa6: // INT8, 16 and 32
		size := int64(1) << (code - 0xa4)
		t.integer = s.unsigned(size) << (64 - 8*size) >> (64 - 8*size)
		return tokenInt
	case 0xa7, 0xaf: // INT64 and INT64_0x
		t.body = s.take(8)
		t.integer = littleEndian(t.body)
		return tokenInt
	case 0xa8, 0xa9: // SET_LOW_INT8 and 16
		t.integer = s.unsigned(1 << (code - 0xa8))
		return tokenInt
	case 0xb0:
		return tokenFalse
	case 0xb1:
		return tokenTrue
	case 0xbb:
		return tokenNull
	case 0xb2, 0xb3, 0xb4, 0xb5, 0xb8, 0xbc: // the four kinds of time, STRING_ANY and TYPE_LITERAL
		n := s.stopBit()
		if n == -1 {
			return tokenNull
		}
		t.body = s.take(n)
		return tokenString
	case 0xb6: // TYPE_PREFIX
		t.body = s.take(s.stopBit())
		return tokenType
	case 0xb7, 0xb9: // FIELD_NAME_ANY and EVENT_NAME
		t.body = s.take(s.stopBit())
		return tokenName
	case 0xba: // FIELD_NUMBER
		t.integer = s.stopBit()
		return tokenNumber
	case 0xbd: // EVENT_OBJECT
		return tokenKey
	case 0xbe: // COMMENT
		t.body = s.take(s.stopBit())
		return tokenIgnorable
	}
	return tokenInvalid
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
			return *t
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

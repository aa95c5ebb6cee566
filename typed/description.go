package typed

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The encodings whose fields qdump can print.
const (
	EncodingFixed    = "fixed"
	EncodingProtobuf = "protobuf"
)

// Description is what a queue stores about a type, as JSON.
type Description struct {
	Tag  uint16 `json:"tag"`
	Name string `json:"name"`
	Layout
}

// Layout describes the bytes of a value.
type Layout struct {
	// Encoding is EncodingFixed, EncodingProtobuf or a name of the caller's own, such as "json". Types whose encodings
	// differ are incompatible, so give an encoding a new name when its bytes change their meaning.
	Encoding string  `json:"encoding"`
	Fields   []Field `json:"fields,omitempty"`
	// Messages and Enums hold the protobuf types that fields refer to, by their full names.
	Messages map[string][]Field          `json:"messages,omitempty"`
	Enums    map[string]map[int32]string `json:"enums,omitempty"`
}

// Field describes one field of a struct or of a protobuf message.
type Field struct {
	Name string `json:"name"`
	// Type is a kind of package reflect, such as "int64" or "struct", or one of protobuf, such as "sint32", "enum" or "message".
	Type string `json:"type"`

	// These are for a field of a fixed struct.
	Lengths []int   `json:"lengths,omitempty"` // of an array and the arrays in it, the outermost first
	Fields  []Field `json:"fields,omitempty"`  // of a struct

	// These are for a field of a protobuf message.
	Number   int32  `json:"number,omitempty"`
	Repeated bool   `json:"repeated,omitempty"`
	Optional bool   `json:"optional,omitempty"` // a value that is absent is not the same as zero
	Ref      string `json:"ref,omitempty"`      // its entry in Messages or Enums
}

// spell returns the field's type as a Go programmer would write it.
func (f Field) spell() string {
	var s strings.Builder
	for _, n := range f.Lengths {
		fmt.Fprintf(&s, "[%d]", n)
	}
	if f.Repeated {
		s.WriteString("repeated ")
	}
	return s.String() + f.Type
}

// checkAgainst returns ErrIncompatible, and what differs, unless messages of d and of a stored description can be read as each other.
func (d Description) checkAgainst(stored Description) error {
	var differences []string
	switch {
	case d.Name != stored.Name:
		differences = append(differences, fmt.Sprintf("the queue calls it %s", stored.Name))
	case d.Encoding != stored.Encoding:
		differences = append(differences, fmt.Sprintf("its encoding is %q in the queue, and %q here", stored.Encoding, d.Encoding))
	case d.Encoding == EncodingProtobuf:
		c := protobufComparison{stored: stored.Layout, mine: d.Layout, seen: map[[2]string]bool{}}
		differences = c.compare("", stored.Fields, d.Fields)
	default:
		differences = compareInOrder("", stored.Fields, d.Fields)
	}
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("%w: tag %d, %s: %s. A type that has changed needs a new tag", ErrIncompatible, d.Tag, d.Name, strings.Join(differences, "; "))
}

func typeDiffers(path string, stored, mine Field) string {
	return fmt.Sprintf("field %s%s is %s in the queue, and %s here", path, mine.Name, stored.spell(), mine.spell())
}

// compareInOrder returns how two lists of fields differ, when each field's place is what identifies it.
func compareInOrder(path string, stored, mine []Field) (differences []string) {
	for i := range max(len(stored), len(mine)) {
		switch {
		case i >= len(stored):
			differences = append(differences, fmt.Sprintf("field %s%s is not in the queue", path, mine[i].Name))
		case i >= len(mine):
			differences = append(differences, fmt.Sprintf("field %s%s is only in the queue", path, stored[i].Name))
		case stored[i].Name != mine[i].Name: // the fields behind it have probably moved too
			return append(differences, fmt.Sprintf("the queue has field %s%s where %[1]s%[3]s is here", path, stored[i].Name, mine[i].Name))
		case stored[i].spell() != mine[i].spell():
			differences = append(differences, typeDiffers(path, stored[i], mine[i]))
		default:
			differences = append(differences, compareInOrder(path+mine[i].Name+".", stored[i].Fields, mine[i].Fields)...)
		}
	}
	return differences
}

// protobufComparison compares fields by their numbers. Fields may be added, removed and renamed, but not given another type or number.
type protobufComparison struct {
	stored, mine Layout
	seen         map[[2]string]bool // pairs of messages that have been compared, since a message may contain itself
}

func (c protobufComparison) compare(path string, stored, mine []Field) (differences []string) {
	for _, f := range mine {
		if i := slices.IndexFunc(stored, func(s Field) bool { return s.Name == f.Name && s.Number != f.Number }); i >= 0 {
			differences = append(differences, fmt.Sprintf("field %s%s has number %d in the queue, and %d here", path, f.Name, stored[i].Number, f.Number))
			continue
		}
		i := slices.IndexFunc(stored, func(s Field) bool { return s.Number == f.Number })
		if i < 0 {
			continue
		}
		switch refs := [2]string{stored[i].Ref, f.Ref}; {
		case stored[i].spell() != f.spell():
			differences = append(differences, typeDiffers(path, stored[i], f))
		case !c.seen[refs]:
			c.seen[refs] = true
			differences = append(differences, c.compare(path+f.Name+".", c.stored.Messages[refs[0]], c.mine.Messages[refs[1]])...)
		}
	}
	return differences
}

// absorb adds the protobuf fields and enum values of a later version of the type, whose names win.
func (l *Layout) absorb(later Layout) {
	if l.Encoding != EncodingProtobuf {
		return
	}
	l.Fields = unite(l.Fields, later.Fields)
	for name, fields := range later.Messages {
		if l.Messages == nil {
			l.Messages = map[string][]Field{}
		}
		l.Messages[name] = unite(l.Messages[name], fields)
	}
	for name, values := range later.Enums {
		if l.Enums == nil {
			l.Enums = map[string]map[int32]string{}
		}
		united := map[int32]string{}
		maps.Copy(united, l.Enums[name])
		maps.Copy(united, values)
		l.Enums[name] = united
	}
}

// unite returns the fields of both lists in the order of their numbers, with the later one of any that are in both.
func unite(earlier, later []Field) []Field {
	all := slices.Concat(later, earlier)
	slices.SortStableFunc(all, func(a, b Field) int { return cmp.Compare(a.Number, b.Number) })
	return slices.CompactFunc(all, func(a, b Field) bool { return a.Number == b.Number })
}

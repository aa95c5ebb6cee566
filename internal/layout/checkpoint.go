package layout

// A frame of KindCheckpoint is a batch, which may be empty, with changes to checkpoints behind it:
//
//	| count | messages … | changes … | the length of the changes |
//
// Each change is:
//
//	0             2              6
//	| name length | value length | name … | value … |
//
// A value length of all ones removes the name.
const (
	changeHeaderSize = 6
	removal          = 1<<32 - 1
)

// CheckpointBodySize returns the size of a body with that many bytes of messages, and of changes.
func CheckpointBodySize(messages, changes int) int { return countSize + messages + changes + 4 }

// PutChanges ends the body of a checkpoint frame with the encoded changes.
func PutChanges(body, changes []byte) {
	end := len(body) - 4
	copy(body[end-len(changes):], changes)
	le.PutUint32(body[end:], uint32(len(changes)))
}

// splitChanges parts the body of a checkpoint frame into that of a batch, and the changes.
func splitChanges(body []byte) (batch, changes []byte, ok bool) {
	end := len(body) - 4
	if end < countSize {
		return nil, nil, false
	}
	start := end - int(le.Uint32(body[end:]))
	if start < countSize {
		return nil, nil, false
	}
	return body[:start:start], body[start:end], true
}

// ChangeSize returns the size of an encoded change.
func ChangeSize(name, value int) int { return changeHeaderSize + name + value }

// AppendChange adds to b a change that gives name a value, or removes it.
func AppendChange(b []byte, name string, value []byte, remove bool) []byte {
	length := uint32(len(value))
	if remove {
		length, value = removal, nil
	}
	b = le.AppendUint32(le.AppendUint16(b, uint16(len(name))), length)
	return append(append(b, name...), value...)
}

// EachChange calls visit for each of the encoded changes. It reports false if the last one is not whole.
func EachChange(b []byte, visit func(name, value []byte, remove bool)) bool {
	for len(b) >= changeHeaderSize {
		nameEnd, length := changeHeaderSize+int(le.Uint16(b)), le.Uint32(b[2:])
		end := nameEnd
		if length != removal {
			end += int(length)
		}
		if end > len(b) {
			return false
		}
		visit(b[changeHeaderSize:nameEnd], b[nameEnd:end], length == removal)
		b = b[end:]
	}
	return len(b) == 0
}

// StoredLength returns the length of the frame's body as its word gives it, which includes any changes.
func (f *Frame) StoredLength() int {
	if f.Changes == nil {
		return len(f.Body)
	}
	return CheckpointBodySize(len(f.Body)-countSize, len(f.Changes))
}
